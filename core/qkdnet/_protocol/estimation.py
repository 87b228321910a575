"""What the disclosed test basis says about a round."""

import math

from qkdnet._physics.finite_key import binary_entropy, secret_bits
from qkdnet._physics.plan import Plan, Tally, total
from qkdnet._physics.tuning import TYPICAL_EFFICIENCY


def cascade_error_rate(tallies: list[Tally]) -> float:
    """Laplace's estimate, which stays above zero when the test shows no error."""
    everything = total(tallies)
    return min(0.5, (everything.test_errors + 1) / (everything.test_clicks + 2))


def is_hopeless(plan: Plan, tallies: list[Tally]) -> bool:
    """True if there would be no key even after error correction at the Shannon limit."""
    return secret_bits(plan, tallies, _least_leak(tallies)) < 1


def why_no_key(plan: Plan, tallies: list[Tally]) -> str:
    everything = total(tallies)
    if not everything.test_clicks:
        return "no click fell in the test basis; raise block_bits or lower key_basis_probability"
    rate = everything.test_errors / everything.test_clicks
    entropy = binary_entropy(min(0.5, rate))
    if _single_photon_share(plan) * (1 - entropy) <= TYPICAL_EFFICIENCY * entropy:
        return f"the error rate of {rate:.1%} is too high: an eavesdropper could know the whole key"
    return (
        f"at an error rate of {rate:.1%}, a block of {everything.key_clicks:,} bits with these "
        "settings leaves no key after the finite-size margins; a larger block_bits may"
    )


def _single_photon_share(plan: Plan) -> float:
    """Of the clicks on a lossy link. Only these earn key, however large the block."""
    if len(plan.intensities) == 1:
        return 1.0
    photons = {
        mu: mu * p for mu, p in zip(plan.intensities, plan.intensity_probabilities, strict=True)
    }
    return sum(mean * math.exp(-mu) for mu, mean in photons.items()) / sum(photons.values())


def _least_leak(tallies: list[Tally]) -> float:
    everything = total(tallies)
    rate = everything.test_errors / everything.test_clicks if everything.test_clicks else 0.5
    return everything.key_clicks * binary_entropy(min(0.5, rate))
