//! Frames, and the public shuffle that each pass applies within them.

use crate::bits::Bits;
use crate::cpu::{Cpu, prefetch};
use crate::random::{Seed, Stream};
use crate::{Result, require};

/// A frame and its shuffle stay in the processor's cache, and its indices fit 16 bits.
const MAX_FRAME_BITS: usize = 1 << 16;

/// Equal frames of whole words. Zeros pad the last.
#[derive(Clone, Copy)]
pub struct Frames {
    pub size: usize,
    pub count: usize,
}

impl Frames {
    pub fn covering(key_bits: usize) -> Result<Self> {
        require((1..1 << 31).contains(&key_bits), "a key to reconcile has 1 to 2^31 bits")?;
        let size = key_bits.div_ceil(key_bits.div_ceil(MAX_FRAME_BITS)).next_multiple_of(64);
        Ok(Self { size, count: key_bits.div_ceil(size) })
    }

    pub fn bits(self) -> usize {
        self.size * self.count
    }
}

/// For each place in a shuffled frame, the place that its bit came from.
pub fn sources(seed: &Seed, pass: usize, frames: Frames) -> Vec<u16> {
    // Written out, since both ends must get the same order whatever their version of `rand`.
    let mut draws = vec![[0; 16]; frames.size / 4];
    Stream::numbered(seed, pass as u8).fill(&mut draws);
    let mut sources = vec![0; frames.size];
    for (last, &draw) in draws.as_flattened().as_chunks().0.iter().enumerate() {
        let other = ((u64::from(u32::from_le_bytes(draw)) * (last as u64 + 1)) >> 32) as usize;
        sources[last] = sources[other];
        sources[other] = last as u16;
    }
    sources
}

const TILE_WORDS: usize = 8;

/// One cache line of a frame.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Row([u64; TILE_WORDS]);

/// The same row of each of 64 frames.
type Tile = [Row; 64];

/// All frames take the same shuffle. So once 64 of them are transposed, each word holds one bit of
/// every frame, and whole words move.
pub fn apply(sources: &[u16], key: &Bits, cpu: Cpu) -> Bits {
    let mut shuffled = vec![0; key.words().len()];
    let places: Vec<u16> = sources.iter().map(|&from| place_in_tiles(from)).collect();
    let groups = key.words().chunks(sources.len()).zip(shuffled.chunks_mut(sources.len()));
    cpu.share(groups, |(group, shuffled)| {
        cpu.run_widest(
            #[inline(always)]
            || apply_to_group(&places, group, shuffled),
        )
    });
    Bits::from_words(shuffled, key.len())
}

/// The word that holds this bit of every frame, among all of a group's transposed tiles.
fn place_in_tiles(index: u16) -> u16 {
    let (words, word, bit) = (TILE_WORDS as u16, index / 64, index % 64);
    (word / words * 64 + bit) * words + word % words
}

/// Of up to 64 frames.
#[inline(always)]
fn apply_to_group(places: &[u16], group: &[u64], shuffled: &mut [u64]) {
    let frame_words = places.len() / 64;
    let columns = |tile: usize| TILE_WORDS * tile..frame_words.min(TILE_WORDS * (tile + 1));
    let mut tiles: Vec<Tile> = Vec::with_capacity(frame_words.div_ceil(TILE_WORDS));
    let mut tile: Tile = [Row::default(); 64];
    for number in 0..frame_words.div_ceil(TILE_WORDS) {
        for (row, frame) in tile.iter_mut().zip(group.chunks_exact(frame_words)) {
            prefetch(frame, TILE_WORDS * (number + 2));
            copy(&frame[columns(number)], &mut row.0);
        }
        transpose(&mut tile);
        tiles.extend_from_slice(std::slice::from_ref(&tile)); // `push` would copy it twice
    }
    let rows = tiles.as_flattened();
    for (number, places) in places.chunks(64 * TILE_WORDS).enumerate() {
        for (column, places) in places.as_chunks::<64>().0.iter().enumerate() {
            for (row, place) in tile.iter_mut().zip(places.iter().map(|&at| usize::from(at))) {
                row.0[column] = rows[place / TILE_WORDS].0[place % TILE_WORDS];
            }
        }
        transpose(&mut tile);
        for (row, frame) in tile.iter().zip(shuffled.chunks_exact_mut(frame_words)) {
            prefetch(frame, TILE_WORDS * (number + 2));
            copy(&row.0, &mut frame[columns(number)]);
        }
    }
}

/// As much as both have. A whole row needs no loop.
#[inline(always)]
fn copy(from: &[u64], to: &mut [u64]) {
    match (from.first_chunk::<TILE_WORDS>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) => *to = *from,
        _ => to.iter_mut().zip(from).for_each(|(to, from)| *to = *from),
    }
}

/// Transposes each column of words as a square of bits, by swapping ever smaller corners.
#[inline(always)]
fn transpose(tile: &mut Tile) {
    swap_corners::<32>(tile);
    swap_corners::<16>(tile);
    swap_corners::<8>(tile);
    swap_corners::<4>(tile);
    swap_corners::<2>(tile);
    swap_corners::<1>(tile);
}

#[inline(always)]
fn swap_corners<const SIDE: usize>(tile: &mut Tile) {
    let low_halves = u64::MAX / ((1 << SIDE) + 1);
    for square in tile.chunks_exact_mut(2 * SIDE) {
        let (upper, lower) = square.split_at_mut(SIDE);
        for (upper, lower) in upper.iter_mut().zip(lower) {
            std::hint::black_box(()); // or the compiler vectorises across rows, by gathering
            for (upper, lower) in upper.0.iter_mut().zip(&mut lower.0) {
                let difference = (*upper >> SIDE ^ *lower) & low_halves;
                *upper ^= difference << SIDE;
                *lower ^= difference;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::Rng;

    #[test]
    fn every_path_moves_each_bit_to_its_place() {
        let mut random = Stream::new(&[12; 32]);
        for (size, count) in [(64, 1), (576, 65), (1024, 130), (MAX_FRAME_BITS, 3)] {
            let sources = sources(&random.random(), 1, Frames { size, count });
            let mut sorted = sources.clone();
            sorted.sort_unstable();
            assert!(sorted != sources && sorted.into_iter().map(usize::from).eq(0..size));

            let key: Bits = (0..size * count).map(|_| random.random::<bool>()).collect();
            let origin = |place: usize| place / size * size + usize::from(sources[place % size]);
            let expected: Bits = (0..key.len()).map(|place| key.get(origin(place))).collect();
            assert!(Cpu::all_supported().all(|cpu| apply(&sources, &key, cpu) == expected));
        }
    }
}
