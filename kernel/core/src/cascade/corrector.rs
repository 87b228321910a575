//! The side that corrects its key: it chooses the passes and hunts the errors down.

use super::MAX_PASSES;
use super::pass::{Block, Pass};
use super::schedule::Setting;
use super::shuffle::Frames;
use crate::bits::Bits;
use crate::cpu::{Cpu, prefetch};
use crate::random::Seed;
use crate::{Error, Result, positions, require};

/// These hunt side by side. Later passes would often chase the same few errors, so in each frame
/// they wait for all earlier ones.
const EAGER_PASSES: usize = 2;

/// A large key outgrows the cache, so memory is asked for this many items ahead.
const AHEAD: usize = 12;

pub struct Corrector {
    key: Bits,
    key_bits: usize,
    corrected: Bits,
    /// Bits that the parities have given away singly. Only the efficient setting keeps track.
    known: Option<Bits>,
    corrections: usize,
    seed: Seed,
    frames: Frames,
    setting: Setting,
    cpu: Cpu,
    error_rate: f64,
    passes: Vec<Pass>,
    corrections_before_closing: usize,
    /// Whether the blocks being cut are whole frames, and not blocks that are known to be odd.
    is_beginning: bool,
    questions: Vec<u64>,
    disclosed: usize,
}

impl Corrector {
    pub fn new(
        mut key: Bits,
        seed: &Seed,
        error_rate: f64,
        setting: Setting,
        cpu: Cpu,
    ) -> Result<Self> {
        require(0.0 < error_rate && error_rate <= 0.5, "the error rate lies above 0, up to 0.5")?;
        let (key_bits, frames) = (key.len(), Frames::covering(key.len())?);
        key.resize(frames.bits());
        Ok(Self {
            key,
            key_bits,
            corrected: Bits::zeros(key_bits),
            known: (setting == Setting::Efficient).then(|| Bits::zeros(frames.bits())),
            corrections: 0,
            seed: *seed,
            frames,
            setting,
            cpu,
            error_rate,
            passes: Vec::new(),
            corrections_before_closing: 0,
            is_beginning: true,
            questions: Vec::new(),
            disclosed: 0,
        })
    }

    /// Takes the answers to the last questions (none at first) and gives the next, none when done.
    pub fn step(&mut self, answers: &[u8]) -> Result<Vec<u8>> {
        let answers = Bits::from_bytes(answers, self.questions.len())?;
        self.disclosed += answers.len();
        self.cpu.run(
            #[inline(always)]
            || {
                self.hear(&answers);
                self.correct_isolated_errors()?;
                while self.infer_from_known_bits() {
                    self.correct_isolated_errors()?;
                }
                self.is_beginning = self.passes.iter().all(|pass| pass.odd_blocks.is_empty());
                if self.is_beginning {
                    self.begin_passes()
                } else {
                    self.choose_blocks()
                }
                self.write_questions();
                Ok(positions::encode(&self.questions))
            },
        )
    }

    pub fn key(&self) -> Bits {
        Bits::from_words(self.key.words().to_vec(), self.key_bits)
    }

    /// In some frame every part will have over two bits. No error can be found there, so an odd
    /// block outlasts the next step, and that begins no pass.
    pub fn is_searching(&self) -> bool {
        let mut goes_on = vec![None; self.frames.count];
        for &(block, part) in self.passes.iter().flat_map(|pass| &pass.cutting) {
            let last_part = (block.len() - 1) % part + 1;
            *goes_on[block.start as usize / self.frames.size].get_or_insert(true) &= last_part > 2;
        }
        !self.is_beginning && goes_on.contains(&Some(true))
    }

    #[cfg(test)]
    pub fn passes(&self) -> usize {
        self.passes.len()
    }

    pub fn corrections(&self) -> usize {
        self.corrections
    }

    pub fn disclosed(&self) -> usize {
        self.disclosed
    }

    /// Shuffling keeps a frame's parity, so only the first pass asks for it.
    fn asks_for_frames(&self) -> bool {
        self.is_beginning && self.passes.len() == 1
    }

    #[inline(always)]
    fn write_questions(&mut self) {
        let (mut questions, to_the_end) =
            (std::mem::take(&mut self.questions), self.asks_for_frames());
        questions.clear();
        for (number, pass) in self.passes.iter().enumerate() {
            let question =
                |cut: u32| number as u64 * self.frames.bits() as u64 + u64::from(cut) - 1;
            for &(block, part) in &pass.cutting {
                let mut cut = block.start + part;
                while cut < block.end {
                    questions.push(question(cut));
                    cut += part;
                }
                if to_the_end {
                    questions.push(question(block.end));
                }
            }
        }
        self.questions = questions;
    }

    #[inline(always)]
    fn hear(&mut self, answers: &Bits) {
        let (to_the_end, mut heard) = (self.asks_for_frames(), 0);
        let mut answer = || {
            heard += 1;
            answers.get(heard - 1)
        };
        for pass in &mut self.passes {
            let cutting = std::mem::take(&mut pass.cutting);
            for (index, &(Block { mut start, end }, part)) in cutting.iter().enumerate() {
                if let Some((later, part)) = cutting.get(index + AHEAD) {
                    pass.expect(later.start);
                    pass.expect(later.start + part);
                }
                if !self.is_beginning && 2 * part >= end - start {
                    // Exactly one half is odd, and which is a coin's toss, so this takes no branch.
                    let middle = start + part;
                    pass.learn(middle, answer());
                    if let Some(known) = self.known.as_mut().filter(|_| end - start == 2) {
                        known.set(pass.origin(start) as usize);
                        known.set(pass.origin(middle) as usize);
                    }
                    let halves = [Block { start: middle, end }, Block { start, end: middle }];
                    pass.note(halves[usize::from(pass.is_odd(halves[1]))]);
                    continue;
                }
                while start < end {
                    let block = Block { start, end: end.min(start + part) };
                    if block.end < end || to_the_end {
                        pass.learn(block.end, answer());
                    }
                    if pass.is_odd(block) {
                        pass.note(block);
                    }
                    start = block.end;
                }
            }
        }
    }

    /// Flips every bit that is an odd block by itself.
    #[inline(always)]
    fn correct_isolated_errors(&mut self) -> Result<()> {
        while let Some(number) = self.passes.iter().position(|pass| !pass.suspects.is_empty()) {
            let pass = &mut self.passes[number];
            let suspects = std::mem::take(&mut pass.suspects);
            let indices: Vec<u32> = suspects.iter().map(|&start| pass.origin(start)).collect();
            for (turn, (&start, &index)) in suspects.iter().zip(&indices).enumerate() {
                if let Some(&later) = indices.get(turn + AHEAD) {
                    prefetch(self.key.words(), later as usize / 64);
                    prefetch(self.corrected.words(), later as usize / 64);
                    self.passes.iter().for_each(|pass| pass.expect_flip(later));
                }
                if self.passes[number].is_odd(Block { start, end: start + 1 }) {
                    self.flip(index)?;
                }
            }
        }
        self.passes.iter_mut().for_each(Pass::settle);
        Ok(())
    }

    /// Of an odd pair with one bit known to be right, the other is wrong, and that costs no parity.
    fn infer_from_known_bits(&mut self) -> bool {
        let Some(known) = &self.known else { return false };
        self.passes.iter_mut().for_each(|pass| pass.resolve_pairs(known));
        self.passes.iter().any(|pass| !pass.suspects.is_empty())
    }

    #[inline(always)]
    fn flip(&mut self, index: u32) -> Result<()> {
        let place = index as usize;
        if place >= self.key_bits || self.corrected.get(place) {
            return Err(Error::Contradiction);
        }
        self.corrected.flip(place);
        self.corrections += 1;
        self.key.flip(place);
        if let Some(known) = &mut self.known {
            known.set(place);
        }
        for pass in &mut self.passes {
            pass.flip(index);
        }
        Ok(())
    }

    #[inline(always)]
    fn choose_blocks(&mut self) {
        let size = self.frames.size as u32;
        let mut leaders = vec![usize::MAX; self.frames.count];
        for (number, pass) in self.passes.iter_mut().enumerate() {
            pass.cutting.reserve(pass.odd_blocks.len());
            pass.odd_blocks.retain(|&block| {
                let leader = &mut leaders[(block.start / size) as usize];
                *leader = number.min(*leader);
                let waits = number >= EAGER_PASSES && number != *leader;
                if !waits {
                    pass.cutting.push((block, block.len().div_ceil(2)));
                }
                waits
            });
        }
        // When few blocks are left, cutting them into more than two saves round trips for little.
        let chosen: usize = self.passes.iter().map(|pass| pass.cutting.len()).sum();
        let affordable = self.setting.search_share() * self.expected_disclosure() / chosen as f64;
        if let parts @ 3.. = (affordable as u32).min(15) + 1 {
            for (block, part) in self.passes.iter_mut().flat_map(|pass| &mut pass.cutting) {
                *part = block.len().div_ceil(parts);
            }
        }
    }

    fn begin_passes(&mut self) {
        let (number, opening) = (self.passes.len(), self.setting.opening_passes());
        if number < opening {
            if number == 1 {
                self.refine_error_rate();
            }
            return self.begin_pass(self.opening_block_bits(number));
        }
        // A closing group that finds more than a few pairs per frame shows a wrong estimate.
        let found = self.corrections - self.corrections_before_closing;
        if number > opening && found <= 8 * self.frames.count + 8 {
            return;
        }
        self.corrections_before_closing = self.corrections;
        self.error_rate =
            self.error_rate.max(self.corrections as f64 / self.key_bits as f64).min(0.5);
        let (passes, block_bits) = self.setting.closing(self.expected_disclosure(), self.frames);
        for _ in 0..passes.min(MAX_PASSES - number) {
            self.begin_pass(block_bits);
        }
    }

    fn opening_block_bits(&self, pass: usize) -> usize {
        self.setting.opening_block_bits(pass, self.error_rate, self.frames)
    }

    /// The first pass corrects one error per odd block, and a block of `k` bits is odd with
    /// probability `(1 − (1 − 2q)^k) / 2`. That may show that the given rate was far too low.
    fn refine_error_rate(&mut self) {
        let block_bits = self.opening_block_bits(0) as f64;
        let blocks = self.frames.bits() as f64 / block_bits;
        let odd_share = (self.corrections as f64 - blocks.sqrt()).max(0.0) / blocks;
        let errors_per_block = -(1.0 - 2.0 * odd_share.min(0.495)).ln() / 2.0;
        self.error_rate = self.error_rate.max(errors_per_block / block_bits).min(0.5);
    }

    fn begin_pass(&mut self, block_bits: usize) {
        let mut pass = Pass::new(&self.seed, self.passes.len(), self.frames, &self.key, self.cpu);
        for start in (0..self.frames.bits() as u32).step_by(self.frames.size) {
            let end = start + self.frames.size as u32;
            pass.cutting.push((Block { start, end }, block_bits as u32));
            if let Some(first) = self.passes.first() {
                pass.learn(end, first.peer_parity_before(end));
            }
        }
        self.passes.push(pass);
    }

    /// The Shannon limit, `n · h(q)`.
    fn expected_disclosure(&self) -> f64 {
        let q = self.error_rate;
        self.key_bits as f64 * -(q * q.log2() + (1.0 - q) * (1.0 - q).log2())
    }
}
