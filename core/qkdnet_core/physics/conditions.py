"""A link's loss and alignment at one moment of its own clock."""

import bisect
import math
from typing import TypeVar

from qkdnet_core.settings.model import Hardware

H = TypeVar("H", bound=Hardware)

_STEPS_A_PERIOD = 200


def channel_transmittance(link: Hardware) -> float:
    """From end to end, without the receiver."""
    return math.pow(10, -link.total_loss_db / 10)


def transmittance(link: Hardware) -> float:
    """The chance that a photon reaches its end and is detected."""
    return link.device.receiver_efficiency * link.source.arm(channel_transmittance(link))


def dead_slots(link: Hardware) -> int:
    """The pulses that come while the detectors recover."""
    return math.floor(link.device.dead_time_ns * link.device.pulse_rate_hz / 1e9 + 1e-9)


def steady_seconds(link: Hardware) -> float:
    """For how long the link may be taken not to change."""
    drift, table = link.device.drift, link.device.loss_table
    periods = [drift.period_s if drift else math.inf, table[-1][0] if table else math.inf]
    return min(periods) / _STEPS_A_PERIOD


def at(link: H, seconds: float, *, rounded: bool = False) -> H:
    """A steady link. `rounded` is for the tuning, which then seldom has to be done again."""
    device = link.device
    if not (device.drift or device.loss_table):
        return link
    loss, misalignment = 0.0, 0.0
    if drift := device.drift:
        swing = (1 - math.cos(2 * math.pi * seconds / drift.period_s)) / 2
        loss, misalignment = swing * drift.loss_db, swing * drift.misalignment
    if table := device.loss_table:
        moment = seconds % table[-1][0]
        row = bisect.bisect_right(table, moment, key=lambda pair: pair[0])
        (before, low), (after, high) = table[row - 1], table[row]
        loss += low + (high - low) * (moment - before) / (after - before)
    if rounded:
        loss, misalignment = round(2 * loss) / 2, round(misalignment, 3)
    now = {
        "extra_loss_db": device.extra_loss_db + loss,
        "misalignment": min(0.5, device.misalignment + misalignment),
        "drift": None,
        "loss_table": None,
    }
    return with_device(link, **now)


def with_device(link: H, **changes: float | None) -> H:
    return link.model_copy(update={"device": link.device.model_copy(update=changes)})


def anonymous(link: H) -> H:
    """So that links which differ in nothing but their place share what is cached."""
    return link.model_copy(update={"between": ("a", "b"), "name": None})
