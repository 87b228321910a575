//! Which instructions to use, and how many threads. Every choice gives the same bits.

use std::sync::{LazyLock, Mutex};
use std::thread;

use crate::bits::ones;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cpu {
    level: Level,
    threads: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
enum Level {
    Portable,
    /// AVX2, the bit instructions of its generation, and PCLMULQDQ.
    Vectors,
    /// VPCLMULQDQ as well.
    VectorProducts,
    /// AVX-512 as well, as of Ice Lake and Zen 4.
    WideVectors,
}

impl Level {
    fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            let has_bits = has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt");
            if has_bits && has!("avx2") && has!("pclmulqdq") {
                let is_wide = has!("avx512bw") && has!("avx512vl") && has!("avx512vbmi2");
                return match (has!("vpclmulqdq"), is_wide) {
                    (true, true) => Self::WideVectors,
                    (true, false) => Self::VectorProducts,
                    _ => Self::Vectors,
                };
            }
        }
        Self::Portable
    }
}

impl Cpu {
    pub const PORTABLE: Self = Self { level: Level::Portable, threads: 1 };

    /// The fastest that this processor supports, on all the cores that the process may use.
    pub fn detect() -> Self {
        static FOUND: LazyLock<Cpu> = LazyLock::new(|| Cpu {
            level: Level::detect(),
            threads: thread::available_parallelism().map_or(1, usize::from),
        });
        *FOUND
    }

    #[cfg(test)]
    pub fn all_supported() -> impl Iterator<Item = Self> {
        let levels = [Level::Portable, Level::Vectors, Level::VectorProducts, Level::WideVectors];
        let all = levels.into_iter().zip([1, 5, 3, 2]);
        all.filter(|&(level, _)| level <= Level::detect())
            .map(|(level, threads)| Self { level, threads })
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn has_vectors(self) -> bool {
        self.level >= Level::Vectors
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn has_vector_products(self) -> bool {
        self.level >= Level::VectorProducts
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn has_wide_vectors(self) -> bool {
        self.level >= Level::WideVectors
    }

    pub(crate) fn alone(self) -> Self {
        Self { threads: 1, ..self }
    }

    /// The share of each of two tasks that run side by side. None if there is only one thread.
    pub(crate) fn halved(self) -> Option<Self> {
        (self.threads > 1).then_some(Self { threads: self.threads.div_ceil(2), ..self })
    }

    /// Does every task, on this thread and on helpers that end with the call. A task should take
    /// a good part of a millisecond, to be worth a helper's start.
    pub(crate) fn share<T>(
        self,
        tasks: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(T) + Sync,
    ) {
        let (threads, tasks) = (self.threads.min(tasks.len()), Mutex::new(tasks));
        let take_turns = || std::iter::from_fn(|| tasks.lock().ok()?.next()).for_each(&work);
        thread::scope(|scope| {
            for _ in 1..threads {
                // If the system has no thread to spare, the others do its share.
                let _ = thread::Builder::new().spawn_scoped(scope, take_turns);
            }
            take_turns();
        });
    }

    /// Like `run`, with one more copy for AVX-512. It is for the few loops that gain by that.
    #[inline(always)]
    pub(crate) fn run_widest<T>(self, work: impl FnOnce() -> T) -> T {
        #[cfg(target_arch = "x86_64")]
        if self.has_wide_vectors() {
            #[target_feature(enable = "avx512bw,avx512vl,avx512vbmi2,bmi1,bmi2,lzcnt,popcnt")]
            fn with_wide_vectors<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            // SAFETY: only `detect` gives this level, after finding these features.
            return unsafe { with_wide_vectors(work) };
        }
        self.run(work)
    }

    /// Runs a copy of `work` that was compiled for these instructions, as far as it is inlined.
    #[inline(always)]
    pub(crate) fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[cfg(target_arch = "x86_64")]
        if self.has_vectors() {
            #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
            fn with_vectors<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            // SAFETY: only `detect` gives this level, after finding these features.
            return unsafe { with_vectors(work) };
        }
        work()
    }

    /// The bits of `word` that `mask` marks, moved together to the low end.
    #[inline(always)]
    pub(crate) fn select(self, word: u64, mut mask: u64) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self.has_vectors() {
            // SAFETY: this level has BMI2.
            return unsafe { std::arch::x86_64::_pext_u64(word, mask) };
        }
        (0..mask.count_ones()).fold(0, |selected, place| {
            let bit = word >> mask.trailing_zeros() & 1;
            mask &= mask - 1;
            selected | bit << place
        })
    }

    /// Copies the items that `mask` marks to the start of `kept`. It may overwrite the rest.
    #[inline(always)]
    pub(crate) fn keep(
        self,
        mask: u64,
        items: (&[u64; 64], &[u8; 64]),
        kept: (&mut [u64], &mut [u8]),
    ) {
        let (words, bytes) = (&mut kept.0[..64], &mut kept.1[..64]);
        #[cfg(target_arch = "x86_64")]
        if self.has_wide_vectors() {
            use std::arch::x86_64::*;
            // SAFETY: this level has these instructions, and each access lies within 64 items.
            return unsafe {
                let mut place = words.as_mut_ptr();
                for (eight, mask) in items.0.as_chunks::<8>().0.iter().zip(mask.to_le_bytes()) {
                    let eight = _mm512_loadu_epi64(eight.as_ptr().cast());
                    _mm512_storeu_epi64(place.cast(), _mm512_maskz_compress_epi64(mask, eight));
                    place = place.add(mask.count_ones() as usize);
                }
                let all = _mm512_loadu_epi8(items.1.as_ptr().cast());
                _mm512_storeu_epi8(
                    bytes.as_mut_ptr().cast(),
                    _mm512_maskz_compress_epi8(mask, all),
                );
            };
        }
        for (count, place) in ones(mask).enumerate() {
            (words[count % 64], bytes[count % 64]) = (items.0[place], items.1[place]);
        }
    }

    /// Bit number `bit` of each byte.
    #[inline(always)]
    pub(crate) fn plane(self, bytes: &[u8; 64], bit: u8) -> u64 {
        let mut plane = 0;
        #[cfg(target_arch = "x86_64")]
        if self.has_vectors() {
            use std::arch::x86_64::*;
            for (index, &half) in bytes.as_chunks::<32>().0.iter().enumerate() {
                // SAFETY: this level has AVX2, and both types are 32 bytes of plain data.
                let signs = unsafe {
                    let half = std::mem::transmute::<[u8; 32], __m256i>(half);
                    let shift = _mm_cvtsi32_si128(i32::from(7 - (bit & 7)));
                    _mm256_movemask_epi8(_mm256_sll_epi64(half, shift))
                };
                plane |= u64::from(signs as u32) << (32 * index);
            }
            return plane;
        }
        for (index, &eight) in bytes.as_chunks().0.iter().enumerate() {
            // The product moves the lowest bit of each of eight bytes into the top byte.
            let lowest = u64::from_le_bytes(eight) >> (bit & 7) & 0x0101_0101_0101_0101;
            plane |= lowest.wrapping_mul(0x0102_0408_1020_4080) >> 56 << (8 * index);
        }
        plane
    }
}

/// Starts to fetch an item into the cache, if there is one at this index.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    if let Some(item) = items.get(index) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has this, and it reads nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(item).cast()) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (items, index);
}
