"""The time by which a pair's keys expire. It runs on while the node is down, and never jumps."""

import functools
import time
from collections.abc import Callable
from pathlib import Path

from qkdnet_kms.ledger import Ledger, Transaction

_LEAST_STEP_SECONDS = 1.0


class PairClock:
    """It follows the host's uptime, which nobody can set. Only a reboot needs the time of day."""

    def __init__(self, ledger: Ledger, time_of_day: Callable[[], float]) -> None:
        self._ledger, self._time_of_day = ledger, time_of_day
        self._at_boot = time_of_day() - _uptime()
        self._has_resumed = False

    def __call__(self) -> float:
        if not self._has_resumed and self._ledger.loads:
            state, self._has_resumed = self._ledger.state, True
            is_same_boot = state.boot_id == _boot_id()
            self._at_boot = (
                state.clock_at_boot if is_same_boot else self._at_boot - state.clock_steps
            )
        return self._at_boot + _uptime()

    async def save(self) -> None:
        """For the next start."""

        async def record(transaction: Transaction) -> None:
            state = transaction.state
            state.clock_steps = self._steps()
            state.boot_id, state.clock_at_boot = _boot_id(), self._at_boot

        saved = self._ledger.state
        has_stepped = abs(self._steps() - saved.clock_steps) > _LEAST_STEP_SECONDS
        if has_stepped or saved.boot_id != _boot_id():
            await self._ledger.transact(record)

    def _steps(self) -> float:
        """How far the time of day has been set forward, in all."""
        return self._time_of_day() - self()


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@functools.cache
def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
