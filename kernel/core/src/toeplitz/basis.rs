//! From powers of `y` to products of Cantor's `s_i` (Lin, Chung and Han 2014).
//!
//! If `k` is a power of two then `s_k = y^(2^k) + y`, and `s_(k+i) = s_i(s_k)`. So a polynomial is
//! written in powers of `s_k`, and the same is then done across those powers and within each of
//! their coefficients (Lin, Al-Naffouri, Han and Chung 2016). It only ever adds.

use super::field::Lanes;
use crate::cpu::Cpu;

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Forward,
    /// The same steps, each transposed.
    InverseTransposed,
    /// Those, in the opposite order.
    Transposed,
}

/// Short stretches are changed in one go, or calls would cost more than additions.
const SMALL: usize = 16;

/// Its length is a power of two.
pub fn change(node: &mut [Lanes], change: Change, cpu: Cpu) {
    change_units(node, 1, change, cpu);
}

/// Each coefficient is `unit` vectors long.
fn change_units(node: &mut [Lanes], unit: usize, change: Change, cpu: Cpu) {
    let Some(highest) = (node.len() / unit / 2).checked_ilog2().filter(|&i| i > 0) else { return };
    let k = 1 << highest.ilog2();
    let inner = unit << k;
    if change != Change::Transposed {
        expand(node, inner, k, change, cpu);
    }
    change_units(node, inner, change, cpu);
    if inner == SMALL && unit == 1 {
        change_small(node.as_chunks_mut().0, change, cpu);
    } else {
        node.chunks_mut(inner).for_each(|part| change_units(part, unit, change, cpu));
    }
    if change == Change::Transposed {
        expand(node, inner, k, change, cpu);
    }
}

/// In powers of `s_k`, until the parts have `inner` vectors.
fn expand(node: &mut [Lanes], inner: usize, k: u32, change: Change, cpu: Cpu) {
    let whole = node.len();
    cpu.run_widest(
        #[inline(always)]
        || {
            // Depth first, so that all but the largest parts stay in the cache.
            for start in (0..whole).step_by(2 * inner) {
                if change == Change::Transposed {
                    let (end, mut size) = (start + 2 * inner, 2 * inner);
                    while size <= whole && end.is_multiple_of(size) {
                        divide(&mut node[end - size..end], k, change);
                        size *= 2;
                    }
                } else {
                    let mut size = 1 << (start | whole).trailing_zeros();
                    while size > inner {
                        divide(&mut node[start..start + size], k, change);
                        size /= 2;
                    }
                }
            }
        },
    );
}

/// What `change_units` would do to each.
fn change_small(parts: &mut [[Lanes; SMALL]], change: Change, cpu: Cpu) {
    #[inline(always)]
    fn divide_all<const SIZE: usize>(part: &mut [Lanes; SMALL], k: u32, change: Change) {
        for node in part.as_chunks_mut::<SIZE>().0 {
            divide(node, k, change);
        }
    }
    cpu.run_widest(
        #[inline(always)]
        || {
            for part in parts {
                if change != Change::Transposed {
                    divide_all::<16>(part, 2, change);
                    divide_all::<8>(part, 2, change);
                }
                divide_all::<16>(part, 1, change);
                divide_all::<4>(part, 1, change);
                if change == Change::Transposed {
                    divide_all::<8>(part, 2, change);
                    divide_all::<16>(part, 2, change);
                }
            }
        },
    );
}

/// Long division by the power of `s_k` whose degree is half the node's length. That has one lower
/// term, a quarter of the length down or more, so a quarter is one step.
#[inline(always)]
fn divide(node: &mut [Lanes], k: u32, change: Change) {
    let (half, quarter) = (node.len() / 2, node.len() / 4);
    for number in if change == Change::Transposed { [2, 3] } else { [3, 2] } {
        let (below, leading) = node.split_at_mut(number * quarter);
        let pairs =
            below[number * quarter - half + (half >> k)..].iter_mut().zip(&mut leading[..quarter]);
        match change {
            Change::Forward => pairs.for_each(|(term, leading)| *term ^= *leading),
            _ => pairs.for_each(|(term, leading)| *leading ^= *term),
        }
    }
}
