"""The settings of one round, and the counts that it should give."""

import math
from typing import NamedTuple

import msgspec

from qkdnet._network.model import Link
from qkdnet._physics.detection import responses, transmittance


class Plan(msgspec.Struct, frozen=True):
    """A single-photon source has one intensity, 1."""

    block_bits: int
    intensities: tuple[float, ...]
    intensity_probabilities: tuple[float, ...]
    key_basis_probability: float

    @property
    def clicks_needed(self) -> int:
        """Enough to fill the block but for a six-sigma shortfall.

        Stopping on clicks, not on sifted bits, keeps every basis secret until the light has ended.
        """
        margin = 6 * math.sqrt(self.block_bits) + 18
        return math.ceil((self.block_bits + margin) / self.key_basis_probability**2)


class Tally(NamedTuple):
    """Clicks in matching bases at one intensity. Expected counts need not be whole."""

    key_clicks: float
    test_clicks: float
    test_errors: float


def click_probability(link: Link, plan: Plan, eta: float) -> float:
    pairs = zip(plan.intensity_probabilities, responses(link, plan.intensities, eta), strict=True)
    return sum(share * response.click for share, response in pairs)


def expected_tallies(link: Link, plan: Plan) -> tuple[float, list[Tally]]:
    """The pulses that fill the block, and their tallies, with no eavesdropper."""
    eta = transmittance(link)
    key_share, test_share = plan.key_basis_probability**2, (1 - plan.key_basis_probability) ** 2
    pulses = plan.block_bits / (key_share * max(click_probability(link, plan, eta), 1e-200))
    pairs = zip(plan.intensity_probabilities, responses(link, plan.intensities, eta), strict=True)
    return pulses, [
        Tally(
            key_clicks=pulses * share * key_share * click,
            test_clicks=pulses * share * test_share * click,
            test_errors=pulses * share * test_share * error,
        )
        for share, (click, error) in pairs
    ]


def total(tallies: list[Tally]) -> Tally:
    return Tally(*map(sum, zip(*tallies, strict=True)))
