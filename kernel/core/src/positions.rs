//! Strictly rising positions, written as LEB128 counts of the positions skipped.
//!
//! The code cannot express a repeat, so a peer cannot ask about one slot twice.

use crate::{Error, Result};

#[derive(Default)]
pub struct Encoder {
    bytes: Vec<u8>,
    next: u64,
}

impl Encoder {
    #[inline]
    pub fn push(&mut self, position: u64) {
        let mut skipped = position - self.next;
        self.next = position + 1;
        while skipped >= 0x80 {
            self.bytes.push(skipped as u8 | 0x80);
            skipped >>= 7;
        }
        self.bytes.push(skipped as u8);
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }
}

/// Yields the positions, or an error for one that is cut short or not below `limit`.
pub struct Decoder<'a> {
    bytes: std::slice::Iter<'a, u8>,
    next: u64,
    limit: u64,
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8], limit: u64) -> Self {
        Self { bytes: bytes.iter(), next: 0, limit }
    }
}

impl Iterator for Decoder<'_> {
    type Item = Result<u64>;

    #[inline(always)]
    fn next(&mut self) -> Option<Result<u64>> {
        let mut byte = *self.bytes.next()?;
        let (mut skipped, mut shift) = (u64::from(byte & 0x7f), 7);
        while byte >= 0x80 {
            match self.bytes.next() {
                Some(&more) if shift < 63 => byte = more,
                _ => return Some(Err(Error::Positions)),
            }
            skipped |= u64::from(byte & 0x7f) << shift;
            shift += 7;
        }
        if skipped >= self.limit - self.next {
            return Some(Err(Error::Positions));
        }
        self.next += skipped + 1;
        Some(Ok(self.next - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(bytes: &[u8], limit: u64) -> Result<Vec<u64>> {
        Decoder::new(bytes, limit).collect()
    }

    #[test]
    fn round_trip_up_to_the_limit() {
        let positions = [0, 1, 129, 130, 1 << 20, 1 << 62];
        let mut encoder = Encoder::default();
        positions.iter().for_each(|&position| encoder.push(position));
        let bytes = encoder.finish();
        assert_eq!(decode(&bytes, (1 << 62) + 1).unwrap(), positions);
        assert_eq!(decode(&bytes, 1 << 62), Err(Error::Positions));
    }

    #[test]
    fn unfinished_and_endless_numbers_are_refused() {
        assert_eq!(decode(&[0x80], u64::MAX), Err(Error::Positions));
        assert_eq!(decode(&[0xff; 20], u64::MAX), Err(Error::Positions));
    }
}
