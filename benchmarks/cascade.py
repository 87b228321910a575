"""Cascade's efficiency, round trips and failures. Run it with `./run benchmark cascade`."""

import numpy as np

from qkdnet._physics.finite_key import binary_entropy
from qkdnet._protocol.packing import pack
from qkdnet_kernel import _native

TEST_BITS_PER_KEY_BIT = {10_000: 0.3, 1_000_000: 0.05}  # about what tuned links disclose
BLOCKS = {10_000: 2000, 1_000_000: 40}


def reconcile(bits: int, rate: float, random: np.random.Generator) -> tuple[float, int, bool]:
    """Like a round, it knows the error rate only from a test sample."""
    key, errors = random.random(bits) < 0.5, random.random(bits) < rate
    tested = round(bits * TEST_BITS_PER_KEY_BIT[bits])
    estimate = (random.binomial(tested, rate) + 1) / (tested + 2)
    clean, noisy = pack(key), pack(key ^ errors)
    seed = random.bytes(32)
    responder = _native.CascadeResponder(clean, bits, seed)
    corrector = _native.CascadeCorrector(noisy, bits, seed, estimate)
    questions, round_trips = corrector.step(b""), 0
    while questions:
        questions, round_trips = corrector.step(responder.answer(questions)), round_trips + 1
    efficiency = responder.disclosed / (bits * binary_entropy(float(errors.mean())))
    return efficiency, round_trips, corrector.key() != clean


if __name__ == "__main__":
    generator = np.random.default_rng(1)
    print("| Block | QBER | Mean efficiency | Worst | Round trips | Blocks left wrong |")
    print("|---|---|---|---|---|---|")
    for size, blocks in BLOCKS.items():
        for percent in (1, 3, 5):
            runs = np.array([reconcile(size, percent / 100, generator) for _ in range(blocks)])
            efficiency, trips, failed = runs.T
            print(
                f"| {size:,} | {percent}% | {efficiency.mean():.3f} | {efficiency.max():.3f} "
                f"| {trips.mean():.0f} | {failed.sum():.0f} of {blocks} |"
            )
