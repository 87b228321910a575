//! Python's view of the kernel: bytes in, bytes out, with the GIL released during the work.
//! `qkdnet_kernel/_native.pyi` documents each call.

mod light;
mod reconciliation;

use std::sync::atomic::{AtomicBool, Ordering};

use kernel::cpu::Cpu;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use qkdnet_kernel as kernel;

static IS_PORTABLE: AtomicBool = AtomicBool::new(false);

fn cpu() -> Cpu {
    if IS_PORTABLE.load(Ordering::Relaxed) { Cpu::PORTABLE } else { Cpu::detect() }
}

fn without_gil<T: Send>(
    py: Python<'_>,
    work: impl Send + FnOnce() -> kernel::Result<T>,
) -> PyResult<T> {
    py.detach(work).map_err(refusal)
}

fn refusal(error: kernel::Error) -> PyErr {
    PyValueError::new_err(error.to_string())
}

#[pymodule]
mod _native {
    use kernel::bits::Bits;
    use kernel::random::{BATCH, Seed};
    use kernel::{cascade, key_id, positions, sampler, sift, train};
    use pyo3::prelude::*;
    use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
    use pyo3::types::{PyBytes, PyString};

    use super::{IS_PORTABLE, Ordering, cpu, kernel, refusal, without_gil};

    #[pymodule_export]
    use super::light::{Emitter, gaussians};
    #[pymodule_export]
    use super::reconciliation::{
        GaussianConcealer, GaussianRecoverer, LdpcCorrector, LdpcResponder,
    };

    type Bytes = Vec<u8>;

    #[pyfunction]
    fn set_portable(is_portable: bool) {
        IS_PORTABLE.store(is_portable, Ordering::Relaxed);
    }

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
            let (mut room, mut classes) = (train::Lookup::default(), Vec::new());
            for batch in slots.chunks(BATCH) {
                classes.extend_from_slice(&self.0.look_up(batch, &mut room, cpu())[..batch.len()]);
            }
            let pulse = |class: u8| {
                let has = |place: u8| class >> place & 1 == 1;
                (has(train::BIT), has(train::KEY_BASIS), class >> train::INTENSITY)
            };
            classes.into_iter().map(pulse).collect()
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
            let clicks = without_gil(py, || sampler::sample(&self.0, &receiver, &seed, cpu()))?;
            Ok((clicks.slots, clicks.codes))
        }
    }

    #[pyfunction]
    fn bit_plane(bytes: &[u8], bit: u8) -> Bytes {
        kernel::bits::plane(bytes, bit, cpu()).to_bytes()
    }

    #[pyfunction]
    fn decode_slots(py: Python<'_>, slots: &[u8], pulses: u64) -> PyResult<Vec<u64>> {
        without_gil(py, || positions::decode(slots, pulses))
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

    #[pyclass(frozen, get_all)]
    struct Sifted {
        key: Py<PyBytes>,
        length: usize,
        decoys: Py<PyBytes>,
        matches: Py<PyBytes>,
        clicks: usize,
        tallies: Vec<[(u64, u64, u64); 2]>,
        pulses: u64,
    }

    #[pyclass]
    struct Sifter(sift::Sender);

    #[pymethods]
    impl Sifter {
        #[new]
        #[pyo3(signature = (block_bits, marks_decoys = false))]
        fn new(block_bits: usize, marks_decoys: bool) -> Self {
            Self(sift::Sender::new(block_bits, marks_decoys))
        }

        fn add(
            &mut self,
            py: Python<'_>,
            train: &Train,
            count: usize,
            slots: &[u8],
            planes: [PyBackedBytes; 4],
        ) -> PyResult<()> {
            let [key_basis, tests, variants, own_bits] = &planes;
            let bits = |packed: &[u8]| Bits::from_bytes(packed, count);
            let if_any = |packed: &[u8]| (!packed.is_empty()).then(|| bits(packed)).transpose();
            without_gil(py, || {
                let (key_basis, test_bits) = (bits(key_basis)?, bits(tests)?);
                let (variants, own_bits) = (if_any(variants)?, if_any(own_bits)?);
                let batch = sift::Batch { slots, key_basis, test_bits, variants, own_bits };
                self.0.add(&train.0, &batch, cpu())
            })
        }

        fn finish(&mut self, py: Python<'_>) -> Sifted {
            let (sifted, key, matches) = py.detach(|| {
                let sifted = std::mem::take(&mut self.0).finish();
                let (key, matches) = (sifted.key.to_bytes(), sifted.matches.to_bytes());
                (sifted, key, matches)
            });
            let counts = |t: sift::Tally| (t.key_clicks, t.test_clicks, t.test_errors);
            Sifted {
                key: PyBytes::new(py, &key).unbind(),
                length: sifted.key.len(),
                decoys: PyBytes::new(py, &sifted.decoys.to_bytes()).unbind(),
                matches: PyBytes::new(py, &matches).unbind(),
                clicks: sifted.matches.len(),
                tallies: sifted.tallies.map(|pair| pair.map(counts)).into(),
                pulses: sifted.pulses,
            }
        }
    }

    #[pyfunction]
    fn sift_receiver(
        py: Python<'_>,
        batches: Vec<(usize, PyBackedBytes, PyBackedBytes)>,
        matches: &[u8],
        clicks: usize,
    ) -> PyResult<(Bytes, usize, usize)> {
        without_gil(py, || {
            let mut trains = Vec::new();
            for (count, key_basis, bits) in &batches {
                trains
                    .push((Bits::from_bytes(key_basis, *count)?, Bits::from_bytes(bits, *count)?));
            }
            let (key, test_clicks) =
                sift::receiver_key(&trains, &Bits::from_bytes(matches, clicks)?, cpu())?;
            Ok((key.to_bytes(), key.len(), test_clicks))
        })
    }

    #[pyclass]
    struct CascadeResponder(cascade::Responder);

    #[pymethods]
    impl CascadeResponder {
        #[new]
        fn new(py: Python<'_>, key: &[u8], length: usize, seed: Seed) -> PyResult<Self> {
            without_gil(py, || {
                cascade::Responder::new(Bits::from_bytes(key, length)?, &seed, cpu())
            })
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
            is_efficient: bool,
        ) -> PyResult<Self> {
            use cascade::Setting::{Efficient, Fast};
            let setting = if is_efficient { Efficient } else { Fast };
            without_gil(py, || {
                cascade::Corrector::new(
                    Bits::from_bytes(key, length)?,
                    &seed,
                    error_rate,
                    setting,
                    cpu(),
                )
            })
            .map(Self)
        }

        fn step(&mut self, py: Python<'_>, answers: &[u8]) -> PyResult<Bytes> {
            without_gil(py, || self.0.step(answers))
        }

        fn key(&self, py: Python<'_>) -> Bytes {
            py.detach(|| self.0.key().to_bytes())
        }

        #[getter]
        fn is_searching(&self) -> bool {
            self.0.is_searching()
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

    #[pyclass(frozen)]
    struct KeyIds(key_id::KeyIds);

    #[pymethods]
    impl KeyIds {
        #[new]
        fn new(key: Seed) -> Self {
            Self(key_id::KeyIds::new(&key))
        }

        fn name<'py>(
            &self,
            py: Python<'py>,
            start: u64,
            size: u64,
            count: u16,
        ) -> PyResult<Vec<Bound<'py, PyString>>> {
            let ids = self.0.name(start, size, count.into()).map_err(refusal)?;
            ids.iter().map(|id| PyString::from_bytes(py, id)).collect()
        }

        fn locate(&self, ids: Vec<PyBackedStr>) -> Vec<Option<(u64, u64)>> {
            self.0.locate(&ids)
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
    fn count_ones(packed: &[u8]) -> usize {
        kernel::bits::count_ones(packed, cpu())
    }

    #[pyfunction]
    fn toeplitz(
        py: Python<'_>,
        key: &[u8],
        length: usize,
        seed: &[u8],
        output_bits: usize,
    ) -> PyResult<Bytes> {
        without_gil(py, || {
            let seed =
                Bits::from_bytes(seed, length.saturating_add(output_bits).saturating_sub(1))?;
            Ok(kernel::toeplitz::hash(&Bits::from_bytes(key, length)?, &seed, output_bits, cpu())?
                .to_bytes())
        })
    }
}
