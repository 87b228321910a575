"""The key that each link brings to a plan."""

import statistics
from typing import NamedTuple

from qkdnet_core.physics.conditions import at
from qkdnet_core.settings.model import Link
from qkdnet_lab.planning.expected_round import expected_round
from qkdnet_lab.planning.left_out import left_out

_MOMENTS_A_PERIOD = 64


class Supply(NamedTuple):
    """`reason` says why a link gives nothing. One end can issue `one_way_bps` of the rate."""

    rate_bps: float
    one_way_bps: float
    stock_bits: float
    reason: str | None
    left_out: list[str]


def supply_of(link: Link) -> Supply:
    if not link.serves_keys:
        return Supply(0, 0, 0, "it is a study, whose key is not stored", [])
    if link.pace == "manual":
        return Supply(0, 0, 0, "its pace is manual, so it makes key only when asked", [])
    rounds = [expected_round(steady) for steady in _moments(link)]

    def rate(most_bits_a_round: float) -> float:
        return statistics.fmean(min(r.net_bits, most_bits_a_round) / r.seconds for r in rounds)

    if not (rate_bps := rate(link.pool_max_bits)):
        return Supply(0, 0, 0, rounds[0].reason, [])
    return Supply(
        rate_bps, rate(link.pool_max_bits / 2), link.pool_max_bits, None, left_out(link, 0)
    )


def _moments(link: Link) -> list[Link]:
    drift, table = link.device.drift, link.device.loss_table
    periods = [drift.period_s] if drift else []
    periods += [table[-1][0]] if table else []
    if not periods:
        return [link]
    count = _MOMENTS_A_PERIOD * len(periods) ** 2
    span = max(periods) * len(periods) ** 2
    return [at(link, span * (step + 0.5) / count, rounded=True) for step in range(count)]
