//! A train of pulses, described by a secret seed so that any one pulse can be looked up alone.

use crate::random::{BATCH, Cipher, Output, Seed, threshold};
use crate::{Result, require};

pub const MAX_INTENSITIES: usize = 3;

#[derive(Clone, Copy)]
pub struct Pulse {
    pub bit: bool,
    pub key_basis: bool,
    /// A source with one intensity uses this to choose among its test bases.
    pub intensity: u8,
}

impl Pulse {
    #[inline]
    pub fn class(self) -> usize {
        usize::from(self.intensity) << 2 | usize::from(self.key_basis) << 1 | usize::from(self.bit)
    }
}

pub struct Train {
    cipher: Cipher,
    pulses: u64,
    key_basis_below: u64,
    intensity_from: [u64; MAX_INTENSITIES - 1],
    intensities: usize,
}

impl Train {
    pub fn new(
        seed: &Seed,
        pulses: u64,
        key_basis_probability: f64,
        intensity_probabilities: &[f64],
    ) -> Result<Self> {
        let intensities = intensity_probabilities.len();
        require(
            (1..=MAX_INTENSITIES).contains(&intensities),
            "a train has one to three intensities",
        )?;
        require(pulses < 1 << 62, "a train has fewer than 2^62 pulses")?;
        let mut all = intensity_probabilities.iter().chain([&key_basis_probability]);
        require(all.all(|p| (0.0..=1.0).contains(p)), "probabilities lie between 0 and 1")?;
        let total: f64 = intensity_probabilities.iter().sum();
        require((total - 1.0).abs() < 1e-9, "intensity probabilities sum to 1")?;

        let mut intensity_from = [u64::MAX; MAX_INTENSITIES - 1];
        for index in 1..intensities {
            intensity_from[index - 1] = threshold(intensity_probabilities[..index].iter().sum());
        }
        let key_basis_below = threshold(key_basis_probability);
        Ok(Self { cipher: Cipher::new(seed), pulses, key_basis_below, intensity_from, intensities })
    }

    pub fn pulses(&self) -> u64 {
        self.pulses
    }

    pub fn classes(&self) -> usize {
        4 * self.intensities
    }

    pub fn pulse_at(&self, slot: u64) -> Pulse {
        let mut block = [[0; 16]];
        self.cipher.evaluate(slot.., &mut block);
        self.pulse(&block[0])
    }

    /// Prepares the pulses in up to [`BATCH`] slots, for [`Self::pulse`].
    #[inline]
    pub fn look_up(&self, slots: &[u64], blocks: &mut [Output; BATCH]) {
        self.cipher.evaluate(slots.iter().copied(), &mut blocks[..slots.len()]);
    }

    #[inline]
    pub fn pulse(&self, block: &Output) -> Pulse {
        let value = u128::from_le_bytes(*block);
        let (low, high) = (value as u64, (value >> 64) as u64);
        Pulse {
            bit: low & 1 == 1,
            key_basis: low >> 1 < self.key_basis_below,
            intensity: self.intensity_from.iter().map(|&from| u8::from(high >> 1 >= from)).sum(),
        }
    }
}
