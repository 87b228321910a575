"""An event loop on a thread of its own, for callers that block."""

import asyncio
import os
import selectors
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from qkdnet_client.calls import T

_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process, since no thread survives a fork


def wait_for(call: Coroutine[Any, Any, T]) -> T:
    outcome = asyncio.run_coroutine_threadsafe(call, _loop())
    try:
        return outcome.result()
    finally:
        outcome.cancel()  # after Ctrl-C


def _loop() -> asyncio.AbstractEventLoop:
    """One thread makes the calls of all of a process's clients."""
    if (process := os.getpid()) not in _loops:
        loop = asyncio.SelectorEventLoop(selectors.PollSelector())  # a fork would share an epoll
        loop.set_exception_handler(lambda *_: None)  # each call's error reaches its caller
        if _loops.setdefault(process, loop) is loop:
            threading.Thread(target=loop.run_forever, name="qkdnet client", daemon=True).start()
    return _loops[process]


def start_soon(call: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Only if this process has the loop already."""
    if loop := _loops.get(os.getpid()):
        loop.call_soon_threadsafe(lambda: loop.create_task(call()))
