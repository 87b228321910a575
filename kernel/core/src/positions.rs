//! Strictly rising positions, written as counts of the positions skipped.
//!
//! The first byte gives the width of every count. A count of all ones skips that many and names no
//! position. The width suits the mean gap, so reading takes no branch that is hard to predict. The
//! code cannot express a repeat, so a peer cannot ask about one slot twice.

use crate::cpu::Cpu;
use crate::random::BATCH;
use crate::{Error, Result};

const MOST_BYTES: usize = 7;
const ROOM_AHEAD: usize = 4096;

fn all_ones(width: usize) -> u64 {
    (1 << (8 * width)) - 1
}

#[inline(always)]
fn little_endian(count: &[u8]) -> u64 {
    count.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

pub struct Encoder {
    /// Has room for a whole word after the bytes in use.
    bytes: Vec<u8>,
    used: usize,
    width: usize,
    next: u64,
}

/// The counts for a batch, if each fits the width. Unlike the general case this vectorises.
#[inline(always)]
fn write_small_counts<const WIDTH: usize>(next: u64, positions: &[u64], bytes: &mut [u8]) -> bool {
    let (counts, mut overflow) = (bytes.as_chunks_mut::<WIDTH>().0, 0);
    let mut write = |count: &mut [u8; WIDTH], step: u64| {
        overflow |= step;
        count.copy_from_slice(&(step - 1).to_le_bytes()[..WIDTH]);
    };
    write(&mut counts[0], positions[0] + 1 - next);
    for ((count, later), earlier) in counts[1..].iter_mut().zip(&positions[1..]).zip(positions) {
        write(count, later - earlier);
    }
    overflow <= all_ones(WIDTH)
}

impl Encoder {
    pub fn for_mean_gap(gap: f64) -> Self {
        let suits = |&width: &usize| gap < 0.4 * all_ones(width) as f64;
        let width = (1..MOST_BYTES).find(suits).unwrap_or(MOST_BYTES);
        Self { bytes: vec![width as u8], used: 1, width, next: 0 }
    }

    #[inline(always)]
    pub fn push(&mut self, position: u64) {
        self.extend(&[position]);
    }

    #[inline(always)]
    pub fn extend(&mut self, positions: &[u64]) {
        let Some(&last) = positions.last() else { return };
        let (width, longest) = (self.width, all_ones(self.width));
        let most_counts = positions.len() + ((last - self.next) >> (8 * width - 1)) as usize;
        if self.bytes.len() < self.used + width * most_counts + 8 {
            self.bytes.resize(self.used + width * most_counts + ROOM_AHEAD, 0);
        }
        let (bytes, mut used, mut next) = (&mut self.bytes[..], self.used, self.next);
        let is_written = match width {
            1 => write_small_counts::<1>(next, positions, &mut bytes[used..]),
            2 => write_small_counts::<2>(next, positions, &mut bytes[used..]),
            _ => false,
        };
        if is_written {
            (self.used, self.next) = (used + width * positions.len(), last + 1);
            return;
        }
        let mut write = |count: u64| {
            bytes[used..used + 8].copy_from_slice(&count.to_le_bytes());
            used += width;
        };
        for &position in positions {
            let mut skipped = position - next;
            while skipped >= longest {
                write(longest);
                skipped -= longest;
            }
            write(skipped);
            next = position + 1;
        }
        (self.used, self.next) = (used, next);
    }

    /// Goes on with the positions of another of the same width, which counted from `start`.
    pub fn append(&mut self, later: &Self, start: u64) {
        let (mut counts, mut first) = (later.bytes[1..later.used].chunks(self.width), start);
        while let Some(count) = counts.next().map(little_endian) {
            first += count;
            if count != all_ones(self.width) {
                self.push(first);
                self.bytes.truncate(self.used);
                self.bytes.extend(&later.bytes[later.used - self.width * counts.len()..later.used]);
                (self.used, self.next) = (self.bytes.len(), later.next);
                return;
            }
        }
    }

    /// With room for about this many positions, so that its bytes need not move as they grow.
    pub fn expecting(mut self, positions: usize) -> Self {
        self.bytes.reserve(self.width * positions + 2 * ROOM_AHEAD);
        self
    }

    /// For positions from `start` on, which `append` can then add to earlier ones.
    pub fn starting_at(self, start: u64) -> Self {
        Self { next: start, ..self }
    }

    /// No positions take no bytes.
    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.truncate(if self.used > 1 { self.used } else { 0 });
        self.bytes
    }
}

pub fn encode(positions: &[u64]) -> Vec<u8> {
    let span = positions.last().map_or(0.0, |&last| last as f64);
    let mut encoder = Encoder::for_mean_gap(span / positions.len() as f64);
    positions.chunks(BATCH).for_each(|batch| encoder.extend(batch));
    encoder.finish()
}

pub fn decode(bytes: &[u8], limit: u64) -> Result<Vec<u64>> {
    let mut decoder = Decoder::new(bytes, limit, Cpu::PORTABLE)?;
    let (mut batch, mut all) = ([0; BATCH], Vec::new());
    while let positions @ [_, ..] = decoder.read(&mut batch)? {
        all.extend_from_slice(positions);
    }
    Ok(all)
}

/// From `next` on, each position comes after so many skipped ones. Returns the next after all.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables, unused_mut))]
pub(crate) fn skip_through(skips: &[u8], mut next: u64, positions: &mut [u64], cpu: Cpu) -> u64 {
    let (positions, mut done) = (&mut positions[..skips.len()], 0);
    #[cfg(target_arch = "x86_64")]
    if cpu.has_vectors() {
        // SAFETY: the processor has AVX2.
        next = unsafe { skip_in_eights(skips.as_chunks().0, next, positions.as_chunks_mut().0) };
        done = skips.len() / 8 * 8;
    }
    for (position, &skipped) in positions[done..].iter_mut().zip(&skips[done..]) {
        *position = next + u64::from(skipped);
        next = *position + 1;
    }
    next
}

/// A lane keeps the skips up to its place, and one instruction sums the bytes of each lane.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn skip_in_eights(skips: &[[u8; 8]], next: u64, positions: &mut [[u64; 8]]) -> u64 {
    use std::arch::x86_64::*;

    let lanes = |[a, b, c, d]: [i64; 4]| _mm256_setr_epi64x(a, b, c, d);
    let offsets = |eight, places: [i64; 4]| {
        let kept = lanes(places.map(|place| (u64::MAX >> (56 - 8 * place)) as i64));
        let skipped = _mm256_sad_epu8(_mm256_and_si256(eight, kept), lanes([0; 4]));
        _mm256_add_epi64(skipped, lanes(places))
    };
    let mut next = lanes([next as i64; 4]);
    for (positions, &eight) in positions.iter_mut().zip(skips) {
        let eight = lanes([i64::from_le_bytes(eight); 4]);
        let low = _mm256_add_epi64(next, offsets(eight, [0, 1, 2, 3]));
        let high = _mm256_add_epi64(next, offsets(eight, [4, 5, 6, 7]));
        // SAFETY: both types are 64 bytes of plain data.
        *positions = unsafe { std::mem::transmute::<[__m256i; 2], [u64; 8]>([low, high]) };
        next = _mm256_add_epi64(next, _mm256_add_epi64(offsets(eight, [7; 4]), lanes([1; 4])));
    }
    _mm256_extract_epi64::<0>(next) as u64
}

pub struct Decoder<'a> {
    counts: &'a [u8],
    width: usize,
    next: u64,
    limit: u64,
    cpu: Cpu,
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8], limit: u64, cpu: Cpu) -> Result<Self> {
        let (width, counts) = bytes.split_first().map_or((1, bytes), |(&w, rest)| (w.into(), rest));
        let is_whole = (1..=MOST_BYTES).contains(&width) && counts.len().is_multiple_of(width);
        is_whole.then_some(Self { counts, width, next: 0, limit, cpu }).ok_or(Error::Positions)
    }

    /// Fills the batch, or gives all the positions left. Each is below the limit.
    #[inline(always)]
    pub fn read<'b>(&mut self, batch: &'b mut [u64; BATCH]) -> Result<&'b [u64]> {
        let found = match self.width {
            1 => self.read_counts(batch, 1),
            2 => self.read_counts(batch, 2),
            3 => self.read_counts(batch, 3),
            width => self.read_counts(batch, width),
        };
        let is_in_range = self.next <= self.limit && self.next < u64::MAX;
        is_in_range.then_some(&batch[..found]).ok_or(Error::Positions)
    }

    #[inline(always)]
    fn read_counts(&mut self, batch: &mut [u64; BATCH], width: usize) -> usize {
        let (mut found, mut next) = (0, self.next);
        while found < BATCH && !self.counts.is_empty() {
            let counts;
            (counts, self.counts) =
                self.counts.split_at(self.counts.len().min(width * (BATCH - found)));
            // Nearly always, each count names a position.
            if width == 1 && counts.iter().fold(0, |most, &count| count.max(most)) < u8::MAX {
                next = skip_through(counts, next, &mut batch[found..], self.cpu);
                found += counts.len();
                continue;
            }
            for skipped in counts.chunks_exact(width).map(little_endian) {
                let is_position = skipped != all_ones(width);
                // A few bytes are too few to overflow the sum within a batch.
                let step = skipped + u64::from(is_position);
                next = if width <= 3 { next + step } else { next.saturating_add(step) };
                batch[found % BATCH] = next - 1;
                found += usize::from(is_position);
            }
        }
        self.next = next;
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Stream;
    use rand::Rng;

    #[test]
    fn round_trip_at_every_width_up_to_the_limit() {
        let mut random = Stream::new(&[9; 32]);
        for bits in 0..52 {
            let mut next = 0;
            let mut rising = || {
                next += 1 + random.random_range(0..1u64 << bits);
                next - 1
            };
            let positions: Vec<u64> = (0..1500).map(|_| rising()).collect();
            assert_eq!(decode(&encode(&positions), next).unwrap(), positions);
            assert_eq!(decode(&encode(&positions), next - 1), Err(Error::Positions));
        }
    }

    #[test]
    fn every_path_reads_counts_of_one_byte() {
        let mut random = Stream::new(&[8; 32]);
        for count in [1, 7, 8, 9, 100, BATCH] {
            let counts = (0..count).map(|_| random.random_range(0..u8::MAX));
            let (bytes, mut batch) =
                ([1].into_iter().chain(counts).collect::<Vec<_>>(), [0; BATCH]);
            let position =
                |last: usize| bytes[1..=last].iter().map(|&c| u64::from(c) + 1).sum::<u64>() - 1;
            let expected: Vec<u64> = (1..=count).map(position).collect();
            for cpu in Cpu::all_supported() {
                let mut decoder = Decoder::new(&bytes, u64::MAX, cpu).unwrap();
                assert_eq!(decoder.read(&mut batch).unwrap(), expected);
            }
        }
    }

    #[test]
    fn gaps_at_the_widths_edge_survive() {
        let positions = [254, 510, 767, 768, 2000];
        let mut encoder = Encoder::for_mean_gap(1.0);
        encoder.extend(&positions);
        assert_eq!(decode(&encoder.finish(), 2001).unwrap(), positions);
    }

    #[test]
    fn parts_join_to_the_whole() {
        let mut random = Stream::new(&[7; 32]);
        for gap in [1.0, 200.0, 1e5] {
            let mut positions: Vec<u64> = (0..20).map(|_| random.random_range(0..9000)).collect();
            positions.sort_unstable();
            positions.dedup();
            let mut whole = Encoder::for_mean_gap(gap);
            for start in (0..9000).step_by(600) {
                let mut part = Encoder::for_mean_gap(gap).starting_at(start);
                let own = positions.iter().filter(|&at| (start..start + 600).contains(at));
                own.for_each(|&position| part.push(position));
                whole.append(&part, start);
            }
            assert_eq!(decode(&whole.finish(), 9000).unwrap(), positions);
        }
    }

    #[test]
    fn wrong_widths_and_endless_counts_are_refused() {
        for bytes in [vec![0], vec![8; 9], vec![2, 0], [vec![7], vec![0xfe; 7 * 300]].concat()] {
            assert_eq!(decode(&bytes, u64::MAX), Err(Error::Positions));
        }
    }
}
