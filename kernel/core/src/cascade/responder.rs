//! The side whose key is the reference: it answers questions and counts what they disclose.

use super::MAX_PASSES;
use super::shuffle::{self, Frames};
use crate::bits::{Bits, Writer};
use crate::cpu::Cpu;
use crate::positions::Decoder;
use crate::random::{BATCH, Seed};
use crate::{Result, require};

pub struct Responder {
    key: Bits,
    seed: Seed,
    frames: Frames,
    cpu: Cpu,
    running_parities: Vec<Bits>,
    disclosed: usize,
}

impl Responder {
    pub fn new(mut key: Bits, seed: &Seed, cpu: Cpu) -> Result<Self> {
        let frames = Frames::covering(key.len())?;
        key.resize(frames.bits());
        Ok(Self { key, seed: *seed, frames, cpu, running_parities: Vec::new(), disclosed: 0 })
    }

    pub fn answer(&mut self, questions: &[u8]) -> Result<Bits> {
        let bits = self.frames.bits();
        let mut decoder = Decoder::new(questions, MAX_PASSES as u64 * bits as u64, self.cpu)?;
        let (mut batch, mut answers, mut pass) = ([0; BATCH], Writer::default(), 0);
        while let questions @ [.., last] = decoder.read(&mut batch)? {
            while self.running_parities.len() as u64 <= last / bits as u64 {
                let sources =
                    shuffle::sources(&self.seed, self.running_parities.len(), self.frames);
                let shuffled = shuffle::apply(&sources, &self.key, self.cpu);
                self.running_parities.push(shuffled.into_running_parity(self.cpu));
            }
            for questions in questions.chunks(64) {
                let mut word = 0;
                for (index, &question) in questions.iter().enumerate() {
                    while question >= (pass as u64 + 1) * bits as u64 {
                        pass += 1;
                    }
                    let place = question - pass as u64 * bits as u64;
                    word |= u64::from(self.running_parities[pass].get(place as usize)) << index;
                }
                answers.push_word(word, questions.len() as u32);
            }
        }
        self.disclosed += answers.written();
        require(
            self.disclosed <= 2 * bits,
            "far more parities were asked for than the key has bits",
        )?;
        Ok(answers.finish())
    }

    pub fn disclosed(&self) -> usize {
        self.disclosed
    }
}
