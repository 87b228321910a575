"""The rate at which each link's key is used, from the counts that its two nodes report."""

import math
from dataclasses import dataclass

# Relayed key is drawn in blocks, so the mean spans the time in which a link makes many of them.
_BITS_A_MEAN = 200_000
_MEAN_SECONDS = (10.0, 900.0)


@dataclass
class _Meter:
    read_at: float
    count: int
    bits: float = 0.0  # this and the next fade with time
    seconds: float = 0.0


class LinkUse:
    def __init__(self) -> None:
        self._meters: dict[str, _Meter] = {}  # by node
        self.key_rate_bps = 0.0

    def read(self, node: str, issued_bits: int, now: float) -> None:
        meter = self._meters.setdefault(node, _Meter(now, issued_bits))
        span = _BITS_A_MEAN / self.key_rate_bps if self.key_rate_bps > 0 else 60.0
        fading = math.exp(
            (meter.read_at - now) / min(max(span, _MEAN_SECONDS[0]), _MEAN_SECONDS[1])
        )
        # A node's count starts again when it does.
        more = issued_bits - meter.count if issued_bits >= meter.count else issued_bits
        meter.bits = fading * meter.bits + more
        meter.seconds = fading * meter.seconds + now - meter.read_at
        meter.read_at, meter.count = now, issued_bits

    @property
    def bps(self) -> float:
        return sum(meter.bits / meter.seconds for meter in self._meters.values() if meter.seconds)
