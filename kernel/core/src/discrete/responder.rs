//! The side whose key is the reference: each bit of its answers counts as disclosed.

use super::frames::Frames;
use super::question::{PARTS, Question};
use super::{MOST_QUESTIONS, ensemble};
use crate::bits::{Bits, Writer};
use crate::cpu::Cpu;
use crate::ldpc::runs::push_all;
use crate::ldpc::{Code, Draws, Tagger};
use crate::positions::Decoder;
use crate::random::{BATCH, Seed};
use crate::{Error, Result, require};

pub struct Responder {
    pub(super) key: Bits,
    seed: Seed,
    pub(super) coded: Option<Coded>,
    pub(super) questions: usize,
}

/// The key in frames, and their code so far.
pub(super) struct Coded {
    pub frames: Frames,
    pub words: Vec<Bits>,
    pub code: Code,
    pub tagger: Tagger,
    draws: Draws,
    is_complete: bool,
}

impl Responder {
    pub fn new(key: Bits, seed: &Seed) -> Result<Self> {
        require((1..1 << 31).contains(&key.len()), "a key to reconcile has 1 to 2^31 bits")?;
        Ok(Self { key, seed: *seed, coded: None, questions: 0 })
    }

    pub fn answer(&mut self, question: &[u8]) -> Result<Bits> {
        require(self.questions < MOST_QUESTIONS, "there are too many questions")?;
        self.questions += 1;
        match (Question::from_bytes(question)?, &mut self.coded) {
            (Question::Everything, _) => Ok(self.key.clone()),
            (Question::Probe { share }, _) => self.probe(share.into()),
            (Question::Syndromes { rows }, Some(coded)) => coded.complete(rows.into()),
            (Question::Bits { positions }, Some(coded)) => coded.reveal(&positions),
            (_, None) => Err(Error::Argument("the first question must be a probe")),
        }
    }

    fn probe(&mut self, share: usize) -> Result<Bits> {
        require((1..=PARTS).contains(&share), "a syndrome is a share of its frame")?;
        let frames = Frames::covering(self.key.len(), share, &self.seed);
        let mut draws = Draws::new(&self.seed, 1 + self.questions as u8);
        let planned_rows = (frames.columns * share).div_ceil(PARTS);
        let code = ensemble::probe(frames.columns, frames.lift, planned_rows, &mut draws);
        let (words, mut answer) = (frames.cut(&self.key), Writer::default());
        words
            .iter()
            .for_each(|word| push_all(&mut answer, &code.syndrome(word, 0..code.rows.len())));
        let tagger = Tagger::new(&self.seed, 1, frames.size());
        self.coded = Some(Coded { frames, words, code, tagger, draws, is_complete: false });
        Ok(answer.finish())
    }
}

impl Coded {
    fn complete(&mut self, rows: usize) -> Result<Bits> {
        let (probed, mut answer) = (self.code.rows.len(), Writer::default());
        let fits = (probed + 1..=self.code.columns()).contains(&rows);
        require(fits && !self.is_complete, "the code cannot have this many rows")?;
        ensemble::complete(&mut self.code, rows, &mut self.draws);
        self.is_complete = true;
        for word in &self.words {
            push_all(&mut answer, &self.code.syndrome(word, probed..rows));
            push_all(&mut answer, &self.tagger.tag(word));
        }
        Ok(answer.finish())
    }

    fn reveal(&self, positions: &[u8]) -> Result<Bits> {
        let (size, mut batch, mut answer) = (self.frames.size(), [0; BATCH], Writer::default());
        let mut decoder =
            Decoder::new(positions, (size * self.frames.count) as u64, Cpu::PORTABLE)?;
        while let places @ [_, ..] = decoder.read(&mut batch)? {
            for &place in places {
                answer.push(self.words[place as usize / size].get(place as usize % size));
            }
        }
        Ok(answer.finish())
    }
}
