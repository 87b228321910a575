//! Samples a station's announcements, by the same thinning as a receiver's clicks.

use rand::RngCore;

use super::candidates::{Candidates, Gaps};
use super::table::{Table, total};
use super::{Clicks, Outcomes};
use crate::cpu::Cpu;
use crate::emitter::Emitter;
use crate::positions::Encoder;
use crate::random::{BATCH, Seed, Stream};
use crate::{Result, require};

/// `tables` is indexed by the first end's choice, and within that by the second's. Each entry
/// divides a turn of phase difference evenly among its tables, so one table means any phase.
pub fn sample(
    ends: [&Emitter; 2],
    pulses: u64,
    tables: &[Vec<Outcomes>],
    seed: &Seed,
) -> Result<Clicks> {
    let [first, second] = ends.map(Emitter::probabilities);
    let fit = tables.len() == first.len() * second.len() && tables.iter().all(|t| !t.is_empty());
    require(fit, "each pair of choices needs a table")?;
    require(pulses < 1 << 62, "a train has fewer than 2^62 pulses")?;
    let highest = tables.iter().flatten().map(total).fold(0.0, f64::max);
    let shares = first.iter().flat_map(|a| second.iter().map(move |b| a * b));
    let mean =
        |by_phase: &[Outcomes]| by_phase.iter().map(total).sum::<f64>() / by_phase.len() as f64;
    let gain: f64 = tables.iter().zip(shares).map(|(by_phase, share)| share * mean(by_phase)).sum();
    let thinning: Vec<_> =
        tables.iter().map(|by_phase| Table::all(by_phase, |_| highest)).collect::<Result<_>>()?;

    let gaps = Gaps::new(highest.min(1.0));
    let mut candidates = Candidates::new(&gaps, 0..pulses, Stream::numbered(seed, 0));
    let mut random = Stream::numbered(seed, 1);
    let (mut announced, mut codes) = (Encoder::for_mean_gap(1.0 / gain), Vec::new());
    let (mut batch, mut near, mut far) = ([0; BATCH], [[0; 16]; BATCH], [[0; 16]; BATCH]);
    loop {
        let count = candidates.fill(&mut batch, Cpu::PORTABLE);
        let slots = &batch[..count];
        let pairs = ends[0].look_up(slots, &mut near).zip(ends[1].look_up(slots, &mut far));
        for (&slot, (a, b)) in slots.iter().zip(pairs) {
            let by_phase = &thinning[usize::from(a.choice) * second.len() + usize::from(b.choice)];
            let sector = (usize::from(a.phase.wrapping_sub(b.phase)) * by_phase.len()) >> 16;
            if let Some(code) = by_phase[sector].outcome(random.next_u64() >> 1) {
                announced.push(slot);
                codes.push(code);
            }
        }
        if count < BATCH {
            return Ok(Clicks { slots: announced.finish(), codes });
        }
    }
}
