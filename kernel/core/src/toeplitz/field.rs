//! GF(2^64), modulo t^64 + t^4 + t^3 + t + 1, on eight elements at a time.

use std::ops::BitXorAssign;

pub const LANES: usize = 8;

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Lanes(pub [u64; LANES]);

impl BitXorAssign for Lanes {
    #[inline(always)]
    fn bitxor_assign(&mut self, other: Self) {
        self.0 = std::array::from_fn(|lane| self.0[lane] ^ other.0[lane]);
    }
}

#[inline(always)]
pub fn scale_portably(lanes: Lanes, factor: u64) -> Lanes {
    Lanes(lanes.0.map(|element| multiply(element, factor)))
}

pub fn multiply(a: u64, b: u64) -> u64 {
    let product = carryless(a, b);
    let (low, high) = (product as u64, (product >> 64) as u64);
    let folded = high ^ high >> 63 ^ high >> 61 ^ high >> 60;
    low ^ folded ^ folded << 1 ^ folded << 3 ^ folded << 4
}

/// Integer products of every fifth bit: a column sums at most 13 ones, so no carry reaches the next.
fn carryless(a: u64, b: u64) -> u128 {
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
pub mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::Lanes;

    /// It reduces as `reduce` does.
    #[inline]
    #[target_feature(enable = "avx512f,vpclmulqdq")]
    pub fn scale_in_eights(lanes: Lanes, factor: u64) -> Lanes {
        // SAFETY: both types are 64 bytes of plain data.
        let all = unsafe { transmute::<Lanes, __m512i>(lanes) };
        let (factor, xor) = (_mm512_set1_epi64(factor as i64), |a, b| _mm512_xor_si512(a, b));
        let even = _mm512_clmulepi64_epi128::<0>(all, factor);
        let odd = _mm512_clmulepi64_epi128::<1>(all, factor);
        let (low, high) = (_mm512_unpacklo_epi64(even, odd), _mm512_unpackhi_epi64(even, odd));
        let folded = xor(high, xor(_mm512_srli_epi64::<61>(high), _mm512_srli_epi64::<60>(high)));
        let times_t_plus_1 = xor(folded, _mm512_add_epi64(folded, folded));
        let product = xor(xor(low, times_t_plus_1), _mm512_slli_epi64::<3>(times_t_plus_1));
        // SAFETY: likewise.
        unsafe { transmute::<__m512i, Lanes>(product) }
    }

    #[inline]
    #[target_feature(enable = "avx2,vpclmulqdq")]
    pub fn scale_in_fours(lanes: Lanes, factor: u64) -> Lanes {
        let factor = _mm256_set1_epi64x(factor as i64);
        each_half(lanes, |four| {
            let even = _mm256_clmulepi64_epi128::<0>(four, factor);
            reduce(even, _mm256_clmulepi64_epi128::<1>(four, factor))
        })
    }

    #[inline]
    #[target_feature(enable = "avx2,pclmulqdq")]
    pub fn scale_in_pairs(lanes: Lanes, factor: u64) -> Lanes {
        let factor = _mm_set1_epi64x(factor as i64);
        each_half(lanes, |four| {
            let (low, high) = (_mm256_castsi256_si128(four), _mm256_extracti128_si256::<1>(four));
            let even = |pair| _mm_clmulepi64_si128::<0>(pair, factor);
            let odd = |pair| _mm_clmulepi64_si128::<1>(pair, factor);
            reduce(_mm256_set_m128i(even(high), even(low)), _mm256_set_m128i(odd(high), odd(low)))
        })
    }

    #[inline(always)]
    fn each_half(lanes: Lanes, change: impl Fn(__m256i) -> __m256i) -> Lanes {
        // SAFETY: both types are 64 bytes of plain data.
        unsafe {
            let [low, high] = transmute::<Lanes, [__m256i; 2]>(lanes);
            transmute::<[__m256i; 2], Lanes>([change(low), change(high)])
        }
    }

    /// From the 128-bit products of lanes 0 and 2, and of lanes 1 and 3.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn reduce(even: __m256i, odd: __m256i) -> __m256i {
        let xor = |a, b| _mm256_xor_si256(a, b);
        let (low, high) = (_mm256_unpacklo_epi64(even, odd), _mm256_unpackhi_epi64(even, odd));
        // A product has 127 bits, so the top bit of `high` is clear.
        let folded = xor(high, xor(_mm256_srli_epi64::<61>(high), _mm256_srli_epi64::<60>(high)));
        let times_t_plus_1 = xor(folded, _mm256_add_epi64(folded, folded));
        xor(xor(low, times_t_plus_1), _mm256_slli_epi64::<3>(times_t_plus_1))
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
            let times_t = |sum: u64| sum << 1 ^ ((sum >> 63) * 0b11011);
            let plain = (0..64).rev().fold(0, |sum, k| times_t(sum) ^ ((b >> k & 1) * a));
            assert_eq!(multiply(a, b), plain);
        }
    }
}
