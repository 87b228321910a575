//! Packed bit strings.

use crate::cpu::Cpu;
use crate::{Error, Result};

/// A bit string whose unused high bits are zero. It has no `Debug`, since it may hold key.
#[derive(Clone, Default, PartialEq)]
pub struct Bits {
    words: Vec<u64>,
    len: usize,
}

impl Bits {
    pub fn zeros(len: usize) -> Self {
        Self { words: vec![0; len.div_ceil(64)], len }
    }

    pub fn from_words(words: Vec<u64>, len: usize) -> Self {
        let mut bits = Self { words, len };
        bits.resize(len);
        bits
    }

    pub fn from_bytes(bytes: &[u8], len: usize) -> Result<Self> {
        if bytes.len() != len.div_ceil(8) {
            return Err(Error::Length { bits: len, bytes: bytes.len() });
        }
        let (whole, rest) = bytes.as_chunks::<8>();
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        let mut words = Vec::with_capacity(whole.len() + 1);
        words.extend(whole.iter().map(|&word| u64::from_le_bytes(word)));
        words.push(u64::from_le_bytes(last));
        Ok(Self::from_words(words, len))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let words: Vec<_> = self.words.iter().map(|word| word.to_le_bytes()).collect();
        let mut bytes = words.into_flattened();
        bytes.truncate(self.len.div_ceil(8));
        bytes
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn words(&self) -> &[u64] {
        &self.words
    }

    pub fn count_ones(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Truncates, or pads with zeros.
    pub fn resize(&mut self, len: usize) {
        self.words.resize(len.div_ceil(64), 0);
        self.len = len;
        if !len.is_multiple_of(64) {
            self.words[len / 64] &= below(len);
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> bool {
        self.words[index / 64] >> (index % 64) & 1 == 1
    }

    /// The 64 bits from `start` on, with zeros past the end.
    #[inline(always)]
    pub fn word_at(&self, start: usize) -> u64 {
        let word = |index: usize| u128::from(*self.words.get(index).unwrap_or(&0));
        ((word(start / 64 + 1) << 64 | word(start / 64)) >> (start % 64)) as u64
    }

    #[inline]
    pub fn flip(&mut self, index: usize) {
        self.words[index / 64] ^= 1 << (index % 64);
    }

    #[inline]
    pub fn set(&mut self, index: usize) {
        self.words[index / 64] |= 1 << (index % 64);
    }

    /// Replaces each bit by the parity of all bits up to and including it.
    pub fn into_running_parity(mut self, cpu: Cpu) -> Self {
        let mut carry = 0;
        cpu.run_widest(
            #[inline(always)]
            || {
                for words in self.words.chunks_mut(256) {
                    // Apart from the carries, so that it vectorises.
                    for word in words.iter_mut() {
                        *word = [1, 2, 4, 8, 16, 32].iter().fold(*word, |sum, by| sum ^ sum << by);
                    }
                    for word in words {
                        let parity = (*word as i64 >> 63) as u64;
                        *word ^= carry;
                        carry ^= parity;
                    }
                }
            },
        );
        Self::from_words(self.words, self.len)
    }
}

impl FromIterator<bool> for Bits {
    fn from_iter<I: IntoIterator<Item = bool>>(bits: I) -> Self {
        let mut writer = Writer::default();
        bits.into_iter().for_each(|bit| writer.push(bit));
        writer.finish()
    }
}

/// Builds a bit string, keeping the unfinished word in a register.
#[derive(Default)]
pub struct Writer {
    words: Vec<u64>,
    pending: u64,
    used: u32,
}

impl Writer {
    #[inline]
    pub fn push(&mut self, bit: bool) {
        self.push_word(u64::from(bit), 1);
    }

    /// `word` has no bit set above the first `count`.
    #[inline(always)]
    pub fn push_word(&mut self, word: u64, count: u32) {
        self.pending |= word << self.used;
        if self.used + count >= 64 {
            self.words.push(self.pending);
            self.pending = word.checked_shr(64 - self.used).unwrap_or(0);
        }
        self.used = (self.used + count) % 64;
    }

    #[inline]
    pub fn written(&self) -> usize {
        64 * self.words.len() + self.used as usize
    }

    pub fn finish(mut self) -> Bits {
        let len = self.written();
        self.words.push(self.pending);
        Bits::from_words(self.words, len)
    }
}

/// The bits of `index`'s word that lie below it.
#[inline(always)]
pub fn below(index: usize) -> u64 {
    (1 << (index % 64)) - 1
}

/// A word with its first `count` bits set, up to all 64.
#[inline(always)]
pub fn first(count: usize) -> u64 {
    if count < 64 { below(count) } else { u64::MAX }
}

/// The places of the bits that are set.
#[inline(always)]
pub fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (word != 0).then_some(word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        place
    })
}

pub fn count_ones(bytes: &[u8], cpu: Cpu) -> usize {
    cpu.run(
        #[inline(always)]
        || bytes.iter().map(|byte| byte.count_ones() as usize).sum(),
    )
}

/// Bit number `bit` of each byte.
pub fn plane(bytes: &[u8], bit: u8, cpu: Cpu) -> Bits {
    let (whole, rest) = bytes.as_chunks();
    let mut words = vec![0; whole.len()];
    cpu.run(
        #[inline(always)]
        || {
            for (word, bytes) in words.iter_mut().zip(whole) {
                *word = cpu.plane(bytes, bit);
            }
        },
    );
    words.push(cpu.plane(&std::array::from_fn(|index| *rest.get(index).unwrap_or(&0)), bit));
    Bits::from_words(words, bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Stream;
    use rand::Rng;

    #[test]
    fn operations_agree_with_a_vector_of_booleans() {
        let mut random = Stream::new(&[1; 32]);
        for _ in 0..500 {
            let plain: Vec<bool> =
                (0..random.random_range(1..300)).map(|_| random.random()).collect();
            let cut = random.random_range(0..plain.len());
            let bits: Bits = plain.iter().copied().collect();
            assert!(bits == Bits::from_bytes(&bits.to_bytes(), plain.len()).unwrap());
            let rest: Bits = plain[cut..].iter().copied().collect();
            assert_eq!(bits.word_at(cut), rest.words()[0]);
            let bytes: Vec<u8> = plain.iter().map(|&bit| 0xdf | u8::from(bit) << 5).collect();
            assert!(Cpu::all_supported().all(|cpu| plane(&bytes, 5, cpu) == bits));
        }
    }

    #[test]
    fn every_path_gives_the_running_parity() {
        let mut random = Stream::new(&[2; 32]);
        for len in [1, 63, 64, 65, 40_001] {
            let bits: Bits = (0..len).map(|_| random.random::<bool>()).collect();
            let mut parity = false;
            let mut running = |index| {
                parity ^= bits.get(index);
                parity
            };
            let expected: Bits = (0..len).map(&mut running).collect();
            assert!(
                Cpu::all_supported().all(|cpu| bits.clone().into_running_parity(cpu) == expected)
            );
        }
    }

    #[test]
    fn a_wrong_byte_count_is_refused() {
        assert!(Bits::from_bytes(&[0; 2], 17).is_err());
        assert!(Bits::from_bytes(&[0; 2], 8).is_err());
    }
}
