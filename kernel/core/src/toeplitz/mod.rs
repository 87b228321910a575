//! Toeplitz hashing: `y[i] = ⊕_j seed[i − j + n − 1] · x[j]` for an input of `n` bits.
//!
//! The outputs are coefficients `n − 1` onward of the product of seed and input over GF(2). Cut into
//! 32-bit digits, with the input's reversed, that middle product is a Hankel matrix times a vector.
//! Two digits multiply to 63 bits, so it can be worked out in GF(2^64).

mod basis;
mod field;
mod hankel;

use crate::bits::Bits;
use crate::cpu::Cpu;
use crate::{Result, require};
use field::{LANES, Lanes};

/// The elements taken at a time, where no transform is needed.
const DIRECT_SIZE: usize = 256;

pub fn hash(input: &Bits, seed: &Bits, output_bits: usize, cpu: Cpu) -> Result<Bits> {
    require(!input.is_empty() && output_bits > 0, "input and output need at least one bit")?;
    require(seed.len() + 1 == input.len() + output_bits, "the seed needs input + output - 1 bits")?;

    // Row r sums the digit products that begin in digit `last_digit + r - 1` of the whole product.
    let (last_digit, offset) = ((input.len() - 1) / 32, (input.len() - 1) % 32);
    let (rows, columns) = (2 * output_bits.div_ceil(64) + 2, last_digit + 1);
    let has_few_rows = rows <= LANES; // as for a verification tag
    let size = if has_few_rows { DIRECT_SIZE } else { cheapest_transform(rows, columns) };
    let width = size + 1 - rows;

    let mut sums = vec![0; rows];
    let mut matrix = vec![Lanes::default(); size / LANES];
    let mut vector = matrix.clone();
    for start in (0..columns).step_by(width) {
        fill(&mut matrix, |index| digit(seed, (start + index).wrapping_sub(1)));
        fill(&mut vector, |index| {
            if index < width { digit(input, last_digit.wrapping_sub(start + index)) } else { 0 }
        });
        if has_few_rows {
            hankel::multiply_first_rows(&mut matrix, &vector, cpu);
        } else {
            hankel::multiply(&mut matrix, &mut vector, cpu);
        }
        for (sums, parts) in sums.chunks_mut(LANES).zip(&matrix) {
            sums.iter_mut().zip(parts.0).for_each(|(sum, part)| *sum ^= part);
        }
    }

    let product = |row: usize| u128::from((sums[row] >> 32 ^ sums[row + 1]) as u32);
    let word = |row| (product(row) | product(row + 1) << 32 | product(row + 2) << 64) >> offset;
    let words = (0..output_bits.div_ceil(64)).map(|index| word(2 * index) as u64);
    Ok(Bits::from_words(words.collect(), output_bits))
}

/// A shorter transform takes fewer columns at a time.
fn cheapest_transform(rows: usize, columns: usize) -> usize {
    let cost =
        |&size: &usize| columns.div_ceil(size + 1 - rows) * size * (size.ilog2() as usize + 6);
    let least = rows.next_power_of_two().max(LANES);
    (0..4).map(|doublings| least << doublings).min_by_key(cost).unwrap_or(least)
}

#[inline]
fn fill(vectors: &mut [Lanes], element: impl Fn(usize) -> u64) {
    for (index, lanes) in vectors.iter_mut().enumerate() {
        lanes.0 = std::array::from_fn(|lane| element(LANES * index + lane));
    }
}

/// Zero outside the string.
#[inline]
fn digit(bits: &Bits, index: usize) -> u64 {
    bits.words().get(index / 2).map_or(0, |word| word >> (index % 2 * 32) & 0xffff_ffff)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Stream;
    use rand::Rng;

    #[test]
    fn every_path_gives_the_plain_matrix_product() {
        let mut random = Stream::new(&[4; 32]);
        let edges =
            [(1, 1), (64, 64), (65, 1), (128, 129), (10_000, 50), (9_000, 7_001), (70_000, 300)];
        let others: Vec<_> =
            (0..40).map(|_| (random.random_range(1..5000), random.random_range(1..3500))).collect();
        for (n, length) in edges.into_iter().chain(others) {
            let input: Bits = (0..n).map(|_| random.random::<bool>()).collect();
            let seed: Bits = (0..n + length - 1).map(|_| random.random::<bool>()).collect();
            let row = |i: usize| {
                (0..n).fold(false, |sum, j| sum ^ (seed.get(i + n - 1 - j) & input.get(j)))
            };
            let plain: Bits = (0..length).map(row).collect();
            for cpu in Cpu::all_supported() {
                assert!(hash(&input, &seed, length, cpu).unwrap() == plain, "{n} to {length} bits");
            }
        }
    }
}
