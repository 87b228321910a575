//! Basis sifting. A block ends at its last key bit, and later clicks are left unused.

use crate::bits::{Bits, Writer};
use crate::positions::Decoder;
use crate::random::BATCH;
use crate::train::{MAX_INTENSITIES, Train};
use crate::{Error, Result, require};

/// By the pulse's intensity, and then by the receiver's variant.
pub type Tallies = [[Tally; 2]; MAX_INTENSITIES];

/// Clicks for which both ends chose the key basis, or both a test.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub key_clicks: u64,
    pub test_clicks: u64,
    pub test_errors: u64,
}

/// What is known of one train's clicks. All but `slots` have one bit for each.
pub struct Batch<'a> {
    pub slots: &'a [u8],
    pub key_basis: Bits,
    /// Those of key-basis clicks are ignored.
    pub test_bits: Bits,
    /// Which of two kinds of test the receiver made, if his protocol has two.
    pub variants: Option<Bits>,
    /// With an entangled source, the sender's outcomes take the place of her train's bits.
    pub own_bits: Option<Bits>,
}

/// The sender's side, fed one train at a time.
#[derive(Default)]
pub struct Sender {
    block_bits: usize,
    key: Writer,
    matches: Writer,
    tallies: Tallies,
    pulses: u64,
}

pub struct Sifted {
    pub key: Bits,
    /// For each click up to the block's end, whether the bases agreed.
    pub matches: Bits,
    pub tallies: Tallies,
    pub pulses: u64,
}

impl Sender {
    pub fn new(block_bits: usize) -> Self {
        Self { block_bits, ..Self::default() }
    }

    pub fn add(&mut self, train: &Train, clicks: &Batch) -> Result<()> {
        let Batch { slots, key_basis, test_bits, variants, own_bits } = clicks;
        let mut others = [test_bits].into_iter().chain(variants).chain(own_bits);
        require(others.all(|bits| bits.len() == key_basis.len()), "each click needs all its bits")?;
        if self.key.written() == self.block_bits {
            return Ok(());
        }
        let mut slots = Decoder::new(slots, train.pulses());
        let (mut batch, mut blocks) = ([0; BATCH], [[0; 16]; BATCH]);
        for start in (0..key_basis.len()).step_by(BATCH) {
            let count = BATCH.min(key_basis.len() - start);
            for slot in &mut batch[..count] {
                *slot = slots.next().ok_or(Error::Positions)??;
            }
            train.look_up(&batch[..count], &mut blocks);
            for (index, block) in blocks[..count].iter().enumerate() {
                let (pulse, click) = (train.pulse(block), start + index);
                let bit = own_bits.as_ref().map_or(pulse.bit, |bits| bits.get(click));
                let variant = variants.as_ref().is_some_and(|bits| bits.get(click));
                let agree = key_basis.get(click) == pulse.key_basis;
                let (key, test) = (agree & pulse.key_basis, agree & !pulse.key_basis);
                let tally = &mut self.tallies[usize::from(pulse.intensity)][usize::from(variant)];
                tally.key_clicks += u64::from(key);
                tally.test_clicks += u64::from(test);
                tally.test_errors += u64::from(test & (test_bits.get(click) != bit));
                self.matches.push(agree);
                self.key.push_if(key, bit);
                if self.key.written() == self.block_bits {
                    self.pulses += batch[index] + 1;
                    return Ok(());
                }
            }
        }
        self.pulses += train.pulses();
        slots.next().map_or(Ok(()), |_| Err(Error::Positions))
    }

    pub fn finish(self) -> Sifted {
        Sifted {
            key: self.key.finish(),
            matches: self.matches.finish(),
            tallies: self.tallies,
            pulses: self.pulses,
        }
    }
}

/// What the receiver may disclose: his outcomes, with those in the key basis set to zero.
pub fn test_bits(key_basis: &Bits, bits: &Bits) -> Bits {
    let words = key_basis.words().iter().zip(bits.words()).map(|(basis, bit)| bit & !basis);
    Bits::from_words(words.collect(), bits.len())
}

/// The receiver's key bits, and the number of his test clicks, among those that `matches` covers.
pub fn receiver_key(key_basis: &Bits, bits: &Bits, matches: &Bits) -> Result<(Bits, usize)> {
    require(
        matches.len() <= bits.len() && bits.len() == key_basis.len(),
        "more answers than clicks",
    )?;
    let mut key = Writer::default();
    for ((matched, basis), word) in matches.words().iter().zip(key_basis.words()).zip(bits.words())
    {
        let mut keep = matched & basis;
        while keep != 0 {
            key.push(word >> keep.trailing_zeros() & 1 == 1);
            keep &= keep - 1;
        }
    }
    let test_clicks = matches.count_ones() - key.written();
    Ok((key.finish(), test_clicks))
}
