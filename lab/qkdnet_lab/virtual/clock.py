"""An event loop that never waits: when nothing is left to do, its time jumps to the next timer."""

import asyncio
import selectors
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

BEGINNING = 1e9  # as a time of day: before any certificate was made, so none has expired
_SECONDS_A_TURN = 1e-6  # so that code which waits for a moment to pass does get there


class _Selector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout is None:
            raise RuntimeError("every task is waiting for another")
        self.now += timeout + _SECONDS_A_TURN
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.selector = _Selector()
        super().__init__(self.selector)

    def time(self) -> float:
        return self.selector.now

    def run_in_executor(
        self, executor: Any, func: Callable[[*Arguments], T], *args: *Arguments
    ) -> "asyncio.Future[T]":
        """A thread would end at a time that depends on the host."""

        async def at_once() -> T:
            return func(*args)

        return self.create_task(at_once())
