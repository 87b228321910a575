"""What Ctrl-C, SIGTERM and SIGHUP do in a command that has something to undo or to save."""

import signal
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import asyncio


def raise_once() -> None:
    """The first raises KeyboardInterrupt, and no later one cuts the tidying up short."""

    def interrupt() -> None:
        ignore()
        raise KeyboardInterrupt

    _on_stop(interrupt)


def set_event(event: "asyncio.Event") -> None:
    """Unlike the loop's own handlers, this gives no KeyboardInterrupt once the loop has closed."""
    import asyncio

    loop = asyncio.get_running_loop()
    _on_stop(lambda: loop.is_closed() or loop.call_soon_threadsafe(event.set))


def stop_event() -> "asyncio.Event":
    """For a daemon, whose loop is its whole life. SIGINT and SIGTERM set it."""
    import asyncio

    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    return stopping


def ignore() -> None:
    """For a short last step, such as writing results."""
    for number in _stop_signals():
        signal.signal(number, signal.SIG_IGN)


def _stop_signals() -> list[signal.Signals]:
    """SIGHUP is left alone if it is ignored, as under nohup."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hang_up]


def _on_stop(action: Callable[[], object]) -> None:
    for number in _stop_signals():
        signal.signal(number, lambda *_: action())
