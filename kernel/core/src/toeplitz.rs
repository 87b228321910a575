//! Toeplitz hashing: `y[i] = ⊕_j seed[i − j + n − 1] · x[j]` for an input of `n` bits.
//!
//! The outputs are coefficients `n − 1` onward of the product of seed and input over GF(2). With
//! the input's words reversed, that middle product is a Hankel matrix of words times a vector,
//! which splits into three half-size products in the manner of Karatsuba.

use crate::bits::Bits;
use crate::clmul::Multiplier;
use crate::{Result, require};

/// Below this many words the plain product beats another split.
const PLAIN_WORDS: usize = 24;

pub fn hash(input: &Bits, seed: &Bits, output_bits: usize, multiplier: Multiplier) -> Result<Bits> {
    require(!input.is_empty() && output_bits > 0, "input and output need at least one bit")?;
    require(seed.len() + 1 == input.len() + output_bits, "the seed needs input + output - 1 bits")?;

    // Row r sums the word products that begin in word `first_word + r - 1` of the whole product.
    let (first_word, offset) = ((input.len() - 1) / 64, (input.len() - 1) % 64);
    let rows = (offset + output_bits).div_ceil(64) + 1;
    let side = splittable(rows);
    let columns = (first_word + 1).next_multiple_of(side);

    let mut vector: Vec<u64> = input.words().iter().rev().copied().collect();
    vector.resize(columns, 0);
    let mut matrix = [&[0], seed.words()].concat();
    matrix.resize(columns + side, 0);

    let mut sums = vec![0; side];
    let (mut spare_words, mut spare_sums) = (vec![0; 2 * side], vec![0; side]);
    for start in (0..columns).step_by(side) {
        let (matrix, vector) = (&matrix[start..][..2 * side], &vector[start..][..side]);
        accumulate(matrix, vector, &mut sums, (&mut spare_words, &mut spare_sums), multiplier);
    }

    let mut product: Vec<u64> =
        sums[..rows].windows(2).map(|pair| (pair[0] >> 64 ^ pair[1]) as u64).collect();
    product.push(0);
    let words = product
        .windows(2)
        .map(|pair| ((u128::from(pair[1]) << 64 | u128::from(pair[0])) >> offset) as u64);
    Ok(Bits::from_words(words.collect(), output_bits))
}

/// The least size from `words` up that halves evenly down to an even plain product.
fn splittable(words: usize) -> usize {
    words.next_multiple_of(2 * words.div_ceil(PLAIN_WORDS).next_power_of_two())
}

/// `sums[i] ^= Σ_j matrix[i + j] · vector[j]`. The matrix has twice the vector's words.
fn accumulate(
    matrix: &[u64],
    vector: &[u64],
    sums: &mut [u128],
    spare: (&mut [u64], &mut [u128]),
    multiplier: Multiplier,
) {
    let side = vector.len();
    if side <= PLAIN_WORDS {
        return multiplier.hankel(matrix, vector, sums);
    }
    let half = side / 2;
    let (mixed, words) = spare.0.split_at_mut(side);
    let (shared, wide) = spare.1.split_at_mut(half);
    let middle = &matrix[half..][..side];

    xor(&mut mixed[..half], &vector[..half], &vector[half..]);
    shared.fill(0);
    accumulate(middle, &mixed[..half], shared, (words, wide), multiplier);

    for ((corner, part), sums) in
        matrix.chunks(side).zip(vector.chunks(half)).zip(sums.chunks_mut(half))
    {
        xor(mixed, corner, middle);
        accumulate(mixed, part, sums, (words, wide), multiplier);
        sums.iter_mut().zip(&*shared).for_each(|(sum, common)| *sum ^= common);
    }
}

fn xor(out: &mut [u64], a: &[u64], b: &[u64]) {
    for (out, (a, b)) in out.iter_mut().zip(a.iter().zip(b)) {
        *out = a ^ b;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Stream;
    use rand::Rng;

    #[test]
    fn both_paths_give_the_plain_matrix_product() {
        let mut random = Stream::new(&[4; 32]);
        let edges = [(1, 1), (64, 64), (65, 1), (128, 129), (10_000, 50), (9_000, 7_001)];
        let others: Vec<_> =
            (0..40).map(|_| (random.random_range(1..5000), random.random_range(1..3500))).collect();
        for (n, length) in edges.into_iter().chain(others) {
            let input: Bits = (0..n).map(|_| random.random::<bool>()).collect();
            let seed: Bits = (0..n + length - 1).map(|_| random.random::<bool>()).collect();
            let row = |i: usize| {
                (0..n).fold(false, |sum, j| sum ^ (seed.get(i + n - 1 - j) & input.get(j)))
            };
            let plain: Bits = (0..length).map(row).collect();
            for multiplier in [Multiplier::PORTABLE, Multiplier::detect()] {
                assert!(
                    hash(&input, &seed, length, multiplier).unwrap() == plain,
                    "{n} to {length} bits"
                );
            }
        }
    }
}
