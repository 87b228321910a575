//! The side that corrects its key: it chooses the passes and hunts the errors down.

use std::ops::Range;

use super::MAX_PASSES;
use super::shuffle::{Frames, Shuffle};
use crate::bits::Bits;
use crate::positions::Encoder;
use crate::random::Seed;
use crate::{Error, Result, require};

/// Errors expected per block of the first and the second pass, at the starting error rate.
/// Larger blocks disclose less and take more round trips.
const ERRORS_PER_BLOCK: [f64; 2] = [0.7, 2.0];

/// A pair of errors survives the closing passes, in any frame, with probability 2^-this.
const CLOSING_BITS: f64 = 15.0;

/// The shares of the expected disclosure that one closing pass, and one wide search, may cost.
const CLOSING_SHARE: f64 = 0.004;
const SEARCH_SHARE: f64 = 0.003;

pub struct Corrector {
    key: Bits,
    key_bits: usize,
    corrected: Bits,
    corrections: usize,
    seed: Seed,
    frames: Frames,
    error_rate: f64,
    passes: Vec<Pass>,
    corrections_before_closing: usize,
    /// The pass and block boundary of each question awaiting its answer.
    asked: Vec<(usize, usize)>,
    disclosed: usize,
}

/// One order of the key, cut into blocks at the positions where the peer's parity is known.
struct Pass {
    shuffle: Shuffle,
    bits: Bits,
    boundaries: Bits,
    peer_parity_before: Bits,
    /// A position in each block that may hold an odd number of errors.
    suspects: Vec<usize>,
}

impl Corrector {
    pub fn new(mut key: Bits, seed: &Seed, error_rate: f64) -> Result<Self> {
        require(!key.is_empty(), "there is no key to reconcile")?;
        require(0.0 < error_rate && error_rate <= 0.5, "the error rate lies above 0, up to 0.5")?;
        let (key_bits, frames) = (key.len(), Frames::covering(key.len()));
        key.resize(frames.bits());
        Ok(Self {
            key,
            key_bits,
            corrected: Bits::zeros(key_bits),
            corrections: 0,
            seed: *seed,
            frames,
            error_rate,
            passes: Vec::new(),
            corrections_before_closing: 0,
            asked: Vec::new(),
            disclosed: 0,
        })
    }

    /// Takes the answers to the last questions (none at first) and gives the next, none when done.
    pub fn step(&mut self, answers: &[u8]) -> Result<Vec<u8>> {
        let answers = Bits::from_bytes(answers, self.asked.len())?;
        for (index, (pass, boundary)) in self.asked.drain(..).enumerate() {
            self.passes[pass].learn(boundary, answers.get(index));
        }
        self.disclosed += answers.len();

        let odd_blocks = self.correct_isolated_errors()?;
        if odd_blocks.is_empty() {
            self.begin_passes();
        } else {
            self.split(odd_blocks);
        }

        let mut questions = Encoder::default();
        for &(pass, boundary) in &self.asked {
            questions.push(pass as u64 * self.frames.bits() as u64 + boundary as u64 - 1);
        }
        Ok(questions.finish())
    }

    pub fn key(&self) -> Bits {
        Bits::from_words(self.key.words().to_vec(), self.key_bits)
    }

    pub fn corrections(&self) -> usize {
        self.corrections
    }

    pub fn disclosed(&self) -> usize {
        self.disclosed
    }

    /// Flips every bit that is an odd block by itself. Returns the other odd blocks, in order.
    fn correct_isolated_errors(&mut self) -> Result<Vec<(usize, Range<usize>)>> {
        let mut wide = Vec::new();
        while let Some(pass) = self.passes.iter().position(|pass| !pass.suspects.is_empty()) {
            for position in std::mem::take(&mut self.passes[pass].suspects) {
                match self.passes[pass].odd_block(position) {
                    Some(block) if block.len() == 1 => {
                        self.flip(self.passes[pass].shuffle.origin(position))?
                    }
                    Some(block) => wide.push((pass, block.start)),
                    None => {}
                }
            }
        }
        wide.sort_unstable();
        wide.dedup();
        Ok(wide
            .into_iter()
            .filter_map(|(pass, start)| Some((pass, self.passes[pass].odd_block(start)?)))
            .collect())
    }

    fn flip(&mut self, index: usize) -> Result<()> {
        if index >= self.key_bits || self.corrected.get(index) {
            return Err(Error::Contradiction);
        }
        self.corrected.flip(index);
        self.corrections += 1;
        self.key.flip(index);
        for pass in &mut self.passes {
            let position = pass.shuffle.destination(index);
            pass.bits.flip(position);
            pass.suspects.push(position);
        }
        Ok(())
    }

    fn split(&mut self, odd_blocks: Vec<(usize, Range<usize>)>) {
        // The closing passes would all chase the same few errors, so in each frame they take turns.
        let mut leading_pass = vec![usize::MAX; self.frames.count];
        let mut chosen = Vec::with_capacity(odd_blocks.len());
        for (pass, block) in odd_blocks {
            let leader = &mut leading_pass[block.start / self.frames.size];
            *leader = pass.min(*leader);
            self.passes[pass].suspects.push(block.end - 1);
            if pass < ERRORS_PER_BLOCK.len() || pass == *leader {
                chosen.push((pass, block));
            }
        }
        // When few blocks are left, cutting them into more than two saves round trips for little.
        let affordable = SEARCH_SHARE * self.expected_disclosure() / chosen.len() as f64;
        let parts = (affordable as usize + 1).clamp(2, 16);
        for (pass, block) in chosen {
            self.ask_within(pass, &block, parts);
        }
    }

    fn begin_passes(&mut self) {
        if let Some(errors) = ERRORS_PER_BLOCK.get(self.passes.len()) {
            if self.passes.len() == 1 {
                self.refine_error_rate();
            }
            let blocks = (self.frames.size as f64 * self.error_rate / errors).ceil();
            return self.begin_pass((blocks as usize).max(2));
        }
        // A closing group that finds more than a few pairs per frame shows a wrong estimate.
        let found = self.corrections - self.corrections_before_closing;
        if self.passes.len() > ERRORS_PER_BLOCK.len() && found <= 8 * self.frames.count + 8 {
            return;
        }
        self.corrections_before_closing = self.corrections;
        self.error_rate =
            self.error_rate.max(self.corrections as f64 / self.key_bits as f64).min(0.5);
        let per_frame = self.expected_disclosure() / self.frames.count as f64;
        let blocks = ((CLOSING_SHARE * per_frame) as usize).clamp(4, 64);
        let passes = (CLOSING_BITS + (self.frames.count as f64).log2()) / (blocks as f64).log2();
        for _ in 0..(passes.ceil() as usize).min(MAX_PASSES - self.passes.len()) {
            self.begin_pass(blocks);
        }
    }

    /// The first pass corrects one error per odd block, and a block of `k` bits is odd with
    /// probability `(1 − (1 − 2q)^k) / 2`. That may show that the given rate was far too low.
    fn refine_error_rate(&mut self) {
        let blocks = (self.frames.bits() as f64 * self.error_rate / ERRORS_PER_BLOCK[0]).max(2.0);
        let odd_share = (self.corrections as f64 - blocks.sqrt()).max(0.0) / blocks;
        let errors_per_block = -(1.0 - 2.0 * odd_share.min(0.495)).ln() / 2.0;
        self.error_rate =
            self.error_rate.max(errors_per_block * blocks / self.frames.bits() as f64).min(0.5);
    }

    fn begin_pass(&mut self, blocks_per_frame: usize) {
        let number = self.passes.len();
        let mut pass = Pass::new(Shuffle::new(&self.seed, number, self.frames), &self.key);
        for start in (0..self.frames.bits()).step_by(self.frames.size) {
            let end = start + self.frames.size;
            self.ask_within(number, &(start..end), blocks_per_frame);
            // Shuffling keeps a frame's parity, so only the first pass asks for it.
            match self.passes.first() {
                Some(first) => pass.learn(end, first.peer_parity_before.get(end)),
                None => self.asked.push((number, end)),
            }
        }
        self.passes.push(pass);
    }

    fn ask_within(&mut self, pass: usize, block: &Range<usize>, parts: usize) {
        let parts = parts.min(block.len()) as u64;
        let boundary = |part: u64| block.start + (block.len() as u64 * part / parts) as usize;
        self.asked.extend((1..parts).map(|part| (pass, boundary(part))));
    }

    /// The Shannon limit, `n · h(q)`.
    fn expected_disclosure(&self) -> f64 {
        let q = self.error_rate;
        self.key_bits as f64 * -(q * q.log2() + (1.0 - q) * (1.0 - q).log2())
    }
}

impl Pass {
    fn new(shuffle: Shuffle, key: &Bits) -> Self {
        let mut boundaries = Bits::zeros(key.len() + 1);
        boundaries.flip(0);
        let peer_parity_before = Bits::zeros(key.len() + 1);
        Self {
            bits: shuffle.apply(key),
            shuffle,
            boundaries,
            peer_parity_before,
            suspects: Vec::new(),
        }
    }

    /// Suspects the block that ends here. The last part of a split block is a suspect already.
    fn learn(&mut self, boundary: usize, parity: bool) {
        self.boundaries.set(boundary, true);
        self.peer_parity_before.set(boundary, parity);
        self.suspects.push(boundary - 1);
    }

    fn odd_block(&self, position: usize) -> Option<Range<usize>> {
        let (start, end) = self.boundaries.ones_around(position);
        let peer = self.peer_parity_before.get(start) ^ self.peer_parity_before.get(end);
        (peer != self.bits.parity(start, end)).then_some(start..end)
    }
}
