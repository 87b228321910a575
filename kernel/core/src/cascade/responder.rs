//! The side whose key is the reference: it answers questions and counts what they disclose.

use super::MAX_PASSES;
use super::shuffle::{Frames, Shuffle};
use crate::bits::{Bits, Writer};
use crate::positions::Decoder;
use crate::random::Seed;
use crate::{Result, require};

pub struct Responder {
    key: Bits,
    seed: Seed,
    frames: Frames,
    running_parities: Vec<Bits>,
    disclosed: usize,
}

impl Responder {
    pub fn new(mut key: Bits, seed: &Seed) -> Result<Self> {
        require(!key.is_empty(), "there is no key to reconcile")?;
        let frames = Frames::covering(key.len());
        key.resize(frames.bits());
        Ok(Self { key, seed: *seed, frames, running_parities: Vec::new(), disclosed: 0 })
    }

    pub fn answer(&mut self, questions: &[u8]) -> Result<Bits> {
        let bits = self.frames.bits();
        let mut answers = Writer::default();
        for question in Decoder::new(questions, MAX_PASSES as u64 * bits as u64) {
            let question = question?;
            let (pass, last) =
                ((question / bits as u64) as usize, (question % bits as u64) as usize);
            while self.running_parities.len() <= pass {
                let shuffle = Shuffle::new(&self.seed, self.running_parities.len(), self.frames);
                self.running_parities.push(shuffle.apply(&self.key).into_running_parity());
            }
            answers.push(self.running_parities[pass].get(last));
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
