"""Logs whom a service has refused and why, at a bounded rate, and remembers the latest."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
from cachetools import LRUCache

# docs/monitoring.md lists these.
_BURST_EACH, _LINES_A_SECOND_EACH = 5, 0.2
_BURST, _LINES_A_SECOND = 100, 5.0
_MOST_REMEMBERED, _MOST_COUNTED = 20, 1000
_LONGEST_TEXT = 300


class Refused(msgspec.Struct, array_like=True, gc=False, tag=1):
    """`request` and `status` are None if it was the handshake that failed."""

    address: str
    reason: str
    role: str | None = None
    caller: str | None = None
    request: str | None = None
    status: int | None = None
    code: str | None = None
    is_injected: bool = False


@dataclass
class RefusalRecord:
    """The last of `count` refusals of one caller for one cause."""

    time: float
    address: str
    caller: str | None
    request: str | None
    status: int | None
    reason: str
    injected: bool
    count: int


@dataclass
class _Allowance:
    """A token bucket."""

    burst: int
    rate: float
    full_at: float = field(default_factory=time.monotonic)

    def take(self) -> bool:
        now = time.monotonic()
        if self.full_at - now > (self.burst - 1) / self.rate:
            return False
        self.full_at = max(self.full_at, now) + 1 / self.rate
        return True


class RefusalLog:
    def __init__(self) -> None:
        self.forward: Callable[[Refused], None] | None = None  # a worker's go to its node
        self._overall = _Allowance(_BURST, _LINES_A_SECOND)
        self._allowances: LRUCache[object, _Allowance] = LRUCache(_MOST_COUNTED)
        self._latest: dict[object, RefusalRecord] = {}
        self._left_out = 0

    def note(self, refused: Refused) -> None:
        if self.forward:
            return self.forward(refused)
        reason, request = refused.reason[:_LONGEST_TEXT], refused.request
        # A message may hold figures that change with each request, and its code does not.
        cause = refused.address, refused.caller, refused.status, refused.code or reason
        count = earlier.count + 1 if (earlier := self._latest.pop(cause, None)) else 1
        record = RefusalRecord(
            time.time(),
            refused.address,
            refused.caller,
            request and request[:_LONGEST_TEXT],
            refused.status,
            reason,
            refused.is_injected,
            count,
        )
        # A neighbour's calls are refused all through a cut, and would crowd the others out.
        if refused.role not in ("node", "manager") or refused.status == 401:
            self._latest[cause] = record
            if len(self._latest) > _MOST_REMEMBERED:
                del self._latest[next(iter(self._latest))]
        return self._log(cause, record)

    def latest(self) -> list[RefusalRecord]:
        return [*reversed(self._latest.values())]

    def _log(self, cause: object, record: RefusalRecord) -> None:
        own = self._allowances.setdefault(cause, _Allowance(_BURST_EACH, _LINES_A_SECOND_EACH))
        if not (own.take() and self._overall.take()):
            self._left_out += 1
            return
        fields = vars(record) | {"left_out": self._left_out}
        self._left_out = 0
        shown = {name: value for name, value in fields.items() if value and name not in _UNLOGGED}
        what = "injected a fault" if record.injected else "refused a " + _subject(record)
        logging.warning("%s: %s", what, record.reason, extra=shown)


_UNLOGGED = ("time", "count")


def _subject(record: RefusalRecord) -> str:
    return "request" if record.request else "connection"


REFUSALS = RefusalLog()
