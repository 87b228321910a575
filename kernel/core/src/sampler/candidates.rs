//! Slots that are each chosen independently with one probability, so their gaps are geometric.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};
use std::ops::Range;

use rand::RngCore;

use super::table::look_up;
use crate::bits::ones;
use crate::cpu::Cpu;
use crate::positions::skip_through;
use crate::random::{BATCH, Output, Stream, threshold};

const LONGEST_GAP: f64 = (1u64 << 62) as f64;
/// Below this, too many gaps would be beyond the table.
const LEAST_TABLED_PROBABILITY: f64 = 0.02;
const LATER_BITS: u32 = 63 - 16;
const UNSETTLED: u8 = u8::MAX;

/// How draws become gaps.
pub enum Gaps {
    Tabled(GapTable),
    /// By inversion, with so many slots for each unit of an exponential.
    Logarithmic(f64),
    Endless,
}

impl Gaps {
    pub fn new(probability: f64) -> Self {
        match probability {
            LEAST_TABLED_PROBABILITY.. => Self::Tabled(GapTable::new(probability)),
            f64::MIN_POSITIVE.. => Self::Logarithmic(-1.0 / (-probability).ln_1p()),
            _ => Self::Endless,
        }
    }
}

/// The first 16 bits of a draw nearly always settle the gap, so the rest is drawn only if needed.
pub struct GapTable {
    /// A draw below entry `k` skips more than `k` slots.
    bounds: Box<[u64; 255]>,
    /// The slots skipped, by those bits.
    skips: Box<[u8; 1 << 16]>,
}

impl GapTable {
    fn new(probability: f64) -> Self {
        let mut survival = 1.0;
        let bounds = std::array::from_fn(|_| {
            survival *= 1.0 - probability;
            threshold(survival)
        });
        let (mut skips, mut end) = (Box::new([UNSETTLED; 1 << 16]), 1 << 16);
        for (skipped, bound) in (0..UNSETTLED).zip(bounds) {
            skips[end.min(bound.div_ceil(1 << LATER_BITS) as usize)..end].fill(skipped);
            end = (bound >> LATER_BITS) as usize;
        }
        Self { bounds: Box::new(bounds), skips }
    }

    #[cold]
    fn decide(&self, first_bits: u16, random: &mut Stream) -> u64 {
        let mut draw = u64::from(first_bits) << LATER_BITS | random.next_u64() >> (64 - LATER_BITS);
        let mut in_all = 0;
        loop {
            let skipped = self.bounds.partition_point(|&bound| draw < bound);
            in_all += skipped as u64;
            if skipped < self.bounds.len() {
                return in_all;
            }
            draw = random.next_u64() >> 1; // a gap has no memory
        }
    }
}

pub struct Candidates<'a> {
    gaps: &'a Gaps,
    slots: Range<u64>,
    random: Stream,
    draws: [Output; BATCH / 2],
}

impl<'a> Candidates<'a> {
    pub fn new(gaps: &'a Gaps, slots: Range<u64>, random: Stream) -> Self {
        Self { gaps, slots, random, draws: [[0; 16]; BATCH / 2] }
    }

    /// Returns how many slots it gave: fewer than a batch only at the train's end.
    #[inline(always)]
    pub fn fill(&mut self, batch: &mut [u64; BATCH], cpu: Cpu) -> usize {
        match self.gaps {
            Gaps::Tabled(table) => self.fill_from_table(table, batch, cpu),
            Gaps::Logarithmic(slots_per_unit) => self.fill_by_inversion(*slots_per_unit, batch),
            Gaps::Endless => 0,
        }
    }

    #[inline(always)]
    fn fill_from_table(&mut self, table: &GapTable, batch: &mut [u64; BATCH], cpu: Cpu) -> usize {
        let (mut draws, mut skips) = ([[0; 2]; BATCH], [0; BATCH]);
        self.random.fill(draws.as_flattened_mut().as_chunks_mut().0);
        look_up(&table.skips, &draws, &mut skips);
        skip_through(&skips, self.slots.start, batch, cpu);
        for (start, skips) in (0..).step_by(64).zip(skips.as_chunks::<64>().0) {
            let flags = std::array::from_fn(|index| u8::from(skips[index] == UNSETTLED));
            for place in ones(cpu.plane(&flags, 0)).map(|place| start + place) {
                let skipped = table.decide(u16::from_le_bytes(draws[place]), &mut self.random);
                let later = batch[place..].iter_mut();
                later.for_each(|slot| *slot = *slot + skipped - u64::from(UNSETTLED));
            }
        }
        let last = batch[BATCH - 1];
        self.slots.start = last + 1;
        if last < self.slots.end { BATCH } else { batch.partition_point(|&at| at < self.slots.end) }
    }

    #[inline(always)]
    fn fill_by_inversion(&mut self, slots_per_unit: f64, batch: &mut [u64; BATCH]) -> usize {
        let mut gaps = [0.0; BATCH];
        self.random.fill(&mut self.draws);
        exponentials(&self.draws, &mut gaps);
        for gap in &mut gaps {
            let slots = *gap * slots_per_unit;
            *gap = if slots < LONGEST_GAP { slots } else { LONGEST_GAP };
        }
        let Range { start: mut next, end } = self.slots;
        for (count, (slot, gap)) in batch.iter_mut().zip(&gaps).enumerate() {
            // SAFETY: the gap lies from 0 to `LONGEST_GAP`, which also took the place of any NaN.
            *slot = next + unsafe { gap.to_int_unchecked::<i64>() } as u64;
            if *slot >= end {
                return count;
            }
            next = *slot + 1;
        }
        self.slots.start = next;
        BATCH
    }
}

/// −ln of uniform numbers in (0, 1). Unlike the library's logarithm this vectorises, and gives the
/// same bits everywhere. It takes two loops, so that few steps wait for another.
#[inline(always)]
fn exponentials(draws: &[Output; BATCH / 2], results: &mut [f64; BATCH]) {
    const TWO_TO_52: f64 = (1u64 << 52) as f64;
    let (one, least) = (1f64.to_bits(), FRAC_1_SQRT_2.to_bits());
    let (draws, mut ratios) = (draws.as_flattened().as_chunks().0, [0.0; BATCH]);
    for index in 0..BATCH {
        let draw = u64::from_le_bytes(draws[index]);
        let uniform = f64::from_bits(one | draw >> 12) - (1.0 - f64::EPSILON / 2.0);
        // uniform = m · 2^exponent, with m from √½ to √2.
        let shifted = uniform.to_bits() + (one - least);
        let exponent = f64::from_bits(TWO_TO_52.to_bits() | shifted >> 52) - (TWO_TO_52 + 1023.0);
        let m = f64::from_bits((shifted & ((1 << 52) - 1)) + least);
        (results[index], ratios[index]) = (exponent * -LN_2, (m - 1.0) / (m + 1.0));
    }
    // ln m = 2 (s + s³/3 + s⁵/5 + …), where s = (m − 1) / (m + 1).
    for (result, &s) in results.iter_mut().zip(&ratios) {
        let powers = [13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0];
        *result -= s * powers.iter().fold(2.0 / 15.0, |sum, power| sum * (s * s) + 2.0 / power);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tabled_gap_is_that_of_every_draw_with_those_first_bits() {
        for probability in [LEAST_TABLED_PROBABILITY, 0.083, 0.5, 0.999, 1.0] {
            let table = GapTable::new(probability);
            let skipped = |draw: u64| table.bounds.iter().filter(|&&bound| draw < bound).count();
            for (first_bits, &tabled) in (0u64..).zip(table.skips.iter()) {
                let ends = [first_bits << LATER_BITS, ((first_bits + 1) << LATER_BITS) - 1];
                let [most, least] = ends.map(skipped);
                let is_settled = least == most && most < table.bounds.len();
                assert_eq!(tabled, if is_settled { least as u8 } else { UNSETTLED });
            }
        }
    }

    /// Also beyond the table's longest, and on both sides of the change of method.
    #[test]
    fn gaps_are_geometric_within_five_sigma() {
        for probability in [0.019, LEAST_TABLED_PROBABILITY, 0.03] {
            let (gaps, mut batch) = (Gaps::new(probability), [0; BATCH]);
            let mut candidates = Candidates::new(&gaps, 5..u64::MAX / 4, Stream::new(&[6; 32]));
            let (mut found, mut next) = (vec![], 5);
            for _ in 0..2000 {
                candidates.fill(&mut batch, Cpu::detect());
                found.extend(batch.map(|slot| slot - std::mem::replace(&mut next, slot + 1)));
            }
            for least in [1, 2, 40, 200, 254, 255, 256, 280] {
                let share = (1.0 - probability).powi(least as i32);
                let expected = found.len() as f64 * share;
                let count = found.iter().filter(|&&gap| gap >= least).count() as f64;
                assert!((count - expected).abs() < 5.0 * f64::sqrt(expected * (1.0 - share)));
            }
        }
    }

    /// The series stops before s^17 / 17, and s² is at most 0.0295, which bounds the relative error.
    #[test]
    fn the_logarithm_is_the_librarys() {
        let mut random = Stream::new(&[8; 32]);
        for shift in (0..64).cycle().take(256) {
            let mut draws: [u64; BATCH] = std::array::from_fn(|_| random.next_u64() >> shift);
            draws[..2].copy_from_slice(&[0, u64::MAX]);
            let (mut blocks, mut results) = ([[0; 16]; BATCH / 2], [0.0; BATCH]);
            blocks.as_flattened_mut().copy_from_slice(draws.map(u64::to_le_bytes).as_flattened());
            exponentials(&blocks, &mut results);
            for (draw, result) in draws.into_iter().zip(results) {
                let expected = -(((draw >> 12) as f64 + 0.5) / 2f64.powi(52)).ln();
                assert!((result / expected - 1.0).abs() < 4e-14, "{draw}");
            }
        }
    }
}
