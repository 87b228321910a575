//! A Hankel matrix times a vector over GF(2^64), in O(n log n) multiplications.
//!
//! Cantor's additive transform (1989) multiplies polynomials by reducing them down a tree of
//! moduli `s_i(y) + c`, where `s_1 = y² + y` and `s_(i+1) = s_1(s_i)`. Here `y = x^8`, so that each
//! step works on whole vectors, and the leaves are products modulo `x^8 + c`. In the basis of
//! basis.rs, each reduction is one pass.
//!
//! A Hankel product is the transpose of such a multiplication, and so needs a transform only as long
//! as its matrix has entries. Every step has the form `a += c·b`, which is its own inverse, and
//! whose transpose is `b += c·a`.

use std::sync::LazyLock;

use super::basis::{self, Change};
use super::field::{self, LANES, Lanes};
use crate::cpu::Cpu;

/// A node with fewer vectors is not worth a second thread.
const LEAST_SHARED: usize = if cfg!(test) { 8 } else { 1 << 14 };

/// The leaves of a twig.
const TWIG: usize = 32;

/// Sets `matrix[i]` to `Σ_j matrix[i + j] · vector[j]`, counting in elements, wherever no nonzero
/// `vector[j]` reaches past the end. The two have one length, a power of two. `vector` is used up.
pub fn multiply(matrix: &mut [Lanes], vector: &mut [Lanes], cpu: Cpu) {
    let cpu = if matrix.len() < LEAST_SHARED { cpu.alone() } else { cpu };
    let changes = [(&mut *vector, Change::Forward), (&mut *matrix, Change::InverseTransposed)];
    cpu.share(changes.into_iter(), |(node, change)| basis::change(node, change, cpu));
    multiply_node(matrix, vector, 0, cpu);
    basis::change(matrix, Change::Transposed, cpu);
}

/// The same for `matrix[0]` alone, which is quicker to sum column by column.
pub fn multiply_first_rows(matrix: &mut [Lanes], vector: &[Lanes], cpu: Cpu) {
    Step::FirstRows(matrix, vector).take(cpu);
}

/// Once a node is split, its two halves are independent.
fn multiply_node(matrix: &mut [Lanes], vector: &mut [Lanes], first_leaf: usize, cpu: Cpu) {
    let Some(each) = cpu.halved().filter(|_| matrix.len() >= LEAST_SHARED) else {
        return Step::Walk(matrix, vector, first_leaf).take(cpu);
    };
    let half = matrix.len() / 2;
    let constant = point(first_leaf / half);
    let splits = [Step::Split(vector, constant), Step::SplitTransposed(matrix, constant)];
    cpu.share(splits.into_iter(), |step| step.take(cpu));
    let halves = matrix.chunks_mut(half).zip(vector.chunks_mut(half)).enumerate();
    cpu.share(halves, |(number, (matrix, vector))| {
        multiply_node(matrix, vector, first_leaf + number * half, each)
    });
    Step::MergeTransposed(matrix, constant).take(cpu);
}

/// What one thread does at a time.
enum Step<'a> {
    Split(&'a mut [Lanes], u64),
    SplitTransposed(&'a mut [Lanes], u64),
    MergeTransposed(&'a mut [Lanes], u64),
    Walk(&'a mut [Lanes], &'a mut [Lanes], usize),
    FirstRows(&'a mut [Lanes], &'a [Lanes]),
}

impl Step<'_> {
    fn take(self, cpu: Cpu) {
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx512f,vpclmulqdq")]
            fn in_eights(step: Step) {
                step.take_with(|lanes, factor| field::x86::scale_in_eights(lanes, factor));
            }
            #[target_feature(enable = "avx2,vpclmulqdq")]
            fn in_fours(step: Step) {
                step.take_with(|lanes, factor| field::x86::scale_in_fours(lanes, factor));
            }
            #[target_feature(enable = "avx2,pclmulqdq")]
            fn in_pairs(step: Step) {
                step.take_with(|lanes, factor| field::x86::scale_in_pairs(lanes, factor));
            }
            if cpu.has_wide_vectors() {
                // SAFETY: the processor has these features.
                return unsafe { in_eights(self) };
            } else if cpu.has_vector_products() {
                // SAFETY: likewise.
                return unsafe { in_fours(self) };
            } else if cpu.has_vectors() {
                // SAFETY: likewise.
                return unsafe { in_pairs(self) };
            }
        }
        cpu.run(|| self.take_with(field::scale_portably));
    }

    #[inline(always)]
    fn take_with(self, scale: impl Fn(Lanes, u64) -> Lanes + Copy) {
        match self {
            Self::Split(node, constant) => split(node, constant, scale),
            Self::SplitTransposed(node, constant) => split_transposed(node, constant, scale),
            Self::MergeTransposed(node, constant) => merge_transposed(node, constant, scale),
            Self::Walk(matrix, vector, first_leaf) => walk(matrix, vector, first_leaf, scale),
            Self::FirstRows(matrix, vector) => first_rows(matrix, vector, scale),
        }
    }
}

/// Depth first, so that all but the top of the tree stays in the cache. A twig is taken a level at
/// a time, so that few steps wait for another.
#[inline(always)]
fn walk(
    matrix: &mut [Lanes],
    vector: &mut [Lanes],
    first_leaf: usize,
    scale: impl Fn(Lanes, u64) -> Lanes + Copy,
) {
    let twig = matrix.len().min(TWIG);
    let depth = matrix.len().ilog2();
    let point = |leaf: usize, level: u32| point((first_leaf + leaf) >> level);
    for (start, end) in (0..matrix.len()).step_by(twig).map(|start| (start, start + twig)) {
        for level in (0..start.trailing_zeros().min(depth)).rev() {
            for leaf in (start..end).step_by(2 << level) {
                let (node, constant) = (leaf..leaf + (2 << level), point(leaf, level));
                split(&mut vector[node.clone()], constant, scale);
                split_transposed(&mut matrix[node], constant, scale);
            }
        }
        // A leaf's entries wrap around its modulus, times the constant.
        let mut entries = [[Lanes::default(); 2]; TWIG];
        for (leaf, entries) in (start..end).zip(&mut entries) {
            *entries = [matrix[leaf], scale(matrix[leaf], point(leaf, 0))];
        }
        for (leaf, entries) in (start..end).zip(&entries) {
            matrix[leaf] = square_product(entries, &vector[leaf], scale);
        }
        for level in 0..end.trailing_zeros() {
            let lowest = end - twig.max(2 << level);
            for leaf in (lowest..end).step_by(2 << level) {
                merge_transposed(&mut matrix[leaf..leaf + (2 << level)], point(leaf, level), scale);
            }
        }
    }
}

#[inline(always)]
fn point(index: usize) -> u64 {
    let bytes = (index as u32).to_le_bytes();
    POINTS.iter().zip(bytes).fold(0, |sum, (table, byte)| sum ^ table[usize::from(byte)])
}

/// From a polynomial to its remainders modulo `s + constant` and `s + constant + 1`.
#[inline(always)]
fn split(node: &mut [Lanes], constant: u64, scale: impl Fn(Lanes, u64) -> Lanes) {
    let (low, high) = node.split_at_mut(node.len() / 2);
    for (low, high) in low.iter_mut().zip(high) {
        *low ^= scale(*high, constant);
        *high ^= *low;
    }
}

/// The transpose of the inverse of `split`.
#[inline(always)]
fn split_transposed(node: &mut [Lanes], constant: u64, scale: impl Fn(Lanes, u64) -> Lanes) {
    let (low, high) = node.split_at_mut(node.len() / 2);
    for (low, high) in low.iter_mut().zip(high) {
        *high ^= scale(*low, constant);
        *low ^= *high;
    }
}

/// The transpose of `split`.
#[inline(always)]
fn merge_transposed(node: &mut [Lanes], constant: u64, scale: impl Fn(Lanes, u64) -> Lanes) {
    let (low, high) = node.split_at_mut(node.len() / 2);
    for (low, high) in low.iter_mut().zip(high) {
        *low ^= *high;
        *high ^= scale(*low, constant);
    }
}

#[inline(always)]
fn first_rows(matrix: &mut [Lanes], vector: &[Lanes], scale: impl Fn(Lanes, u64) -> Lanes + Copy) {
    let (mut sum, last) = (Lanes::default(), [matrix[matrix.len() - 1], Lanes::default()]);
    for (index, part) in vector.iter().enumerate() {
        sum ^= square_product(matrix[index..].first_chunk().unwrap_or(&last), part, scale);
    }
    matrix[0] = sum;
}

/// Of the square Hankel matrix with these entries.
#[inline(always)]
fn square_product(
    entries: &[Lanes; 2],
    vector: &Lanes,
    scale: impl Fn(Lanes, u64) -> Lanes,
) -> Lanes {
    // SAFETY: both types are sixteen words of plain data.
    let entries = unsafe { std::mem::transmute::<&[Lanes; 2], &[u64; 2 * LANES]>(entries) };
    let mut sum = Lanes::default();
    for column in 0..LANES {
        sum ^= scale(Lanes(std::array::from_fn(|row| entries[row + column])), vector.0[column]);
    }
    sum
}

/// For each byte of an index, the sums of Cantor's basis: `β_0 = 1` and `s_1(β_i) = β_(i-1)`.
static POINTS: LazyLock<[[u64; 256]; 4]> = LazyLock::new(|| {
    let mut basis = [1 << 61; 64]; // any element of trace 1 will do for the last
    for i in (1..64).rev() {
        basis[i - 1] = field::multiply(basis[i], basis[i]) ^ basis[i];
    }
    std::array::from_fn(|place| {
        std::array::from_fn(|byte| {
            let ones = (0..8).filter(|bit| byte >> bit & 1 == 1);
            ones.fold(0, |sum, bit| sum ^ basis[8 * place + bit])
        })
    })
});
