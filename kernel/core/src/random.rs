//! AES-256 in counter mode as a generator. The `aes` crate picks its instructions at run time.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes256, Block};
use rand::RngCore;
use rand::rand_core::impls;

pub type Seed = [u8; 32];

/// Blocks per cipher call: enough to fill the pipeline and to hide the dispatch.
pub const BATCH: usize = 512;

pub type Output = [u8; 16];

/// A keyed function from counters to 128 random bits.
pub struct Cipher(Aes256);

impl Cipher {
    pub fn new(seed: &Seed) -> Self {
        Self(Aes256::new(seed.into()))
    }

    /// Replaces each block by the function's value at the next counter.
    #[inline(always)]
    pub fn evaluate(&self, counters: impl Iterator<Item = u64>, blocks: &mut [Output]) {
        // In halves, since a loop on numbers of 128 bits does not vectorise.
        let halves = blocks.as_flattened_mut().as_chunks_mut().0.as_chunks_mut().0;
        for ([low, high], counter) in halves.iter_mut().zip(counters) {
            (*low, *high) = (counter.to_le_bytes(), [0; 8]);
        }
        self.0.encrypt_blocks(Block::cast_slice_from_core_mut(blocks));
    }
}

pub struct Stream {
    cipher: Cipher,
    counter: u64,
    buffer: [Output; BATCH],
    used: usize,
}

impl Stream {
    pub fn new(seed: &Seed) -> Self {
        Self::numbered(seed, 0)
    }

    /// One of several streams under the same seed, which do not overlap.
    pub fn numbered(seed: &Seed, number: u8) -> Self {
        let counter = u64::from(number) << 56;
        Self { cipher: Cipher::new(seed), counter, buffer: [[0; 16]; BATCH], used: 2 * BATCH }
    }

    /// One of up to 2^16 stretches of this stream, for work that is done in parts.
    pub fn for_part(mut self, part: u16) -> Self {
        self.counter += u64::from(part) << 40;
        self
    }

    /// Fresh blocks, straight from the cipher.
    #[inline(always)]
    pub fn fill(&mut self, blocks: &mut [Output]) {
        let start = self.counter;
        self.counter += blocks.len() as u64;
        self.cipher.evaluate((0..blocks.len()).map(|index| start + index as u64), blocks);
    }

    #[inline(never)]
    fn refill(&mut self) {
        self.cipher.evaluate(self.counter.., &mut self.buffer);
        self.counter += BATCH as u64;
        self.used = 0;
    }
}

impl RngCore for Stream {
    #[inline]
    fn next_u64(&mut self) -> u64 {
        if self.used >= 2 * BATCH {
            self.refill();
        }
        self.used += 1;
        u64::from_le_bytes(self.buffer.as_flattened().as_chunks().0[self.used - 1])
    }

    #[inline]
    fn next_u32(&mut self) -> u32 {
        self.next_u64() as u32
    }

    fn fill_bytes(&mut self, bytes: &mut [u8]) {
        impls::fill_bytes_via_next(self, bytes);
    }
}

/// The bound that 63 uniform bits fall below with the given probability, exact at 0 and 1.
pub fn threshold(probability: f64) -> u64 {
    (probability.clamp(0.0, 1.0) * (1u64 << 63) as f64) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test command runs this on both of the `aes` crate's back ends. The digest is that of
    /// OpenSSL's AES-256 on the same counters.
    #[test]
    fn the_stream_is_aes_256_of_little_endian_counters() {
        let mut stream = Stream::new(&std::array::from_fn(|index| index as u8));
        let digest = (0..2000).fold(0u64, |sum, _| sum.rotate_left(7) ^ stream.next_u64());
        assert_eq!(digest, 0xab3e_42b3_dd7e_8742);
    }
}
