"""The counts that a steady link should give. Only a virtual run knows of an eavesdropper."""

import itertools
from typing import NamedTuple

from qkdnet_core.physics.conditions import dead_slots, transmittance
from qkdnet_core.physics.finite_key import binary_entropy
from qkdnet_core.physics.optics import Optics, Tap, untapped
from qkdnet_core.physics.plan import Evidence, Plan, Tally, with_spare
from qkdnet_core.settings.model import Hardware, RoundSettings


class Expectation(NamedTuple):
    """For a full block. `pulses` is all of the round's light, which outlasts the block."""

    pulses: float
    block_pulses: float
    tallies: list[Tally]
    qber: float
    epsilon_secret: float

    def after_correction(self, efficiency: float) -> Evidence:
        bits = sum(tally.key_clicks for tally in self.tallies)
        leaked = efficiency * bits * binary_entropy(min(0.5, self.qber))
        return Evidence(self.tallies, self.block_pulses, self.qber, leaked, self.epsilon_secret)


def live_click_probabilities(link: Hardware, plan: Plan, eta: float) -> list[float]:
    """For each kind of pulse, at detectors that are ready."""
    dark = link.device.dark_count_probability
    return [link.source.click_chance(mu, eta, dark) for mu in plan.intensities]


def slot_shares(link: Hardware, plan: Plan, eta: float) -> tuple[float, float, float]:
    """Of all slots: those with ready detectors, those with an afterpulse, and those with a click.

    From one click to the next there are the dead slots, and then either an afterpulse or a
    geometric number of ready slots. Without afterpulses this gives the usual R / (1 + Rτ).
    """
    pairs = zip(
        plan.intensity_probabilities, live_click_probabilities(link, plan, eta), strict=True
    )
    click, afterpulse = sum(p * gain for p, gain in pairs), link.device.afterpulse_probability
    cycle = (1 - afterpulse) + click * (afterpulse + dead_slots(link))  # in slots, times `click`
    return (1 - afterpulse) / cycle, afterpulse * click / cycle, click / cycle


def expectation(link: RoundSettings, plan: Plan, tap: Tap = untapped) -> Expectation:
    rules, bias, eta = link.rules, plan.key_basis_probability, transmittance(link)
    optics = Optics(link, plan, eta, rules.analysers(plan, bias), tap)
    ready, afterpulsing, clicking = slot_shares(link, plan, eta)
    counts = [[0.0, 0.0, 0.0] for _ in range(len(plan.intensities) * rules.variants)]
    key_errors = 0.0
    # qkdnet's own protocols treat the two bits alike, so the bit 0 stands for both.
    bits = (0, 1) if rules.has_own_bound or tap is not untapped else (0,)
    detectors = [(ready, False), (afterpulsing, True)][: 1 + bool(afterpulsing)]
    for (kind, share), (is_key, basis_share), (slots, is_afterpulse), bit in itertools.product(
        enumerate(plan.intensity_probabilities), ((True, bias), (False, 1 - bias)), detectors, bits
    ):
        for chance, reading, own_bit, _ in optics.outcomes(kind, is_key, bit, is_afterpulse):
            if reading.is_key == is_key:
                clicks = slots * share * basis_share * chance / len(bits)
                errors = clicks * (reading.bit != own_bit)
                tally = counts[kind * rules.variants + reading.variant]
                tally[0 if is_key else 1] += clicks
                tally[2] += 0 if is_key else errors
                key_errors += errors if is_key else 0
    key_clicks = max(sum(tally[0] for tally in counts), 1e-200)
    block_pulses = plan.block_bits / key_clicks
    pulses = with_spare(plan.clicks_needed) / max(clicking, 1e-200)
    if rules.has_own_bound:  # its analysers may give too few key bits to fill the block
        block_pulses = min(block_pulses, pulses)
    tallies = [Tally(*(block_pulses * count for count in tally)) for tally in counts]
    return Expectation(pulses, block_pulses, tallies, key_errors / key_clicks, link.epsilon_secret)
