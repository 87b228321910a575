//! Samples a receiver's clicks at a cost that follows the clicks, not the pulses.
//!
//! The physics is all in tables of outcomes, one for each class of pulse. Candidate slots are drawn
//! at the highest click probability of any class. Only those pulses are looked up, and each is kept
//! with the ratio of its own click probability to the highest. Gaps between candidates have no
//! memory, so leaving out those in the dead time, and adding afterpulses, is exact.

use rand::{Rng, RngCore};
use rand_distr::Exp1;

use crate::positions::Encoder;
use crate::random::{BATCH, Seed, Stream, threshold};
use crate::train::Train;
use crate::{Result, require};

/// The ways in which a pulse can cause a click: each one's probability, and the caller's code for it.
pub type Outcomes = Vec<(f64, u8)>;

/// Tables are indexed by [`crate::train::Pulse::class`].
pub struct Receiver {
    pub usual: Vec<Outcomes>,
    /// For the first live slot after a click, if that afterpulses. Each sums to 1.
    pub afterpulsing: Vec<Outcomes>,
    pub afterpulse_probability: f64,
    pub dead_slots: u64,
}

pub struct Clicks {
    pub slots: Vec<u8>,
    pub codes: Vec<u8>,
}

pub fn sample(train: &Train, receiver: &Receiver, seed: &Seed) -> Result<Clicks> {
    let has_afterpulses = receiver.afterpulse_probability > 0.0;
    require(receiver.usual.len() == train.classes(), "each class of pulse needs a table")?;
    require(
        !has_afterpulses || receiver.afterpulsing.len() == train.classes(),
        "afterpulses need tables too",
    )?;
    require(receiver.afterpulse_probability <= 0.5, "afterpulses must die out")?;
    let highest = receiver.usual.iter().map(total).fold(0.0, f64::max);
    let usual = Table::all(&receiver.usual, |_| highest)?;
    let mut detectors = Detectors {
        train,
        afterpulsing: Table::all(&receiver.afterpulsing, total)?,
        afterpulse_below: threshold(receiver.afterpulse_probability),
        dead_slots: receiver.dead_slots.min(train.pulses()),
        random: Stream::numbered(seed, 2),
        live_from: 0,
        slots: Encoder::default(),
        codes: Vec::new(),
    };

    let mut candidates =
        Candidates::new(highest.min(1.0), train.pulses(), Stream::numbered(seed, 0));
    let mut random = Stream::numbered(seed, 1);
    let (mut batch, mut blocks, mut kept) = ([0; BATCH], [[0; 16]; BATCH], [(0, 0, 0); BATCH]);
    loop {
        let count = candidates.fill(&mut batch);
        train.look_up(&batch[..count], &mut blocks);
        let mut clicks = 0;
        for (&slot, block) in batch[..count].iter().zip(&blocks) {
            let (class, draw) = (train.pulse(block).class(), random.next_u64() >> 1);
            kept[clicks] = (slot, class, draw);
            clicks += usize::from(draw < usual[class].click_below);
        }
        for &(slot, class, draw) in &kept[..clicks] {
            if slot >= detectors.live_from {
                detectors.click(slot, usual[class].code(draw));
                if has_afterpulses {
                    detectors.afterpulse();
                }
            }
        }
        if count < BATCH {
            return Ok(Clicks { slots: detectors.slots.finish(), codes: detectors.codes });
        }
    }
}

fn total(outcomes: &Outcomes) -> f64 {
    outcomes.iter().map(|(probability, _)| probability).sum()
}

/// Outcomes as consecutive ranges of a 63-bit draw.
struct Table {
    click_below: u64,
    starts: Vec<u64>,
    codes: Vec<u8>,
}

impl Table {
    fn all(tables: &[Outcomes], scale: impl Fn(&Outcomes) -> f64) -> Result<Vec<Self>> {
        tables.iter().map(|outcomes| Self::new(outcomes, scale(outcomes))).collect()
    }

    fn new(outcomes: &Outcomes, scale: f64) -> Result<Self> {
        let sensible = outcomes.iter().all(|(probability, _)| *probability >= 0.0);
        require(sensible && total(outcomes) < 1.0 + 1e-9, "outcomes need probabilities")?;
        require(!outcomes.is_empty(), "a table needs an outcome, if only one of probability 0")?;
        let mut sum = 0.0;
        let ends = outcomes.iter().map(|(probability, _)| {
            sum += probability;
            threshold(sum / scale)
        });
        let mut starts: Vec<u64> = ends.collect();
        let click_below = starts.pop().unwrap_or(0);
        Ok(Self { click_below, starts, codes: outcomes.iter().map(|(_, code)| *code).collect() })
    }

    #[inline]
    fn code(&self, draw: u64) -> u8 {
        self.codes[self.starts.iter().map(|&start| usize::from(draw >= start)).sum::<usize>()]
    }
}

/// A click blanks both detectors.
struct Detectors<'a> {
    train: &'a Train,
    afterpulsing: Vec<Table>,
    afterpulse_below: u64,
    dead_slots: u64,
    random: Stream,
    live_from: u64,
    slots: Encoder,
    codes: Vec<u8>,
}

impl Detectors<'_> {
    #[inline]
    fn click(&mut self, slot: u64, code: u8) {
        self.slots.push(slot);
        self.codes.push(code);
        self.live_from = slot + 1 + self.dead_slots;
    }

    /// An afterpulse is a click like any other, and can cause the next.
    fn afterpulse(&mut self) {
        while self.random.next_u64() >> 1 < self.afterpulse_below
            && self.live_from < self.train.pulses()
        {
            let class = self.train.pulse_at(self.live_from).class();
            let code = self.afterpulsing[class].code(self.random.next_u64() >> 1);
            self.click(self.live_from, code);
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

    fn clicks(click: f64, pulses: u64, dead_slots: u64) -> usize {
        let train = Train::new(&[1; 32], pulses, 0.5, &[1.0]).unwrap();
        let receiver = Receiver {
            usual: vec![vec![(click, 0)]; 4],
            afterpulsing: vec![],
            afterpulse_probability: 0.0,
            dead_slots,
        };
        sample(&train, &receiver, &[2; 32]).unwrap().codes.len()
    }

    #[test]
    fn certain_and_impossible_clicks() {
        assert_eq!(clicks(1.0, 1000, 0), 1000);
        assert_eq!(clicks(1.0, 1000, 9), 100);
        assert_eq!(clicks(0.0, 1 << 60, 0), 0);
    }

    #[test]
    fn rare_clicks_in_a_vast_train_are_within_five_sigma() {
        let expected = 1e5_f64;
        assert!(
            (clicks(1e-12, 100_000_000_000_000_000, 0) as f64 - expected).abs()
                < 5.0 * expected.sqrt()
        );
    }
}
