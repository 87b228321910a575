"""Finite-key bounds: how many secret bits the observed counts allow.

Each gives a real number, negative when there is no key. The key's length is its floor.
"""

import math
from collections.abc import Sequence

from qkdnet._physics.plan import Tally

EPSILON_SECRET = 1e-10
EPSILON_CORRECT = 1e-15

# Both bounds already pay for a verification tag of this length.
VERIFICATION_BITS = math.ceil(-math.log2(EPSILON_CORRECT))

# Lim's sampling term is a normal approximation: undefined at no errors, and more optimistic than
# the hypergeometric law below about 30. Assuming at least this many keeps it on the safe side.
MIN_SINGLE_PHOTON_ERRORS = 100.0


def binary_entropy(p: float) -> float:
    return -p * math.log2(p) - (1 - p) * math.log2(1 - p) if 0 < p < 1 else 0.0


def single_photon_bound(tally: Tally, leaked_bits: float) -> float:
    """Tomamichel, Lim, Gisin and Renner, Nat. Commun. 3, 634 (2012), for ideal BB84 states."""
    n, k = tally.key_clicks, tally.test_clicks
    phase_error = 0.5
    if n > 0 and k > 0:
        margin = math.sqrt((1 / n + 1 / k) * (1 + 1 / k) * math.log(4 / EPSILON_SECRET))
        phase_error = min(0.5, tally.test_errors / k + margin)
    penalty = math.log2(2 / (EPSILON_SECRET**2 * EPSILON_CORRECT))
    return n * (1 - binary_entropy(phase_error)) - leaked_bits - penalty


def decoy_bound(
    intensities: Sequence[float],
    probabilities: Sequence[float],
    tallies: Sequence[Tally],
    leaked_bits: float,
) -> float:
    """Lim, Curty, Walenta, Xu and Zbinden, Phys. Rev. A 89, 022307 (2014), Eq. 1."""
    source = _DecoySource(intensities, probabilities)
    key_clicks, test_clicks, test_errors = zip(*tallies, strict=True)
    key_vacuum = source.vacuum_clicks(key_clicks)
    key_singles = source.single_photon_clicks(key_clicks)
    phase_error = _phase_error(
        errors=max(MIN_SINGLE_PHOTON_ERRORS, source.single_photon_errors(test_errors)),
        tested=source.single_photon_clicks(test_clicks),
        kept=key_singles,
    )
    penalty = 6 * math.log2(21 / EPSILON_SECRET) + math.log2(2 / EPSILON_CORRECT)
    return key_vacuum + key_singles * (1 - binary_entropy(phase_error)) - leaked_bits - penalty


class _DecoySource:
    """Bounds on what empty and single-photon pulses caused, from counts per intensity."""

    def __init__(self, intensities: Sequence[float], probabilities: Sequence[float]) -> None:
        self.signal, self.decoy, self.weakest = intensities
        self.weights = [p * math.exp(-mu) for mu, p in zip(intensities, probabilities, strict=True)]
        self.empty_share = sum(self.weights)
        self.single_share = sum(w * mu for w, mu in zip(self.weights, intensities, strict=True))

    def vacuum_clicks(self, clicks: Sequence[float]) -> float:
        """Lim et al., Eq. 2."""
        _, (_, decoy_high), (weakest_low, _) = self._intervals(clicks)
        excess = self.decoy * weakest_low - self.weakest * decoy_high
        return max(0.0, self.empty_share * excess / (self.decoy - self.weakest))

    def single_photon_clicks(self, clicks: Sequence[float]) -> float:
        """Lim et al., Eq. 3."""
        (_, signal_high), (decoy_low, _), (_, weakest_high) = self._intervals(clicks)
        squares = self.decoy**2 - self.weakest**2
        lit = signal_high - self.vacuum_clicks(clicks) / self.empty_share
        excess = decoy_low - weakest_high - lit * squares / self.signal**2
        slope = self.decoy - self.weakest - squares / self.signal
        return max(0.0, self.single_share * excess / slope)

    def single_photon_errors(self, errors: Sequence[float]) -> float:
        """Lim et al., Eq. 4."""
        _, (_, decoy_high), (weakest_low, _) = self._intervals(errors)
        return self.single_share * (decoy_high - weakest_low) / (self.decoy - self.weakest)

    def _intervals(self, counts: Sequence[float]) -> list[tuple[float, float]]:
        """Hoeffding intervals, rescaled by each intensity's chance of an empty pulse."""
        width = math.sqrt(sum(counts) * math.log(21 / EPSILON_SECRET) / 2)
        pairs = zip(counts, self.weights, strict=True)
        return [((count - width) / weight, (count + width) / weight) for count, weight in pairs]


def _phase_error(errors: float, tested: float, kept: float) -> float:
    """Lim et al., Eq. 5. It is capped at one half, past which the entropy would fall again."""
    if kept <= 0 or 2 * errors >= tested:
        return 0.5
    rate = errors / tested
    variance, inverse_sizes = rate * (1 - rate), 1 / tested + 1 / kept
    surprise = math.log2(inverse_sizes / variance * (21 / EPSILON_SECRET) ** 2)
    return min(0.5, rate + math.sqrt(inverse_sizes * variance * max(0.0, surprise) / math.log(2)))
