//! Frames, and the public shuffle that each pass applies within them.

use rand::RngCore;

use crate::bits::Bits;
use crate::random::{Seed, Stream};

/// A frame and its shuffle stay in the processor's cache, and its indices fit 16 bits.
const MAX_FRAME_BITS: usize = 1 << 16;

/// Equal frames of whole words. Zeros pad the last.
#[derive(Clone, Copy)]
pub struct Frames {
    pub size: usize,
    pub count: usize,
}

impl Frames {
    pub fn covering(key_bits: usize) -> Self {
        let size = key_bits.div_ceil(key_bits.div_ceil(MAX_FRAME_BITS)).next_multiple_of(64);
        Self { size, count: key_bits.div_ceil(size) }
    }

    pub fn bits(self) -> usize {
        self.size * self.count
    }
}

pub struct Shuffle {
    source: Vec<u16>,
    target: Vec<u16>,
}

impl Shuffle {
    /// Written out, since both ends must get the same order whatever their version of `rand`.
    pub fn new(seed: &Seed, pass: usize, frames: Frames) -> Self {
        let mut random = Stream::numbered(seed, pass as u8);
        let mut source: Vec<u16> = (0..frames.size).map(|index| index as u16).collect();
        for last in (1..frames.size).rev() {
            let other = (u128::from(random.next_u64()) * (last as u128 + 1)) >> 64;
            source.swap(last, other as usize);
        }
        let mut target = vec![0; frames.size];
        for (index, &from) in source.iter().enumerate() {
            target[usize::from(from)] = index as u16;
        }
        Self { source, target }
    }

    pub fn apply(&self, key: &Bits) -> Bits {
        let mut words = Vec::with_capacity(key.words().len());
        let mut frame = [0; MAX_FRAME_BITS / 64];
        for original in key.words().chunks(self.source.len() / 64) {
            frame[..original.len()].copy_from_slice(original);
            let bit = |from: u16| frame[usize::from(from / 64)] >> (from % 64) & 1;
            let gather =
                |sources: &[u16; 64]| (0..64).fold(0, |word, k| word | bit(sources[k]) << k);
            words.extend(self.source.as_chunks().0.iter().map(gather));
        }
        Bits::from_words(words, key.len())
    }

    /// Where the bit at a shuffled position came from.
    pub fn origin(&self, position: usize) -> usize {
        Self::follow(&self.source, position)
    }

    /// Where a bit of the key goes.
    pub fn destination(&self, index: usize) -> usize {
        Self::follow(&self.target, index)
    }

    fn follow(table: &[u16], index: usize) -> usize {
        let within = index % table.len();
        index - within + usize::from(table[within])
    }
}
