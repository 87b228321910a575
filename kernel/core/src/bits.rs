//! Packed bit strings.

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
        let words = whole.iter().chain([&last]).map(|&word| u64::from_le_bytes(word));
        Ok(Self::from_words(words.collect(), len))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes: Vec<u8> = self.words.iter().flat_map(|word| word.to_le_bytes()).collect();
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

    #[inline]
    pub fn flip(&mut self, index: usize) {
        self.words[index / 64] ^= 1 << (index % 64);
    }

    #[inline]
    pub fn set(&mut self, index: usize, bit: bool) {
        if self.get(index) != bit {
            self.flip(index);
        }
    }

    pub fn append(&mut self, other: &Self) {
        let mut writer = Writer::resume(std::mem::take(self));
        for (index, &word) in other.words.iter().enumerate() {
            writer.push_word(word, (other.len - 64 * index).min(64) as u32);
        }
        *self = writer.finish();
    }

    /// Parity of the non-empty range `start..end`.
    #[inline]
    pub fn parity(&self, start: usize, end: usize) -> bool {
        let (first, last) = (start / 64, (end - 1) / 64);
        let all = self.words[first..=last].iter().fold(0, |sum, word| sum ^ word);
        let outside = (self.words[first] & below(start)) ^ (self.words[last] & above(end - 1));
        (all ^ outside).count_ones() & 1 == 1
    }

    /// The nearest set bits at or before `index`, and after it. Both must exist.
    #[inline]
    pub fn ones_around(&self, index: usize) -> (usize, usize) {
        let (mut low, mut high) = (index / 64, index / 64);
        let (mut before, mut after) =
            (self.words[low] & !above(index), self.words[low] & above(index));
        while before == 0 {
            low -= 1;
            before = self.words[low];
        }
        while after == 0 {
            high += 1;
            after = self.words[high];
        }
        (64 * low + before.ilog2() as usize, 64 * high + after.trailing_zeros() as usize)
    }

    /// Replaces each bit by the parity of all bits up to and including it.
    pub fn into_running_parity(mut self) -> Self {
        let mut carry = 0;
        for word in &mut self.words {
            for shift in [1, 2, 4, 8, 16, 32] {
                *word ^= *word << shift;
            }
            *word ^= carry;
            carry = (*word as i64 >> 63) as u64;
        }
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
    fn resume(mut bits: Bits) -> Self {
        let used = (bits.len % 64) as u32;
        let pending = if used > 0 { bits.words.pop().unwrap_or(0) } else { 0 };
        Self { words: bits.words, pending, used }
    }

    #[inline]
    pub fn push(&mut self, bit: bool) {
        self.push_if(true, bit);
    }

    /// `keep` is random in every caller, so this avoids a branch on it.
    #[inline]
    pub fn push_if(&mut self, keep: bool, bit: bool) {
        self.pending |= u64::from(keep & bit) << self.used;
        self.used += u32::from(keep);
        if self.used == 64 {
            self.words.push(self.pending);
            (self.pending, self.used) = (0, 0);
        }
    }

    fn push_word(&mut self, word: u64, count: u32) {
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
fn below(index: usize) -> u64 {
    (1 << (index % 64)) - 1
}

/// The bits of `index`'s word that lie above it.
fn above(index: usize) -> u64 {
    !1 << (index % 64)
}

/// Bit number `bit` of each byte, packed.
pub fn plane(bytes: &[u8], bit: u8) -> Vec<u8> {
    // The product moves the lowest bit of each of eight bytes into the top byte.
    let gather = |eight: [u8; 8]| {
        let lowest = u64::from_le_bytes(eight) >> (bit & 7) & 0x0101_0101_0101_0101;
        (lowest.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
    };
    let (whole, rest) = bytes.as_chunks();
    let last = (!rest.is_empty()).then(|| std::array::from_fn(|i| *rest.get(i).unwrap_or(&0)));
    whole.iter().copied().chain(last).map(gather).collect()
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
            let mut bits: Bits = plain[..cut].iter().copied().collect();
            bits.append(&plain[cut..].iter().copied().collect());
            assert!(bits == Bits::from_bytes(&bits.to_bytes(), plain.len()).unwrap());
            assert!(bits == plain.iter().copied().collect());

            let end = random.random_range(cut + 1..=plain.len());
            let parity = |range: &[bool]| range.iter().fold(false, |sum, bit| sum ^ bit);
            assert_eq!(bits.parity(cut, end), parity(&plain[cut..end]));
            assert_eq!(bits.into_running_parity().get(cut), parity(&plain[..=cut]));
        }
    }

    #[test]
    fn a_wrong_byte_count_is_refused() {
        assert!(Bits::from_bytes(&[0; 2], 17).is_err());
        assert!(Bits::from_bytes(&[0; 2], 8).is_err());
    }
}
