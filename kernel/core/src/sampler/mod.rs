//! Samples a receiver's clicks at a cost that follows the clicks, not the pulses.
//!
//! The physics is all in tables of outcomes, one for each class of pulse. Candidate slots are drawn
//! at the highest click probability of any class. Only those pulses are looked up, and each is kept
//! with the ratio of its own click probability to the highest. Gaps between candidates have no
//! memory, so leaving out those in the dead time, and adding afterpulses, is exact.
//!
//! Without those two no click depends on another, and a long train is sampled in parts, side by
//! side. The parts follow from the train alone, so the clicks are the same on any number of cores.

mod candidates;
pub mod station;
mod table;

use rand::RngCore;

use crate::cpu::Cpu;
use crate::positions::Encoder;
use crate::random::{BATCH, Seed, Stream, threshold};
use crate::train::{Lookup, Train};
use crate::{Result, require};
use candidates::{Candidates, Gaps};
use table::{Guide, Kept, Table, total};

const CANDIDATES_A_PART: f64 = 100_000.0;
const MOST_PARTS: u16 = 64;

/// The ways in which a pulse can cause a click: each one's probability, and the caller's code for it.
pub type Outcomes = Vec<(f64, u8)>;

/// Tables are indexed by the class of pulse.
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

pub fn sample(train: &Train, receiver: &Receiver, seed: &Seed, cpu: Cpu) -> Result<Clicks> {
    let (has_afterpulses, shares) =
        (receiver.afterpulse_probability > 0.0, train.class_probabilities());
    require(receiver.usual.len() == shares.len(), "each class of pulse needs a table")?;
    require(
        !has_afterpulses || receiver.afterpulsing.len() == shares.len(),
        "afterpulses need tables too",
    )?;
    require(receiver.afterpulse_probability <= 0.5, "afterpulses must die out")?;
    let highest = receiver.usual.iter().map(total).fold(0.0, f64::max);
    let gain: f64 =
        receiver.usual.iter().zip(shares).map(|(ways, share)| total(ways) * share).sum();
    let usual = Guide::new(Table::all(&receiver.usual, |_| highest)?);
    let afterpulsing = Table::all(&receiver.afterpulsing, total)?;
    let (gaps, pulses) = (Gaps::new(highest.min(1.0)), train.pulses());
    let dead_slots = receiver.dead_slots.min(pulses);
    let most_parts = if has_afterpulses || dead_slots > 0 { 1 } else { MOST_PARTS };
    let count = ((pulses as f64 * highest / CANDIDATES_A_PART) as u16).clamp(1, most_parts);
    let start = |part: u16| pulses.min(pulses.div_ceil(count.into()) * u64::from(part));

    let mean_gap = dead_slots as f64 + 1.0 / gain;
    let room = (1.05 * pulses as f64 / mean_gap / f64::from(count)).min(2.0 * CANDIDATES_A_PART);

    let for_part = |part: u16| Detectors {
        train,
        afterpulsing: &afterpulsing,
        afterpulse_below: threshold(receiver.afterpulse_probability),
        dead_slots,
        random: Stream::numbered(seed, 2).for_part(part),
        live_from: 0,
        slots: Encoder::for_mean_gap(mean_gap).starting_at(start(part)).expecting(room as usize),
        codes: Vec::with_capacity(room as usize),
    };
    let mut parts: Vec<_> = (0..count).map(for_part).collect();
    cpu.share((0..count).zip(&mut parts), |(part, detectors)| {
        let [random, mut thinning] = [0, 1].map(|use_| Stream::numbered(seed, use_).for_part(part));
        let mut candidates = Candidates::new(&gaps, start(part)..start(part + 1), random);
        let (mut slots, mut room) = ([0; BATCH], Lookup::default());
        let mut kept = Kept { slots: [0; BATCH], codes: [0; BATCH] };
        cpu.run_widest(
            #[inline(always)]
            || loop {
                let found = candidates.fill(&mut slots, cpu);
                let classes = train.look_up(&slots[..found], &mut room, cpu);
                let clicks = usual.thin((&slots, classes, found), &mut kept, &mut thinning, cpu);
                detectors.detect(&kept.slots[..clicks], &kept.codes[..clicks]);
                if found < BATCH {
                    break;
                }
            },
        );
    });

    let codes = parts.iter().map(|part| &part.codes[..]).collect::<Vec<_>>().concat();
    let mut slots = Encoder::for_mean_gap(mean_gap).expecting(codes.len() + codes.len() / 8);
    (0..).zip(&parts).for_each(|(part, detectors)| slots.append(&detectors.slots, start(part)));
    Ok(Clicks { slots: slots.finish(), codes })
}

/// A click blanks both detectors.
struct Detectors<'a> {
    train: &'a Train,
    afterpulsing: &'a [Table],
    afterpulse_below: u64,
    dead_slots: u64,
    random: Stream,
    live_from: u64,
    slots: Encoder,
    codes: Vec<u8>,
}

impl Detectors<'_> {
    #[inline(always)]
    fn detect(&mut self, slots: &[u64], codes: &[u8]) {
        if self.dead_slots == 0 && self.afterpulse_below == 0 {
            self.slots.extend(slots);
            return self.codes.extend_from_slice(codes);
        }
        for (&slot, &code) in slots.iter().zip(codes) {
            if slot >= self.live_from {
                self.click(slot, code);
                self.afterpulse();
            }
        }
    }

    #[inline(always)]
    fn click(&mut self, slot: u64, code: u8) {
        self.slots.push(slot);
        self.codes.push(code);
        self.live_from = slot + 1 + self.dead_slots;
    }

    /// An afterpulse is a click like any other, and can cause the next.
    #[inline(always)]
    fn afterpulse(&mut self) {
        while self.afterpulse_below > 0
            && self.random.next_u64() >> 1 < self.afterpulse_below
            && self.live_from < self.train.pulses()
        {
            let class = usize::from(self.train.class_at(self.live_from));
            let code = self.afterpulsing[class].code(self.random.next_u64() >> 1);
            self.click(self.live_from, code);
        }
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
        sample(&train, &receiver, &[2; 32], Cpu::detect()).unwrap().codes.len()
    }

    #[test]
    fn certain_and_impossible_clicks() {
        assert_eq!(clicks(1.0, 1000, 0), 1000);
        assert_eq!(clicks(1.0, 1000, 9), 100);
        assert_eq!(clicks(0.0, 1 << 60, 0), 0);
    }

    #[test]
    fn every_path_gives_the_same_clicks_and_rare_outcomes_keep_their_share() {
        let train = Train::new(&[1; 32], 4_000_000, 0.8, &[0.7, 0.3]).unwrap();
        let (bright, dim) = (vec![(0.3, 0), (1e-4, 1), (0.2, 2)], vec![(3e-4, 3)]);
        let receiver = Receiver {
            usual: [vec![bright; 4], vec![dim; 4]].concat(),
            afterpulsing: vec![],
            afterpulse_probability: 0.0,
            dead_slots: 0,
        };
        let plain = sample(&train, &receiver, &[2; 32], Cpu::PORTABLE).unwrap();
        for cpu in Cpu::all_supported() {
            let clicks = sample(&train, &receiver, &[2; 32], cpu).unwrap();
            assert!(clicks.slots == plain.slots && clicks.codes == plain.codes);
        }
        for (code, share) in [0.7 * 0.3, 0.7 * 1e-4, 0.7 * 0.2, 0.3 * 3e-4].into_iter().enumerate()
        {
            let count = plain.codes.iter().filter(|&&found| usize::from(found) == code).count();
            let sigma = f64::sqrt(4e6 * share * (1.0 - share));
            assert!((count as f64 - 4e6 * share).abs() < 5.0 * sigma, "{code}: {count}");
        }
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
