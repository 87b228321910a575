"""Both ends send to a station in the middle, whose announcements take the place of clicks."""

import itertools
import math
from collections.abc import Iterator

from qkdnet_core.physics.conditions import transmittance
from qkdnet_core.physics.plan import Plan
from qkdnet_core.physics.protocols.paired_twin_field import PairedTwinField, after_pairing
from qkdnet_core.physics.protocols.station import BOTH_WEAK, KEY, added_up
from qkdnet_core.physics.protocols.twin_field import slice_share
from qkdnet_core.physics.setups.base import Means
from qkdnet_core.physics.station_optics import optics_of
from qkdnet_core.settings.device import Eve
from qkdnet_core.settings.model import Hardware

# Gauss and Legendre's four points, on the half of a phase slice that mirrors the other.
_SLICE_POINTS = ((0.3399810435848563, 0.6521451548625461), (0.8611363115940526, 0.3478548451374538))
_CANDIDATES_A_CLICK = 8  # that the sampler can turn down in the time of one click


class Station:
    def means(self, link: Hardware, plan: Plan, eve: Eve | None = None) -> Means:
        rules, rows = link.station_rules, []
        optics = optics_of(link, plan, transmittance(link), eve)
        keys = [[0.0, 0.0], [0.0, 0.0]]  # by the receiver's key bit, and then by whether it errs
        for own, peers, tally in rules.counted_pairs(plan):
            for phase, share in _tested_phases(plan) if tally == BOTH_WEAK else [(None, 1.0)]:
                for chance, bit, _ in optics.announcements(own, peers, phase):
                    mean = own.probability * peers.probability * share * chance
                    is_error = tally == BOTH_WEAK and rules.is_error(own, peers, bit)
                    rows.append((tally, mean, mean * is_error))
                    keys[1 - peers.bit][own.bit == peers.bit] += mean * (tally == KEY)
        tallies, errors = added_up(rows), keys[0][1] + keys[1][1]
        if isinstance(rules, PairedTwinField):
            zeros, ones = map(sum, keys)
            # A pair stays if both its bits are right, or both wrong.
            right, errors = (a * b / max(zeros, ones, 1e-200) for a, b in zip(*keys, strict=True))
            tallies = after_pairing(tallies, right + errors, zeros, ones, min(zeros, ones))
        return Means(tallies, [errors * (tally == KEY) for tally in range(len(tallies))])

    def gain(self, link: Hardware, plan: Plan, eta: float) -> float:
        return sum(share * gain for share, gain in _gains(link, plan, eta))

    def effort(self, link: Hardware, plan: Plan, eta: float) -> float:
        gains = list(_gains(link, plan, eta))
        highest = max(gain for _, gain in gains)
        clicks = max(sum(share * gain for share, gain in gains), highest / _CANDIDATES_A_CLICK)
        return 2 * clicks  # each one takes both ends' settings


def _gains(link: Hardware, plan: Plan, eta: float) -> Iterator[tuple[float, float]]:
    """For each pair of choices: its probability, and that of an announcement."""
    optics = optics_of(link, plan, eta)
    for own, peers in itertools.product(link.station_rules.choices(plan), repeat=2):
        gain = sum(each.probability for each in optics.announcements(own, peers, None))
        yield own.probability * peers.probability, gain


def _tested_phases(plan: Plan) -> list[tuple[float | None, float]]:
    """With their shares of all slots. Those near half a turn count as those near none."""
    if not plan.phase_slice_deg:
        return [(None, 1.0)]
    edge = math.radians(plan.phase_slice_deg) / 2
    return [(edge * place, slice_share(plan) * weight) for place, weight in _SLICE_POINTS]
