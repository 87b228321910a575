"""How much relayed key a source keeps for a destination. Planning counts on the same rule."""

import math

from qkdnet_core.settings.model import Relay
from qkdnet_node.mesh.messages import MOST_BLOCK_BYTES, TAG_KEY_BYTES

_DEMAND_SECONDS = 2.0  # the time constant of the mean rate of use
# Small transfers would be mostly tags. The stock grows to this as it is used, so that on a network
# that has just started the first pairs do not take the key of the others.
_FIRST_STOCK_BYTES, _LEAST_STOCK_BYTES = 256, 1024
_SECONDS_REMEMBERED = 3600.0  # for so long after a request, the stock is still worth replacing


def pad_bits_per_bit(rate_bps: float, request_bits: float, settings: Relay) -> float:
    """What a steady demand costs each link of its route. It refills when half its stock is gone."""
    transfer = request = request_bits / 8
    if settings.stock_seconds:
        transfer = max(
            request, (_target(rate_bps / 8, request, _LEAST_STOCK_BYTES, settings) + request) / 2
        )
    return 1 + TAG_KEY_BYTES / min(transfer, MOST_BLOCK_BYTES)


class RecentUse:
    def __init__(self, settings: Relay) -> None:
        self._settings = settings
        self._bytes, self._used_at = 0.0, -math.inf
        self._last_sizes, self._in_all = (0, 0), 0

    def count(self, size: int, now: float) -> None:
        self._bytes, self._used_at = self._fading_bytes(now) + size, now
        self._last_sizes = (self._last_sizes[1], size)
        self._in_all += size

    def stock_target(self, now: float) -> int:
        if not self._settings.stock_seconds or now > self._used_at + _SECONDS_REMEMBERED:
            return 0
        rate = self._fading_bytes(now) / _DEMAND_SECONDS
        # A size counts once it has come twice, so one large request is not stocked for.
        least = min(max(_FIRST_STOCK_BYTES, 2 * self._in_all), _LEAST_STOCK_BYTES)
        return round(_target(rate, min(self._last_sizes), least, self._settings))

    def _fading_bytes(self, now: float) -> float:
        return self._bytes * math.exp((self._used_at - now) / _DEMAND_SECONDS)


def _target(bytes_per_second: float, request_bytes: float, least: int, settings: Relay) -> float:
    wish = max(bytes_per_second * settings.stock_seconds, 2 * request_bytes, least)
    return min(wish, settings.stock_max_bits // 8)
