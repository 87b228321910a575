"""Draws a round's counts from their distributions, and gives them to the real bound."""

import asyncio
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qkdnet_core.auth.catalog import WEGMAN_CARTER
from qkdnet_core.auth.wegman_carter import bytes_spent
from qkdnet_core.fibre.eavesdropper import tap_on
from qkdnet_core.physics.conditions import at, steady_seconds, transmittance
from qkdnet_core.physics.expectation import Expectation, expectation, slot_shares
from qkdnet_core.physics.finite_key import binary_entropy
from qkdnet_core.physics.plan import Plan, Tally
from qkdnet_core.rounds.bound import Bound
from qkdnet_core.rounds.errors import NoKey, NoSignal
from qkdnet_core.rounds.timing import round_seconds
from qkdnet_core.settings.model import Link
from qkdnet_lab.planning.round_trips import RoundTrips, expected_round_trips


class _Moment(NamedTuple):
    """A whole block's means, if the link stayed as it is. `means` has a row for each tally."""

    seconds: float
    means: np.ndarray
    qber: float
    block_pulses: float


class RoundDrawer:
    """For one link, with its eavesdropper and its fault. `clock` is the link's own."""

    def __init__(self, link: Link, chance: np.random.Generator, clock: Callable[[], float]) -> None:
        self._link, self._chance, self._clock = link, chance, clock
        self._step_seconds = steady_seconds(link)
        self._moment = functools.lru_cache(maxsize=4096)(_moment_of)
        self._trips: RoundTrips | None = None
        self._steady: tuple[Plan, _Moment | None] | None = None

    async def net_bits(self, plan: Plan) -> int:
        """Takes the round's time. Raises `NoSignal` or `NoKey`."""
        block = await self._collect(plan)
        link, trips = self._link, self._round_trips(plan)
        whole = round_seconds(
            link, block.seconds, sum(trips), trips.distilling * link.round_trip_seconds
        )
        if whole > block.seconds:
            await asyncio.sleep(whole - block.seconds)
        spent = 8 * bytes_spent(link.auth_schedule, sum(trips)) if link.auth == WEGMAN_CARTER else 0
        if (bits := self.secret_bits(plan, block) - math.ceil(spent)) <= 0:
            raise NoKey("the round's tags use up all of its key")
        return bits

    def first_bits(self, plan: Plan) -> int:
        """Of a round that had just ended when the clock began."""
        try:
            return self.secret_bits(plan, self._now(plan))
        except (NoKey, NoSignal):
            return 0

    def secret_bits(self, plan: Plan, block: _Moment) -> int:
        chance, (keys, tests, errors) = self._chance, block.means.T
        key_bits = min(plan.block_bits, round(keys.sum()))
        key_clicks = chance.multinomial(key_bits, keys / keys.sum()).tolist()
        tallies = []
        for clicks, mean, wrong in zip(key_clicks, tests.tolist(), errors.tolist(), strict=True):
            tested = chance.poisson(mean)
            tallies.append(Tally(clicks, tested, chance.binomial(tested, wrong / (mean or 1))))
        qber = min(0.5, chance.binomial(key_bits, block.qber) / max(1, key_bits))
        leaked = self._link.reconciler.expected_efficiency * key_bits * binary_entropy(qber)
        return Bound(self._link, plan, tallies, block.block_pulses).length(qber, leaked)

    async def _collect(self, plan: Plan) -> _Moment:
        """On a link that changes, each stretch of time fills its share of the block."""
        parts, filled = [], 0.0
        while filled < 1 - 1e-9:
            moment = self._now(plan)
            share = min(1 - filled, self._step_seconds / moment.seconds)
            await asyncio.sleep(share * moment.seconds)
            parts.append((share, moment))
            filled += share
        if len(parts) == 1:
            return moment
        return _Moment._make(
            sum(share * moment[field] for share, moment in parts) for field in range(len(moment))
        )

    def _now(self, plan: Plan) -> _Moment:
        if self._step_seconds < math.inf:
            middle = self._clock() + self._step_seconds / 2
            moment = self._moment(at(self._link, middle, rounded=True), plan)
        else:
            if not self._steady or self._steady[0] is not plan:
                self._steady = plan, _moment_of(self._link, plan)
            moment = self._steady[1]
        if moment is None:
            raise NoSignal("no signal")
        return moment

    def _round_trips(self, plan: Plan) -> RoundTrips:
        if self._trips is None:
            link, self._trips = at(self._link, self._clock()), RoundTrips(0, 0)
            if link.classical_delay_ms or link.pays_for_each_message:
                self._trips = expected_round_trips(link, plan, expectation(link, plan))
        return self._trips


def _moment_of(link: Link, plan: Plan) -> _Moment | None:
    """None where a real sender would find that no light arrives."""
    clicking, dark = (slot_shares(link, plan, eta)[2] for eta in (transmittance(link), 0.0))
    if link.fault == "fibre-cut" or clicking - dark < dark / 10 or clicking < 1e-12:
        return None
    expected: Expectation = expectation(link, plan, tap_on(link, plan))
    if expected.block_pulses > 4 * expected.pulses:  # an eavesdropper blocks the light
        return None
    seconds = max(expected.pulses, expected.block_pulses) / link.device.pulse_rate_hz
    return _Moment(seconds, np.array(expected.tallies), expected.qber, expected.block_pulses)
