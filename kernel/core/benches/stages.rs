//! Each stage of a round alone, beside the time that it takes on the machine of
//! docs/performance.md. Run it with `./run benchmark kernel`.

use std::hint::black_box;
use std::time::Instant;

use qkdnet_kernel::bits::{self, Bits};
use qkdnet_kernel::cascade::{Corrector, Responder, Setting};
use qkdnet_kernel::cpu::Cpu;
use qkdnet_kernel::random::Stream;
use qkdnet_kernel::train::Train;
use qkdnet_kernel::{Result, sampler, sift, toeplitz};
use rand::Rng;

const SEED: [u8; 32] = [7; 32];
const BLOCK_BITS: usize = 1_000_000;
const ERROR_RATE: f64 = 0.01;
const TURNS: usize = 15;

fn main() -> Result<()> {
    let (cpu, mut random) = (Cpu::detect(), Stream::new(&SEED));
    let train = Train::new(&SEED, 50_000_000, 0.9, &[0.7, 0.2, 0.1])?;
    let outcomes = vec![(0.009, 2), (0.009, 3), (0.001, 0), (0.001, 1)];
    let receiver = sampler::Receiver {
        usual: vec![outcomes; 12],
        afterpulsing: vec![],
        afterpulse_probability: 0.0,
        dead_slots: 0,
    };
    let clicks = sampler::sample(&train, &receiver, &SEED, cpu)?;
    let count = clicks.codes.len();
    report("sample", "click", count, 2.5, || sampler::sample(&train, &receiver, &SEED, cpu))?;

    let key_basis = bits::plane(&clicks.codes, 1, cpu);
    let test_bits = sift::test_bits(&key_basis, &bits::plane(&clicks.codes, 0, cpu));
    let batch =
        sift::Batch { slots: &clicks.slots, key_basis, test_bits, variants: None, own_bits: None };
    report("sift", "click", count, 1.3, || {
        sift::Sender::new(count, false).add(&train, &batch, cpu)
    })?;

    let key: Bits = (0..BLOCK_BITS).map(|_| random.random()).collect();
    let noisy: Bits =
        (0..BLOCK_BITS).map(|i| key.get(i) ^ random.random_bool(ERROR_RATE)).collect();
    report("reconcile", "bit", BLOCK_BITS, 5.3, || reconcile(&key, &noisy, cpu))?;

    let output_bits = BLOCK_BITS / 2;
    let matrix: Bits = (1..BLOCK_BITS + output_bits).map(|_| random.random()).collect();
    report("amplify", "bit", BLOCK_BITS, 0.5, || toeplitz::hash(&key, &matrix, output_bits, cpu))
}

fn reconcile(key: &Bits, noisy: &Bits, cpu: Cpu) -> Result<Bits> {
    let mut responder = Responder::new(key.clone(), &SEED, cpu)?;
    let mut corrector = Corrector::new(noisy.clone(), &SEED, ERROR_RATE, Setting::Fast, cpu)?;
    let mut questions = corrector.step(&[])?;
    while !questions.is_empty() {
        questions = corrector.step(&responder.answer(&questions)?.to_bytes())?;
    }
    Ok(corrector.key())
}

fn report<T>(
    stage: &str,
    unit: &str,
    count: usize,
    usual_nanoseconds: f64,
    work: impl Fn() -> Result<T>,
) -> Result<()> {
    let mut turns = Vec::new();
    for _ in 0..TURNS {
        let started = Instant::now();
        black_box(work()?);
        turns.push(started.elapsed());
    }
    turns.sort();
    let nanoseconds = turns[TURNS / 2].as_secs_f64() * 1e9 / count as f64;
    println!("{stage:10} {nanoseconds:5.1} ns a {unit:6} (usually {usual_nanoseconds:.1})");
    Ok(())
}
