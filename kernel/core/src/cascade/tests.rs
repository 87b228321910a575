use rand::{Rng, RngCore};

use super::*;
use crate::bits::Bits;
use crate::cpu::Cpu;
use crate::random::Stream;

struct Run {
    equal: bool,
    efficiency: f64,
    round_trips: usize,
}

fn reconcile(
    bits: usize,
    true_rate: f64,
    estimate: f64,
    setting: Setting,
    random: &mut Stream,
) -> Run {
    let key: Bits = (0..bits).map(|_| random.random::<bool>()).collect();
    let noisy: Bits =
        (0..bits).map(|index| key.get(index) ^ random.random_bool(true_rate)).collect();
    let errors = (0..bits).filter(|&index| key.get(index) != noisy.get(index)).count();
    let seed = random.random();
    let mut responder = Responder::new(key.clone(), &seed, Cpu::PORTABLE).unwrap();
    let mut corrector = Corrector::new(noisy, &seed, estimate, setting, Cpu::detect()).unwrap();

    let (mut questions, mut round_trips, mut sent) = (corrector.step(&[]).unwrap(), 0, 0);
    while !questions.is_empty() {
        let answers = responder.answer(&questions).unwrap();
        sent += answers.len();
        questions = corrector.step(&answers.to_bytes()).unwrap();
        round_trips += 1;
    }
    assert_eq!((responder.disclosed(), corrector.disclosed()), (sent, sent));
    let equal = corrector.key() == key;
    assert!(!equal || corrector.corrections() == errors);
    let q = errors as f64 / bits as f64;
    let limit = bits as f64 * -(q * q.log2() + (1.0 - q) * (1.0 - q).log2());
    Run { equal, efficiency: sent as f64 / limit, round_trips }
}

#[test]
fn efficiency_is_better_than_1_2_from_one_to_five_percent() {
    let mut random = Stream::new(&[5; 32]);
    for bits in [100_000, 1_000_000] {
        for rate in [0.01, 0.02, 0.03, 0.04, 0.05] {
            for estimate in [0.8 * rate, rate, 1.25 * rate] {
                let run = reconcile(bits, rate, estimate, Setting::Fast, &mut random);
                assert!(
                    run.equal && run.efficiency < 1.2,
                    "{bits} bits at {rate}: {}",
                    run.efficiency
                );
                assert!(run.round_trips < 150, "{bits} bits at {rate}: {}", run.round_trips);
            }
        }
    }
}

#[test]
fn the_efficient_setting_is_better_than_1_06() {
    let mut random = Stream::new(&[5; 32]);
    for rate in [0.01, 0.015, 0.02, 0.03, 0.04, 0.05] {
        for estimate in [0.9 * rate, 1.1 * rate] {
            let run = reconcile(1_000_000, rate, estimate, Setting::Efficient, &mut random);
            assert!(run.equal && run.efficiency < 1.06, "at {rate}: {}", run.efficiency);
        }
    }
}

#[test]
fn any_size_is_corrected_even_with_a_wrong_estimate() {
    let mut random = Stream::new(&[6; 32]);
    for bits in [1, 63, 64, 65, 1000, 65_536, 65_537, 200_001] {
        for (rate, estimate) in [(0.0, 1e-6), (0.001, 0.05), (0.05, 0.01), (0.11, 0.11)] {
            for setting in [Setting::Fast, Setting::Efficient] {
                let run = reconcile(bits, rate, estimate, setting, &mut random);
                assert!(run.equal, "{bits} bits at {rate}, {setting:?}");
            }
        }
    }
}

#[test]
fn random_answers_end_without_a_panic() {
    let mut random = Stream::new(&[7; 32]);
    for setting in [Setting::Fast, Setting::Efficient].repeat(25) {
        let (key, seed) = (Bits::zeros(3000), random.random());
        let mut corrector = Corrector::new(key, &seed, 0.02, setting, Cpu::detect()).unwrap();
        let mut questions = corrector.step(&[]);
        while let Some(asked) = questions.as_ref().ok().filter(|asked| !asked.is_empty()) {
            let count = crate::positions::decode(asked, u64::MAX).unwrap().len();
            let mut answers = vec![0; count.div_ceil(8)];
            random.fill_bytes(&mut answers);
            questions = corrector.step(&answers);
        }
        assert_eq!(questions, Err(crate::Error::Contradiction));
    }
}

/// A node takes such steps on its event loop, where a new pass would hold up the serving of keys.
#[test]
fn a_step_that_was_said_to_search_begins_no_pass() {
    let (mut random, bits) = (Stream::new(&[13; 32]), 1_000_000);
    for setting in [Setting::Fast, Setting::Efficient] {
        let (key, seed) = (Bits::zeros(bits), random.random());
        let noisy: Bits = (0..bits).map(|_| random.random_bool(0.02)).collect();
        let mut responder = Responder::new(key, &seed, Cpu::detect()).unwrap();
        let mut corrector = Corrector::new(noisy, &seed, 0.02, setting, Cpu::detect()).unwrap();
        let (mut questions, mut searches) = (corrector.step(&[]).unwrap(), 0);
        while !questions.is_empty() {
            let (was_searching, passes) = (corrector.is_searching(), corrector.passes());
            questions = corrector.step(&responder.answer(&questions).unwrap().to_bytes()).unwrap();
            assert!(!was_searching || corrector.passes() == passes);
            searches += usize::from(was_searching);
        }
        assert!(searches > 0);
    }
}
