"""The sender's bookkeeping while light is sent: how much more, and whether any arrives."""

import math

from qkdnet_core.physics.conditions import (
    instant,
    light_left,
    next_light,
    steady_seconds,
    transmittance,
)
from qkdnet_core.physics.plan import Plan, with_spare
from qkdnet_core.physics.setups import setup_of
from qkdnet_core.rounds.errors import NoSignal
from qkdnet_core.rounds.quantum import MAX_TRAIN_CLICKS, MAX_TRAIN_PULSES
from qkdnet_core.settings.model import RoundSettings

LEAST_GAIN = 1e-12  # clicks for each pulse, below which a link counts as dark


class Transmission:
    def __init__(
        self, link: RoundSettings, plan: Plan, link_seconds: float, longest_seconds: float
    ) -> None:
        self._longest_seconds = longest_seconds
        self._link, self._plan, self._started_at = link, plan, link_seconds
        self.clicks_needed = plan.clicks_needed
        self.pulses = self.clicks = 0
        self._pulses_in_view = light_left(link, link_seconds) * link.device.pulse_rate_hz
        self._unjudged_clicks, self._unjudged_dark, self._unjudged_light = 0, 0.0, 0.0
        self._expected_of: RoundSettings | None = None
        self._expect(0)

    @property
    def is_complete(self) -> bool:
        return self.clicks >= self.clicks_needed or 0 < self.pulses > self._pulses_in_view - 1

    @property
    def share_done(self) -> float:
        if self._link.orbit:
            return min(1.0, self.pulses / max(1.0, self._pulses_in_view))
        return min(1.0, self.clicks / self.clicks_needed)

    @property
    def pulses_left(self) -> float:
        if self._link.orbit:
            return max(0.0, self._pulses_in_view - self.pulses)
        return max(0, self.clicks_needed - self.clicks) / max(self._gain, 1e-30)

    def next_train_pulses(self) -> int:
        """Raises `NoSignal` between a satellite's passes."""
        link, missing = self._link, self.clicks_needed - self.clicks
        if not self._pulses_in_view:
            raise NoSignal(f"no signal: {out_of_view(link, self._started_at)}")
        seconds = min(steady_seconds(link), self._longest_seconds)
        self._expect(0)
        longest = min(self._most_pulses, seconds * link.device.pulse_rate_hz, MAX_TRAIN_PULSES)
        wanted = with_spare(missing) / max(self._gain, 1e-30)
        pulses = max(1, int(min(longest, wanted, self._pulses_in_view - self.pulses)))
        self._expect(pulses)
        while pulses > max(1, 1.5 * self._most_pulses):  # the link is about to brighten
            self._expect(pulses := pulses // 2)
        return pulses

    def middle_of(self, pulses: int) -> float:
        """When the middle of a next train of this length leaves, on the link's clock."""
        return self._started_at + (self.pulses + pulses / 2) / self._link.device.pulse_rate_hz

    def add(self, pulses: int, clicks: int) -> None:
        """Raises `NoSignal` once the clicks show, beyond doubt, that the light is not arriving."""
        self.pulses += pulses
        self.clicks += clicks
        self._unjudged_clicks += clicks
        self._unjudged_dark += pulses * self._dark_gain
        self._unjudged_light += pulses * (self._gain - self._dark_gain)
        dark, light = self._unjudged_dark, self._unjudged_light
        # A pass is faint at its ends, and ends by itself.
        if (light < dark / 10 or self._gain < LEAST_GAIN) and not self._link.orbit:
            raise NoSignal("no signal: this much loss lets almost no light through")
        if light > 10 * math.sqrt(dark + light):
            if self._unjudged_clicks < dark + light / 4:
                raise NoSignal(
                    f"no signal: the receiver saw {self._unjudged_clicks:,} clicks where "
                    f"{dark + light:,.0f} were expected; the fibre may be cut"
                )
            self._unjudged_clicks, self._unjudged_dark, self._unjudged_light = 0, 0.0, 0.0

    def _expect(self, pulses: int) -> None:
        """The gains in the middle of a next train of this length, where the channel takes them."""
        link, plan = instant(self._link, self.middle_of(pulses)), self._plan
        if self._expected_of is link:  # a steady link
            return
        setup, eta, self._expected_of = setup_of(link), transmittance(link), link
        self._gain, self._dark_gain = (setup.gain(link, plan, e) for e in (eta, 0.0))
        effort = setup.effort(link, plan, eta)
        self._most_pulses = MAX_TRAIN_CLICKS[link.backend] / max(effort, 1e-30)


def out_of_view(link: RoundSettings, seconds: float) -> str:
    return f"the satellite is out of view for another {next_light(link, seconds) - seconds:,.0f} s"
