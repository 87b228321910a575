"""The time by which a pair's keys expire. It runs on while the node is down, and never jumps."""

import time
from collections.abc import Callable

from qkdnet_kms.ledger import Ledger, Transaction

_LEAST_STEP_SECONDS = 1.0


class PairClock:
    """The time of day, less every step that a running node has seen the system's clock take."""

    def __init__(self, ledger: Ledger, time_of_day: Callable[[], float]) -> None:
        self._ledger, self._time_of_day = ledger, time_of_day
        self._offset = time_of_day() - time.monotonic()
        self._knows_earlier_steps = False

    def __call__(self) -> float:
        if not self._knows_earlier_steps and self._ledger.loads:
            self._offset -= self._ledger.state.clock_steps
            self._knows_earlier_steps = True
        return self._offset + time.monotonic()

    async def record_steps(self) -> None:
        """For the next start, which has only the time of day to go by."""

        async def record(transaction: Transaction) -> None:
            transaction.state.clock_steps = steps

        steps = self._time_of_day() - self()
        if abs(steps - self._ledger.state.clock_steps) > _LEAST_STEP_SECONDS:
            await self._ledger.transact(record)
