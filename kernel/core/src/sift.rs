//! Basis sifting. A block ends at its last key bit, and later clicks are left unused.

use crate::bits::{Bits, Writer, first, ones};
use crate::cpu::Cpu;
use crate::positions::Decoder;
use crate::random::BATCH;
use crate::train::{BIT, INTENSITY, KEY_BASIS, Lookup, MAX_INTENSITIES, Train};
use crate::{Error, Result, require};

/// By the pulse's intensity, and then by the receiver's variant.
pub type Tallies = [[Tally; 2]; MAX_INTENSITIES];

/// Clicks for which both ends chose the key basis, or both a test.
#[derive(Clone, Copy, Default, PartialEq)]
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
    decoys: Option<Writer>,
    matches: Writer,
    tallies: Tallies,
    pulses: u64,
}

#[derive(PartialEq)]
pub struct Sifted {
    pub key: Bits,
    /// For each key bit, whether it had the second intensity. Empty unless that was asked for.
    pub decoys: Bits,
    /// For each click up to the block's end, whether the bases agreed.
    pub matches: Bits,
    pub tallies: Tallies,
    pub pulses: u64,
}

impl Sender {
    pub fn new(block_bits: usize, marks_decoys: bool) -> Self {
        Self { block_bits, decoys: marks_decoys.then(Writer::default), ..Self::default() }
    }

    pub fn add(&mut self, train: &Train, clicks: &Batch, cpu: Cpu) -> Result<()> {
        let Batch { slots, key_basis, test_bits, variants, own_bits } = clicks;
        let mut others = [test_bits].into_iter().chain(variants).chain(own_bits);
        require(others.all(|bits| bits.len() == key_basis.len()), "each click needs all its bits")?;
        if self.key.written() == self.block_bits {
            return Ok(());
        }
        let mut decoder = Decoder::new(slots, train.pulses(), cpu)?;
        let (mut batch, mut room) = ([0; BATCH], Lookup::default());
        cpu.run_widest(
            #[inline(always)]
            || {
                for start in (0..=key_basis.len()).step_by(BATCH) {
                    let slots = decoder.read(&mut batch)?;
                    if slots.len() != BATCH.min(key_basis.len() - start) {
                        return Err(Error::Positions);
                    }
                    let classes = train.look_up(slots, &mut room, cpu).as_chunks().0;
                    for (index, slots) in slots.chunks(64).enumerate() {
                        let word = start / 64 + index;
                        let used = self.add_word(&classes[index], slots.len(), clicks, word, cpu);
                        if self.key.written() == self.block_bits {
                            self.pulses = self.pulses.saturating_add(slots[used - 1] + 1);
                            return Ok(());
                        }
                    }
                }
                self.pulses = self.pulses.saturating_add(train.pulses());
                Ok(())
            },
        )
    }

    /// Takes up to 64 clicks, and returns how many the block had room for.
    #[inline(always)]
    fn add_word(
        &mut self,
        classes: &[u8; 64],
        mut count: usize,
        clicks: &Batch,
        word: usize,
        cpu: Cpu,
    ) -> usize {
        let basis = cpu.plane(classes, KEY_BASIS);
        let mut agree = !(basis ^ clicks.key_basis.words()[word]) & first(count);
        let room = self.block_bits - self.key.written();
        if room <= 64
            && let Some(last) = ones(agree & basis).nth(room - 1)
        {
            count = last + 1;
            agree &= first(count);
        }
        let (key, test) = (agree & basis, agree & !basis);
        let bits = match &clicks.own_bits {
            Some(bits) => bits.words()[word],
            None => cpu.plane(classes, BIT),
        };
        let errors = test & (bits ^ clicks.test_bits.words()[word]);
        let (second, third) = (cpu.plane(classes, INTENSITY), cpu.plane(classes, INTENSITY + 1));
        let variant = clicks.variants.as_ref().map_or(0, |bits| bits.words()[word]);
        for (tallies, intensity) in self.tallies.iter_mut().zip([!(second | third), second, third])
        {
            for (tally, kind) in tallies.iter_mut().zip([intensity & !variant, intensity & variant])
            {
                tally.key_clicks += u64::from((key & kind).count_ones());
                tally.test_clicks += u64::from((test & kind).count_ones());
                tally.test_errors += u64::from((errors & kind).count_ones());
            }
        }
        self.matches.push_word(agree, count as u32);
        self.key.push_word(cpu.select(bits, key), key.count_ones());
        if let Some(decoys) = &mut self.decoys {
            decoys.push_word(cpu.select(second, key), key.count_ones());
        }
        count
    }

    pub fn finish(self) -> Sifted {
        Sifted {
            key: self.key.finish(),
            decoys: self.decoys.unwrap_or_default().finish(),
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
/// He has the key basis and the bit of each train's clicks.
pub fn receiver_key(trains: &[(Bits, Bits)], matches: &Bits, cpu: Cpu) -> Result<(Bits, usize)> {
    require(trains.iter().all(|(basis, bits)| basis.len() == bits.len()), "a click lacks a bit")?;
    let clicks: usize = trains.iter().map(|(_, bits)| bits.len()).sum();
    require(matches.len() <= clicks, "more answers than clicks")?;
    let (mut key, mut start) = (Writer::default(), 0);
    cpu.run(
        #[inline(always)]
        || {
            for (key_basis, bits) in trains {
                for (index, (basis, &word)) in
                    key_basis.words().iter().zip(bits.words()).enumerate()
                {
                    let keep = matches.word_at(start + 64 * index) & basis;
                    key.push_word(cpu.select(word, keep), keep.count_ones());
                }
                start += bits.len();
            }
        },
    );
    let test_clicks = matches.count_ones() - key.written();
    Ok((key.finish(), test_clicks))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::positions::encode;
    use crate::random::Stream;
    use rand::Rng;

    #[test]
    fn every_path_sifts_as_one_would_click_by_click() {
        let mut random = Stream::new(&[10; 32]);
        let train = Train::new(&[11; 32], 10_000, 0.7, &[0.5, 0.3, 0.2]).unwrap();
        for count in [0, 1, 63, 64, BATCH, 2 * BATCH + 1, 3000] {
            let slots: Vec<u64> = (0..count as u64).map(|click| 3 * click).collect();
            let mut coins = || (0..count).map(|_| random.random::<bool>()).collect::<Bits>();
            let (key_basis, bits, variants) = (coins(), coins(), coins());
            let block_bits = random.random_range(1..count + 2);

            // Two trains, so that the second starts in the middle of a word.
            let (mut key, mut matches, mut received) = (vec![], vec![], vec![]);
            let (mut tallies, mut pulses, mut decoys) = (Tallies::default(), 20_000, vec![]);
            for (number, click) in (0..2).flat_map(|number| (0..count).map(move |c| (number, c))) {
                let class = train.class_at(slots[click]);
                let (bit, basis) = (class >> BIT & 1 == 1, class >> KEY_BASIS & 1 == 1);
                let kind = &mut tallies[usize::from(class >> INTENSITY)];
                let tally = &mut kind[usize::from(variants.get(click))];
                matches.push(basis == key_basis.get(click));
                if basis && key_basis.get(click) {
                    tally.key_clicks += 1;
                    key.push(bit);
                    decoys.push(class >> INTENSITY == 1);
                    received.push(bits.get(click));
                } else if basis == key_basis.get(click) {
                    tally.test_clicks += 1;
                    tally.test_errors += u64::from(bit != bits.get(click));
                }
                if key.len() == block_bits {
                    pulses = 10_000 * number + slots[click] + 1;
                    break;
                }
            }
            let [key, decoys, matches, received] =
                [key, decoys, matches, received].map(Bits::from_iter);
            let expected = Sifted { key, decoys, matches, tallies, pulses };

            let trains = vec![(key_basis.clone(), bits.clone()); 2];
            let (slots, test_bits) = (&encode(&slots), test_bits(&key_basis, &bits));
            let batch =
                Batch { slots, key_basis, test_bits, variants: Some(variants), own_bits: None };
            for cpu in Cpu::all_supported() {
                let mut sender = Sender::new(block_bits, true);
                (0..2).for_each(|_| sender.add(&train, &batch, cpu).unwrap());
                assert!(sender.finish() == expected, "{count} clicks");
                assert!(receiver_key(&trains, &expected.matches, cpu).unwrap().0 == received);
            }
        }
    }
}
