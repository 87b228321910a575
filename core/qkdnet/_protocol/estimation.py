"""What the disclosed test basis says about a round."""

from qkdnet._physics.finite_key import binary_entropy, secret_bits
from qkdnet._physics.plan import Plan, Tally, total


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
    rate = f"{everything.test_errors / everything.test_clicks:.1%}"
    endless = [Tally(*(count * 1e9 for count in tally)) for tally in tallies]
    if secret_bits(plan, endless, 1.1 * _least_leak(endless)) < 1:
        return f"the error rate of {rate} is too high: an eavesdropper could know the whole key"
    return (
        f"at an error rate of {rate}, a block of {everything.key_clicks:,} bits with these "
        "settings leaves no key after the finite-size margins; a larger block_bits would"
    )


def _least_leak(tallies: list[Tally]) -> float:
    everything = total(tallies)
    rate = everything.test_errors / everything.test_clicks if everything.test_clicks else 0.5
    return everything.key_clicks * binary_entropy(min(0.5, rate))
