//! Turns random draws into outcomes.

use rand::RngCore;

use super::Outcomes;
use crate::bits::{first, ones};
use crate::cpu::Cpu;
use crate::random::{BATCH, Stream, threshold};
use crate::{Result, require};

pub fn total(outcomes: &Outcomes) -> f64 {
    outcomes.iter().map(|(probability, _)| probability).sum()
}

/// Outcomes as consecutive ranges of a 63-bit draw. Past the last, there is no click.
pub struct Table {
    ends: Vec<u64>,
    codes: Vec<u8>,
}

impl Table {
    pub fn all(tables: &[Outcomes], scale: impl Fn(&Outcomes) -> f64) -> Result<Vec<Self>> {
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
        Ok(Self { ends: ends.collect(), codes: outcomes.iter().map(|(_, code)| *code).collect() })
    }

    /// For a table that always clicks.
    pub fn code(&self, draw: u64) -> u8 {
        self.codes[self.place(draw).min(self.codes.len() - 1)]
    }

    /// For a table that seldom clicks.
    #[inline(always)]
    pub fn outcome(&self, draw: u64) -> Option<u8> {
        (draw < *self.ends.last()?).then(|| self.code(draw))
    }

    fn place(&self, draw: u64) -> usize {
        self.ends.iter().filter(|&&end| end <= draw).count()
    }

    fn verdict(&self, draw: u64) -> u16 {
        self.codes.get(self.place(draw)).map_or(0, |&code| CLICK | u16::from(code))
    }
}

/// A verdict is a byte of flags above a code.
const CLICK_FLAG: u8 = 0;
const UNDECIDED_FLAG: u8 = 1;
const CLICK: u16 = 256 << CLICK_FLAG;
const UNDECIDED: u16 = 256 << UNDECIDED_FLAG;
const LATER_BITS: u32 = 63 - 8;

/// The first byte of a draw nearly always settles the outcome, so the rest is drawn only if needed.
pub struct Guide {
    tables: Vec<Table>,
    /// By class, and then by that byte.
    verdicts: Box<[u16; 16 * 256]>,
}

impl Guide {
    pub fn new(tables: Vec<Table>) -> Self {
        let mut verdicts = Box::new([0; 16 * 256]);
        for (table, verdicts) in tables.iter().zip(verdicts.chunks_mut(256)) {
            for (byte, verdict) in (0u64..).zip(verdicts) {
                let (least, most) = (byte << LATER_BITS, ((byte + 1) << LATER_BITS) - 1);
                let is_settled = table.place(least) == table.place(most);
                *verdict = if is_settled { table.verdict(least) } else { UNDECIDED };
            }
        }
        Self { tables, verdicts }
    }

    /// Of a batch's first `count` slots, it keeps those that click, and returns their number.
    #[inline(always)]
    pub fn thin(
        &self,
        (slots, classes, count): (&[u64; BATCH], &[u8; BATCH], usize),
        kept: &mut Kept,
        random: &mut Stream,
        cpu: Cpu,
    ) -> usize {
        let mut draws = [[0; 16]; BATCH / 16];
        random.fill(&mut draws);
        let (bytes, mut verdicts) = (draws.as_flattened(), [0; BATCH]);
        let mut entries = [[0; 2]; BATCH];
        for (index, entry) in entries.iter_mut().enumerate() {
            *entry = (u16::from(classes[index] % 16) << 8 | u16::from(bytes[index])).to_le_bytes();
        }
        look_up(&self.verdicts, &entries, &mut verdicts);
        // From here on, no address depends on a verdict that is still being loaded.
        let mut clicks = 0;
        let stretches = slots.as_chunks().0.iter().zip(verdicts.as_chunks::<64>().0);
        for (start, (slots, verdicts)) in (0..count).step_by(64).zip(stretches) {
            let flags = std::array::from_fn(|index| (verdicts[index] >> 8) as u8);
            let mut codes = std::array::from_fn(|index| verdicts[index] as u8);
            let present = first(count - start);
            let mut clicking = cpu.plane(&flags, CLICK_FLAG) & present;
            for place in ones(cpu.plane(&flags, UNDECIDED_FLAG) & present) {
                let verdict = self.decide(classes[start + place], bytes[start + place], random);
                codes[place] = verdict as u8;
                clicking |= u64::from(verdict / CLICK) << place;
            }
            let room = (&mut kept.slots[clicks..], &mut kept.codes[clicks..]);
            cpu.keep(clicking, (slots, &codes), room);
            clicks += clicking.count_ones() as usize;
        }
        clicks
    }

    #[inline(always)]
    fn decide(&self, class: u8, byte: u8, random: &mut Stream) -> u16 {
        let draw = u64::from(byte) << LATER_BITS | random.next_u64() >> (64 - LATER_BITS);
        self.tables[usize::from(class)].verdict(draw)
    }
}

/// Inlined, this would be vectorised, which is slower for loads from scattered places.
#[inline(never)]
pub fn look_up<T: Copy, const SIZE: usize>(
    table: &[T; SIZE],
    entries: &[[u8; 2]; BATCH],
    found: &mut [T; BATCH],
) {
    for (found, &entry) in found.iter_mut().zip(entries) {
        *found = table[usize::from(u16::from_le_bytes(entry)) % SIZE];
    }
}

/// Room for a batch's clicks.
pub struct Kept {
    pub slots: [u64; BATCH],
    pub codes: [u8; BATCH],
}
