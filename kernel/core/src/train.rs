//! A train of pulses, described by a secret seed so that any one pulse can be looked up alone.

use crate::cpu::Cpu;
use crate::random::{BATCH, Cipher, Output, Seed, threshold};
use crate::{Result, require};

pub const MAX_INTENSITIES: usize = 3;

/// The places in a pulse's class. The intensity's index takes two bits. A source with one intensity
/// uses it to choose among its test bases.
pub const BIT: u8 = 0;
pub const KEY_BASIS: u8 = 1;
pub const INTENSITY: u8 = 2;

pub struct Train {
    cipher: Cipher,
    pulses: u64,
    thresholds: Thresholds,
    class_probabilities: Vec<f64>,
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

        let mut intensity_from = [threshold(1.0); MAX_INTENSITIES - 1];
        for index in 1..intensities {
            intensity_from[index - 1] = threshold(intensity_probabilities[..index].iter().sum());
        }
        let key_basis_below = threshold(key_basis_probability);
        let (key, test) = (key_basis_probability / 2.0, (1.0 - key_basis_probability) / 2.0);
        let shares = |share: &f64| [test, test, key, key].map(|basis| basis * share);
        let class_probabilities = intensity_probabilities.iter().flat_map(shares).collect();
        let thresholds = Thresholds { key_basis_below, intensity_from };
        Ok(Self { cipher: Cipher::new(seed), pulses, thresholds, class_probabilities })
    }

    pub fn pulses(&self) -> u64 {
        self.pulses
    }

    pub fn class_probabilities(&self) -> &[f64] {
        &self.class_probabilities
    }

    pub fn class_at(&self, slot: u64) -> u8 {
        let mut block = [[0; 16]];
        self.cipher.evaluate(slot.., &mut block);
        self.thresholds.class(&block[0])
    }

    /// The class of the pulse in each slot.
    #[inline(always)]
    pub fn look_up<'a>(&self, slots: &[u64], room: &'a mut Lookup, cpu: Cpu) -> &'a [u8; BATCH] {
        let blocks = &mut room.blocks[..slots.len()];
        self.cipher.evaluate(slots.iter().copied(), blocks);
        #[cfg(target_arch = "x86_64")]
        if cpu.has_wide_vectors() {
            // SAFETY: the processor has AVX-512.
            unsafe { self.thresholds.classes_in_eights(&room.blocks, &mut room.classes) };
            return &room.classes;
        } else if cpu.has_vectors() {
            // SAFETY: the processor has AVX2.
            unsafe { self.thresholds.classes(&room.blocks, &mut room.classes) };
            return &room.classes;
        }
        cpu.run(|| {
            for (class, block) in room.classes.iter_mut().zip(&room.blocks) {
                *class = self.thresholds.class(block);
            }
        });
        &room.classes
    }
}

#[derive(Clone, Copy)]
struct Thresholds {
    key_basis_below: u64,
    intensity_from: [u64; MAX_INTENSITIES - 1],
}

impl Thresholds {
    #[inline(always)]
    fn class(self, block: &Output) -> u8 {
        let value = u128::from_le_bytes(*block);
        let (low, high) = (value as u64, (value >> 64) as u64);
        let intensity: u8 =
            self.intensity_from.iter().map(|&from| u8::from(high >> 1 >= from)).sum();
        let key_basis = u8::from(low >> 1 < self.key_basis_below);
        intensity << INTENSITY | key_basis << KEY_BASIS | (low as u8 & 1) << BIT
    }

    /// The same for a batch, written out because the compiler does not vectorise it.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f")]
    fn classes_in_eights(self, blocks: &[Output; BATCH], classes: &mut [u8; BATCH]) {
        use std::arch::x86_64::*;

        let all = |value: u64| _mm512_set1_epi64(value as i64);
        let is_below = |draws, threshold| {
            _mm512_cmplt_epu64_mask(_mm512_srli_epi64::<1>(draws), all(threshold))
        };
        let add_if = |sum, lanes, value| _mm512_mask_add_epi64(sum, lanes, sum, all(value));
        let even = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14);
        for (classes, &eight) in classes.as_chunks_mut().0.iter_mut().zip(blocks.as_chunks().0) {
            // SAFETY: both types are 128 bytes of plain data.
            let [a, b] = unsafe { std::mem::transmute::<[Output; 8], [__m512i; 2]>(eight) };
            let low = _mm512_permutex2var_epi64(a, even, b);
            let high = _mm512_permutex2var_epi64(a, _mm512_add_epi64(even, all(1)), b);
            let bit = _mm512_and_si512(low, all(1));
            let mut class = add_if(bit, is_below(low, self.key_basis_below), 1 << KEY_BASIS);
            for from in self.intensity_from {
                class = add_if(class, !is_below(high, from), 1 << INTENSITY);
            }
            *classes = _mm_cvtsi128_si64(_mm512_cvtepi64_epi8(class)).to_le_bytes();
        }
    }

    /// Likewise, with AVX2.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn classes(self, blocks: &[Output; BATCH], classes: &mut [u8; BATCH]) {
        use std::arch::x86_64::*;

        let all = |value: u64| _mm256_set1_epi64x(value as i64);
        // Thresholds are at most 2^63, so a difference's top bit compares.
        let is_below = |draws, threshold| {
            _mm256_srli_epi64::<63>(_mm256_sub_epi64(_mm256_srli_epi64::<1>(draws), all(threshold)))
        };
        let four_classes = |four: [Output; 4]| {
            // SAFETY: both types are 64 bytes of plain data.
            let [a, b] = unsafe { std::mem::transmute::<[Output; 4], [__m256i; 2]>(four) };
            let (low, high) = (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
            let [second, third] = self.intensity_from.map(|from| is_below(high, from));
            let intensity = _mm256_sub_epi64(all(2), _mm256_add_epi64(second, third));
            let key_basis = is_below(low, self.key_basis_below);
            let above_bit = _mm256_or_si256(
                _mm256_slli_epi64::<{ INTENSITY as i32 }>(intensity),
                _mm256_slli_epi64::<{ KEY_BASIS as i32 }>(key_basis),
            );
            _mm256_or_si256(above_bit, _mm256_and_si256(low, all(1)))
        };
        for (classes, blocks) in
            classes.as_chunks_mut().0.iter_mut().zip(blocks.as_chunks::<16>().0)
        {
            let fours = blocks.as_chunks().0;
            let [a, b, c, d] = [0, 1, 2, 3].map(|index| four_classes(fours[index]));
            // Packing leaves the even blocks in one half and the odd in the other.
            let words = _mm256_packus_epi32(_mm256_packus_epi32(a, b), _mm256_packus_epi32(c, d));
            let (even, odd) = (_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words));
            let bytes = _mm_or_si128(even, _mm_slli_epi16::<8>(odd));
            // SAFETY: both types are 16 bytes of plain data.
            *classes = unsafe { std::mem::transmute::<__m128i, [u8; 16]>(bytes) };
        }
    }
}

/// Room to look up [`BATCH`] pulses.
#[repr(align(64))]
pub struct Lookup {
    blocks: [Output; BATCH],
    classes: [u8; BATCH],
}

impl Default for Lookup {
    fn default() -> Self {
        Self { blocks: [[0; 16]; BATCH], classes: [0; BATCH] }
    }
}
