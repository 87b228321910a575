"""The sender's bookkeeping while light is sent: how much more, and whether any arrives."""

import math

from qkdnet._network.model import Link
from qkdnet._physics.detection import responses, transmittance
from qkdnet._physics.plan import Plan, click_probability
from qkdnet._protocol.quantum import MAX_TRAIN_CLICKS, MAX_TRAIN_PULSES

REALTIME_TRAIN_SECONDS = 0.5
NO_SIGNAL = "no signal"


class Transmission:
    def __init__(self, link: Link, plan: Plan) -> None:
        eta = transmittance(link)
        self._gain = click_probability(link, plan, eta)
        self._dark_gain = click_probability(link, plan, eta=0.0)
        brightest = max(response.click for response in responses(link, plan.intensities, eta))
        self._longest_train = min(
            MAX_TRAIN_CLICKS[link.backend] / max(brightest, 1e-30),
            link.device.pulse_rate_hz * REALTIME_TRAIN_SECONDS
            if link.pace == "realtime"
            else MAX_TRAIN_PULSES,
        )
        self.clicks_needed = plan.clicks_needed
        self.pulses = self.clicks = 0
        self._unjudged_pulses = self._unjudged_clicks = 0
        self.darkness: str | None = None

    @property
    def is_complete(self) -> bool:
        return self.clicks >= self.clicks_needed

    @property
    def pulses_left(self) -> float:
        return max(0, self.clicks_needed - self.clicks) / max(self._gain, 1e-30)

    def next_train_pulses(self) -> int:
        """A little more than is missing, so that a short last train is rarely needed."""
        spare = 3 / math.sqrt(self.clicks_needed - self.clicks)
        return max(1, int(min(self._longest_train, self.pulses_left * (1 + spare))))

    def add(self, pulses: int, clicks: int) -> None:
        """Sets `darkness` once the clicks show, beyond doubt, that the light is not arriving."""
        self.pulses += pulses
        self.clicks += clicks
        self._unjudged_pulses += pulses
        self._unjudged_clicks += clicks
        dark = self._dark_gain * self._unjudged_pulses
        light = self._gain * self._unjudged_pulses - dark
        if light < dark / 10 or self._gain < 1e-12:
            self.darkness = f"{NO_SIGNAL}: this much fibre lets almost no light through"
        elif light > 10 * math.sqrt(dark + light):
            if self._unjudged_clicks < dark + light / 4:
                self.darkness = (
                    f"{NO_SIGNAL}: the receiver saw {self._unjudged_clicks:,} clicks where "
                    f"{dark + light:,.0f} were expected; the fibre may be cut"
                )
            self._unjudged_pulses = self._unjudged_clicks = 0
