//! Error correction by brute force, as in Alonso Blanco (2022), section 2.3.5: flip every
//! combination of bits, fewest first, until the key has the peer's SHA3-512 digest.

use sha3::{Digest, Sha3_512};

use crate::{Result, require};

pub struct Search {
    /// The corrected key, and how many bits were flipped.
    pub found: Option<(Vec<u8>, usize)>,
    pub hashes: u64,
}

pub fn search(key: &[u8], bits: usize, digest: &[u8], max_flips: usize) -> Result<Search> {
    require(key.len() == bits.div_ceil(8), "the key does not have that many bits")?;
    let (mut candidate, mut hashes) = (key.to_vec(), 0);
    let mut matches = |candidate: &[u8]| {
        hashes += 1;
        Sha3_512::digest(candidate)[..] == *digest
    };
    let flips = (0..=max_flips.min(bits))
        .find(|&flips| try_flips(&mut candidate, bits, flips, &mut matches));
    Ok(Search { found: flips.map(|flips| (candidate, flips)), hashes })
}

/// Leaves `key` changed only if it returns true.
fn try_flips(
    key: &mut [u8],
    below: usize,
    flips: usize,
    matches: &mut impl FnMut(&[u8]) -> bool,
) -> bool {
    if flips == 0 {
        return matches(key);
    }
    (0..below).any(|index| {
        key[index / 8] ^= 1 << (index % 8);
        let found = try_flips(key, index, flips - 1, matches);
        key[index / 8] ^= u8::from(!found) << (index % 8);
        found
    })
}
