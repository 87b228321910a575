//! Carry-less products of 64-bit words: a hardware path and its portable twin.

/// Which instructions to use. Both give the same bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Multiplier {
    hardware: bool,
}

impl Multiplier {
    pub const PORTABLE: Self = Self { hardware: false };

    /// The fastest that this processor supports.
    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("pclmulqdq") {
            return Self { hardware: true };
        }
        Self::PORTABLE
    }

    /// `sums[i] ^= Σ_j matrix[i + j] · vector[j]`, for a vector of even length.
    pub(crate) fn hankel(self, matrix: &[u64], vector: &[u64], sums: &mut [u128]) {
        #[cfg(target_arch = "x86_64")]
        if self.hardware {
            // SAFETY: `hardware` is set only by `detect`, after finding PCLMULQDQ.
            return unsafe { x86::hankel(matrix, vector, sums) };
        }
        for (sum, row) in sums.iter_mut().zip(matrix.windows(vector.len())) {
            *sum = row.iter().zip(vector).fold(*sum, |sum, (&a, &b)| sum ^ portable(a, b));
        }
    }
}

/// Integer products of every fifth bit: a column sums at most 13 ones, so no carry reaches the next.
fn portable(a: u64, b: u64) -> u128 {
    const FIFTHS: u128 = 0x2108_4210_8421_0842_1084_2108_4210_8421;
    let spread = |word: u64| -> [u128; 5] {
        std::array::from_fn(|k| u128::from(word & (FIFTHS << k) as u64))
    };
    let (a, b) = (spread(a), spread(b));
    (0..5).fold(0, |product, k| {
        let column = (0..5).fold(0, |sum, i| sum ^ (a[i] * b[(5 + k - i) % 5]));
        product | column & FIFTHS << k
    })
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    #[target_feature(enable = "pclmulqdq")]
    pub fn hankel(matrix: &[u64], vector: &[u64], sums: &mut [u128]) {
        let load = |[low, high]: [u64; 2]| _mm_set_epi64x(high as i64, low as i64);
        for (sum, row) in sums.iter_mut().zip(matrix.windows(vector.len())) {
            let (mut even, mut odd) = (_mm_setzero_si128(), _mm_setzero_si128());
            for (&a, &b) in row.as_chunks().0.iter().zip(vector.as_chunks().0) {
                even = _mm_xor_si128(even, _mm_clmulepi64_si128::<0x00>(load(a), load(b)));
                odd = _mm_xor_si128(odd, _mm_clmulepi64_si128::<0x11>(load(a), load(b)));
            }
            // SAFETY: both types are 128 bits of plain data.
            *sum ^= unsafe { std::mem::transmute::<__m128i, u128>(_mm_xor_si128(even, odd)) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Stream;
    use rand::RngCore;

    #[test]
    fn the_portable_product_is_shift_and_xor() {
        let mut random = Stream::new(&[3; 32]);
        let pairs = (0..1000).map(|_| (random.next_u64(), random.next_u64()));
        for (a, b) in pairs.chain([(u64::MAX, u64::MAX)]) {
            let plain =
                (0..64).filter(|k| b >> k & 1 == 1).fold(0, |sum, k| sum ^ u128::from(a) << k);
            assert_eq!(portable(a, b), plain);
        }
    }
}
