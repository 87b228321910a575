//! One end's pulses towards a station. A secret seed fixes each one's choice and phase.

use crate::cpu::Cpu;
use crate::positions::Decoder;
use crate::random::{BATCH, Cipher, Output, Seed, threshold};
use crate::{Result, require};

const MOST_CHOICES: usize = 8;

/// The phase is in 65,536ths of a turn.
#[derive(Clone, Copy)]
pub struct Setting {
    pub choice: u8,
    pub phase: u16,
}

pub struct Emitter {
    cipher: Cipher,
    /// Where the draws of each choice but the first begin.
    starts: [u64; MOST_CHOICES - 1],
    probabilities: Vec<f64>,
}

impl Emitter {
    pub fn new(seed: &Seed, probabilities: &[f64]) -> Result<Self> {
        require((1..=MOST_CHOICES).contains(&probabilities.len()), "an end has 1 to 8 choices")?;
        let total: f64 = probabilities.iter().sum();
        let are_sound = probabilities.iter().all(|p| *p >= 0.0) && (total - 1.0).abs() < 1e-9;
        require(are_sound, "the choices' probabilities sum to 1")?;
        let mut starts = [threshold(1.0); MOST_CHOICES - 1];
        for choice in 1..probabilities.len() {
            starts[choice - 1] = threshold(probabilities[..choice].iter().sum());
        }
        Ok(Self { cipher: Cipher::new(seed), starts, probabilities: probabilities.to_vec() })
    }

    pub fn probabilities(&self) -> &[f64] {
        &self.probabilities
    }

    /// Of at most [`BATCH`] slots.
    pub fn look_up<'a>(
        &'a self,
        slots: &[u64],
        room: &'a mut [Output; BATCH],
    ) -> impl Iterator<Item = Setting> + 'a {
        let blocks = &mut room[..slots.len()];
        self.cipher.evaluate(slots.iter().copied(), blocks);
        blocks.iter().map(|block| {
            let value = u128::from_le_bytes(*block);
            let draw = value as u64 >> 1;
            let choice = self.starts.iter().map(|&start| u8::from(draw >= start)).sum();
            Setting { choice, phase: (value >> 64) as u16 }
        })
    }

    /// The choices, and the phases as little-endian pairs of bytes, at some gap-coded slots.
    pub fn settings_at(&self, slots: &[u8], pulses: u64) -> Result<(Vec<u8>, Vec<u8>)> {
        let mut decoder = Decoder::new(slots, pulses, Cpu::PORTABLE)?;
        let (mut batch, mut room) = ([0; BATCH], [[0; 16]; BATCH]);
        let (mut choices, mut phases) = (Vec::new(), Vec::new());
        loop {
            let slots = decoder.read(&mut batch)?;
            for setting in self.look_up(slots, &mut room) {
                choices.push(setting.choice);
                phases.extend(setting.phase.to_le_bytes());
            }
            if slots.len() < BATCH {
                return Ok((choices, phases));
            }
        }
    }
}
