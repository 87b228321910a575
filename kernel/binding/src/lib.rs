//! Python's view of the kernel: bytes in, bytes out, with the GIL released during the work.
//! `qkdnet_kernel/_native.pyi` documents each call.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use qkdnet_kernel as kernel;

fn without_gil<T: Send>(
    py: Python<'_>,
    work: impl Send + FnOnce() -> kernel::Result<T>,
) -> PyResult<T> {
    py.detach(work).map_err(|error| PyValueError::new_err(error.to_string()))
}

#[pymodule]
mod _native {
    use kernel::bits::Bits;
    use kernel::clmul::Multiplier;
    use kernel::random::{BATCH, Seed};
    use kernel::{cascade, sampler, sift};
    use pyo3::prelude::*;
    use pyo3::pybacked::PyBackedBytes;

    use super::{kernel, without_gil};

    type Bytes = Vec<u8>;

    #[pyclass(frozen)]
    struct Train(kernel::train::Train);

    #[pymethods]
    impl Train {
        #[new]
        fn new(
            py: Python<'_>,
            seed: Seed,
            pulses: u64,
            key_basis_probability: f64,
            intensity_probabilities: Vec<f64>,
        ) -> PyResult<Self> {
            without_gil(py, || {
                kernel::train::Train::new(
                    &seed,
                    pulses,
                    key_basis_probability,
                    &intensity_probabilities,
                )
            })
            .map(Self)
        }

        fn look_up(&self, slots: Vec<u64>) -> Vec<(bool, bool, u8)> {
            let mut blocks = [[0; 16]; BATCH];
            let mut pulses = Vec::with_capacity(slots.len());
            for batch in slots.chunks(BATCH) {
                self.0.look_up(batch, &mut blocks);
                pulses.extend(blocks[..batch.len()].iter().map(|block| self.0.pulse(block)));
            }
            pulses.iter().map(|pulse| (pulse.bit, pulse.key_basis, pulse.intensity)).collect()
        }

        fn sample(
            &self,
            py: Python<'_>,
            usual: Vec<sampler::Outcomes>,
            afterpulsing: Vec<sampler::Outcomes>,
            afterpulse_probability: f64,
            dead_slots: u64,
            seed: Seed,
        ) -> PyResult<(Bytes, Bytes)> {
            let receiver =
                sampler::Receiver { usual, afterpulsing, afterpulse_probability, dead_slots };
            let clicks = without_gil(py, || sampler::sample(&self.0, &receiver, &seed))?;
            Ok((clicks.slots, clicks.codes))
        }
    }

    #[pyfunction]
    fn bit_plane(bytes: &[u8], bit: u8) -> Bytes {
        kernel::bits::plane(bytes, bit)
    }

    #[pyfunction]
    fn encode_slots(py: Python<'_>, slots: Vec<u64>) -> PyResult<Bytes> {
        without_gil(py, || {
            if !slots.is_sorted_by(|a, b| a < b) || slots.last() == Some(&u64::MAX) {
                return Err(kernel::Error::Positions);
            }
            let mut encoder = kernel::positions::Encoder::default();
            slots.into_iter().for_each(|slot| encoder.push(slot));
            Ok(encoder.finish())
        })
    }

    #[pyfunction]
    fn decode_slots(py: Python<'_>, slots: &[u8], pulses: u64) -> PyResult<Vec<u64>> {
        without_gil(py, || kernel::positions::Decoder::new(slots, pulses).collect())
    }

    #[pyfunction]
    fn hash_search(
        py: Python<'_>,
        key: &[u8],
        length: usize,
        digest: &[u8],
        max_flips: usize,
    ) -> PyResult<(Option<(Bytes, usize)>, u64)> {
        let search =
            without_gil(py, || kernel::hash_search::search(key, length, digest, max_flips))?;
        Ok((search.found, search.hashes))
    }

    #[pyfunction]
    fn test_bits(py: Python<'_>, count: usize, key_basis: &[u8], bits: &[u8]) -> PyResult<Bytes> {
        without_gil(py, || {
            Ok(sift::test_bits(
                &Bits::from_bytes(key_basis, count)?,
                &Bits::from_bytes(bits, count)?,
            )
            .to_bytes())
        })
    }

    type Announced<'a> = (PyRef<'a, Train>, usize, PyBackedBytes, [PyBackedBytes; 4]);
    type SenderKey = (Bytes, usize, Bytes, usize, Vec<[(u64, u64, u64); 2]>, u64);

    #[pyfunction]
    fn sift_sender(
        py: Python<'_>,
        block_bits: usize,
        batches: Vec<Announced<'_>>,
    ) -> PyResult<SenderKey> {
        let mut sender = sift::Sender::new(block_bits);
        for (train, count, slots, [key_basis, tests, variants, own_bits]) in &batches {
            let (train, bits) = (&train.0, |packed: &[u8]| Bits::from_bytes(packed, *count));
            let if_any = |packed: &[u8]| (!packed.is_empty()).then(|| bits(packed)).transpose();
            without_gil(py, || {
                let (key_basis, test_bits) = (bits(key_basis)?, bits(tests)?);
                let (variants, own_bits) = (if_any(variants)?, if_any(own_bits)?);
                sender.add(train, &sift::Batch { slots, key_basis, test_bits, variants, own_bits })
            })?;
        }
        let sift::Sifted { key, matches, tallies, pulses } = sender.finish();
        let tallies =
            tallies.map(|pair| pair.map(|t| (t.key_clicks, t.test_clicks, t.test_errors)));
        Ok((key.to_bytes(), key.len(), matches.to_bytes(), matches.len(), tallies.into(), pulses))
    }

    #[pyfunction]
    fn sift_receiver(
        py: Python<'_>,
        batches: Vec<(usize, PyBackedBytes, PyBackedBytes)>,
        matches: &[u8],
        clicks: usize,
    ) -> PyResult<(Bytes, usize, usize)> {
        without_gil(py, || {
            let (mut all_bases, mut all_bits) = (Bits::default(), Bits::default());
            for (count, key_basis, bits) in batches {
                all_bases.append(&Bits::from_bytes(&key_basis, count)?);
                all_bits.append(&Bits::from_bytes(&bits, count)?);
            }
            let (key, test_clicks) =
                sift::receiver_key(&all_bases, &all_bits, &Bits::from_bytes(matches, clicks)?)?;
            Ok((key.to_bytes(), key.len(), test_clicks))
        })
    }

    #[pyclass]
    struct CascadeResponder(cascade::Responder);

    #[pymethods]
    impl CascadeResponder {
        #[new]
        fn new(py: Python<'_>, key: &[u8], length: usize, seed: Seed) -> PyResult<Self> {
            without_gil(py, || cascade::Responder::new(Bits::from_bytes(key, length)?, &seed))
                .map(Self)
        }

        fn answer(&mut self, py: Python<'_>, questions: &[u8]) -> PyResult<Bytes> {
            without_gil(py, || Ok(self.0.answer(questions)?.to_bytes()))
        }

        #[getter]
        fn disclosed(&self) -> usize {
            self.0.disclosed()
        }
    }

    #[pyclass]
    struct CascadeCorrector(cascade::Corrector);

    #[pymethods]
    impl CascadeCorrector {
        #[new]
        fn new(
            py: Python<'_>,
            key: &[u8],
            length: usize,
            seed: Seed,
            error_rate: f64,
        ) -> PyResult<Self> {
            without_gil(py, || {
                cascade::Corrector::new(Bits::from_bytes(key, length)?, &seed, error_rate)
            })
            .map(Self)
        }

        fn step(&mut self, py: Python<'_>, answers: &[u8]) -> PyResult<Bytes> {
            without_gil(py, || self.0.step(answers))
        }

        fn key(&self) -> Bytes {
            self.0.key().to_bytes()
        }

        #[getter]
        fn corrections(&self) -> usize {
            self.0.corrections()
        }

        #[getter]
        fn disclosed(&self) -> usize {
            self.0.disclosed()
        }
    }

    #[pyfunction]
    fn xor(left: &[u8], right: &[u8]) -> PyResult<Bytes> {
        if left.len() != right.len() {
            return Err(super::PyValueError::new_err("a pad must be as long as its text"));
        }
        Ok(left.iter().zip(right).map(|(a, b)| a ^ b).collect())
    }

    #[pyfunction]
    #[pyo3(signature = (key, length, seed, output_bits, *, portable = false))]
    fn toeplitz(
        py: Python<'_>,
        key: &[u8],
        length: usize,
        seed: &[u8],
        output_bits: usize,
        portable: bool,
    ) -> PyResult<Bytes> {
        let multiplier = if portable { Multiplier::PORTABLE } else { Multiplier::detect() };
        without_gil(py, || {
            let seed =
                Bits::from_bytes(seed, length.saturating_add(output_bits).saturating_sub(1))?;
            Ok(kernel::toeplitz::hash(
                &Bits::from_bytes(key, length)?,
                &seed,
                output_bits,
                multiplier,
            )?
            .to_bytes())
        })
    }
}
