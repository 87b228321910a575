//! Samples a receiver's clicks at a cost that follows the clicks, not the pulses.
//!
//! Candidate slots are drawn at the highest click probability of any intensity. Only those pulses
//! are looked up, and each is kept with the ratio of its own click probability to the highest.

use rand::{Rng, RngCore};
use rand_distr::Exp1;

use crate::bits::{Bits, Writer};
use crate::positions::Encoder;
use crate::random::{BATCH, Seed, Stream, threshold};
use crate::train::{MAX_INTENSITIES, Train};
use crate::{Result, require};

/// What a pulse of one intensity does at the receiver, as probabilities per pulse.
#[derive(Clone, Copy)]
pub struct Response {
    pub click: f64,
    /// A click with the wrong bit, when the bases agree. When they differ the bit is uniform.
    pub error: f64,
}

pub struct Clicks {
    pub slots: Vec<u8>,
    pub key_basis: Bits,
    pub bits: Bits,
}

pub fn sample(
    train: &Train,
    responses: &[Response],
    key_basis_probability: f64,
    seed: &Seed,
) -> Result<Clicks> {
    require(responses.len() == train.intensities(), "each intensity needs one response")?;
    let sensible = |r: &Response| 0.0 <= r.error && r.error <= r.click && r.click <= 1.0;
    require(responses.iter().all(sensible), "responses need 0 <= error <= click <= 1")?;

    let highest = responses.iter().map(|response| response.click).fold(0.0, f64::max);
    let mut click_below = [0; MAX_INTENSITIES];
    let mut flip_below = [[0; 2]; MAX_INTENSITIES];
    for (index, response) in responses.iter().enumerate() {
        click_below[index] = threshold(response.click / highest);
        flip_below[index] = [response.click / 2.0, response.error].map(|p| threshold(p / highest));
    }
    let key_basis_below = threshold(key_basis_probability);

    let mut candidates = Candidates::new(highest, train.pulses(), Stream::numbered(seed, 0));
    let mut random = Stream::numbered(seed, 1);
    let (mut slots, mut bases, mut bits) =
        (Encoder::default(), Writer::default(), Writer::default());
    let (mut batch, mut blocks, mut kept) = ([0; BATCH], [[0; 16]; BATCH], [(0, 0); BATCH]);
    loop {
        let count = candidates.fill(&mut batch);
        train.look_up(&batch[..count], &mut blocks);
        let mut clicks = 0;
        for (index, block) in blocks[..count].iter().enumerate() {
            let draw = random.next_u64() >> 1;
            kept[clicks] = (index, draw);
            clicks += usize::from(draw < click_below[usize::from(train.pulse(block).intensity)]);
        }
        for &(index, draw) in &kept[..clicks] {
            let pulse = train.pulse(&blocks[index]);
            let key_basis = random.next_u64() >> 1 < key_basis_below;
            let agree = usize::from(key_basis == pulse.key_basis);
            slots.push(batch[index]);
            bases.push(key_basis);
            bits.push(pulse.bit ^ (draw < flip_below[usize::from(pulse.intensity)][agree]));
        }
        if count < BATCH {
            return Ok(Clicks {
                slots: slots.finish(),
                key_basis: bases.finish(),
                bits: bits.finish(),
            });
        }
    }
}

/// Slots that are each chosen independently with one probability, so their gaps are geometric.
struct Candidates {
    slots_per_unit: f64,
    next: u64,
    pulses: u64,
    random: Stream,
}

impl Candidates {
    fn new(probability: f64, pulses: u64, random: Stream) -> Self {
        let pulses = if probability > 0.0 { pulses } else { 0 };
        Self { slots_per_unit: -1.0 / (-probability).ln_1p(), next: 0, pulses, random }
    }

    fn fill(&mut self, batch: &mut [u64; BATCH]) -> usize {
        for (count, slot) in batch.iter_mut().enumerate() {
            let skipped = (self.random.sample::<f64, _>(Exp1) * self.slots_per_unit) as i64 as u64;
            if skipped >= self.pulses - self.next {
                return count;
            }
            *slot = self.next + skipped;
            self.next = *slot + 1;
        }
        BATCH
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clicks(click: f64, pulses: u64) -> usize {
        let train = Train::new(&[1; 32], pulses, 0.5, &[1.0]).unwrap();
        sample(&train, &[Response { click, error: 0.0 }], 0.5, &[2; 32]).unwrap().bits.len()
    }

    #[test]
    fn certain_and_impossible_clicks() {
        assert_eq!(clicks(1.0, 1000), 1000);
        assert_eq!(clicks(0.0, 1 << 60), 0);
    }

    #[test]
    fn rare_clicks_in_a_vast_train_are_within_five_sigma() {
        let expected = 1e5_f64;
        assert!(
            (clicks(1e-12, 100_000_000_000_000_000) as f64 - expected).abs()
                < 5.0 * expected.sqrt()
        );
    }
}
