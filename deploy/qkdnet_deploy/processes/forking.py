"""The supervisor's hold on its child processes, which a warm parent forks for it."""

import asyncio
import contextlib
import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from qkdnet_service.heap import service_environment

_PR_SET_CHILD_SUBREAPER = 36  # see prctl(2)
_ANSWER_SECONDS = 120.0
# Many nodes give way to the channel and the manager, which all of them need.
_NODE, _NICENESS = "qkdnet_node", 10
_STARTED_AT_ONCE, _LOOK_SECONDS, _MOST_LOOKS = 16, 0.01, 30


@dataclass(frozen=True)
class Child:
    """It ends when `lifeline` is closed, as that is when the supervisor dies."""

    pid: int
    lifeline: BinaryIO
    output: BinaryIO
    status: asyncio.Future[int]

    def signal(self, number: int) -> None:
        if not self.status.done():  # until then it has not been reaped, so the pid is its own
            os.kill(self.pid, number)


class Forker:
    """Every process inherits the state's lock, which so lasts until the last of them has gone."""

    def __init__(self, state: Path, state_lock: int) -> None:
        self._state, self._lock = state, state_lock
        self._statuses: dict[int, asyncio.Future[int]] = {}
        self._turn = asyncio.Lock()
        self._start_parent()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_parent()

    def adopt_children(self) -> None:
        """Call it once, in the event loop."""
        if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            raise OSError(ctypes.get_errno(), "this system lets no process adopt its services")
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap)

    async def start(self, module: str, folder: Path) -> Child:
        async with self._turn:
            if is_one_of_many := len(self._statuses) >= _STARTED_AT_ONCE:
                await _wait_for_a_core()
            order = module, str(folder), _NICENESS if is_one_of_many and module == _NODE else 0
            try:
                return self._fork(order)
            except OSError:  # the parent was killed, which its earlier children do not notice
                self._stop_parent()
                self._start_parent()
            try:
                return self._fork(order)
            except OSError as error:
                raise OSError(f"{module} cannot be started: {error.strerror or error}") from None

    def _start_parent(self) -> None:
        self._socket, parents = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.settimeout(_ANSWER_SECONDS)
        # The folder shows whose it is, and leaves room in its command line for a service's title.
        command = (sys.executable, "-P", "-m", f"{__package__}.warm_parent", self._state)
        with parents:
            self._parent = subprocess.Popen(
                command,
                stdin=parents.fileno(),
                pass_fds=[self._lock],
                env=service_environment(),
                process_group=0,
            )

    def _stop_parent(self) -> None:
        self._socket.close()
        self._parent.kill()
        self._parent.wait()

    def _fork(self, order: tuple[str, str, int]) -> Child:
        """It does not yield to the loop, so no child is reaped before it is known."""
        (stdin, lifeline), (output, stdout) = os.pipe(), os.pipe()
        with contextlib.ExitStack() as on_failure:
            own = [
                on_failure.enter_context(os.fdopen(*end, 0))
                for end in ((lifeline, "wb"), (output, "rb"))
            ]
            try:
                socket.send_fds(self._socket, [json.dumps(order).encode()], [stdin, stdout])
            finally:
                os.close(stdin)
                os.close(stdout)
            if not (answer := self._socket.recv(32)):
                raise ChildProcessError("the process that starts the services has stopped")
            on_failure.pop_all()
        status = self._statuses[int(answer)] = asyncio.get_running_loop().create_future()
        return Child(int(answer), own[0], own[1], status)

    def _reap(self) -> None:
        """Also a dead node's workers, which fall to this process."""
        self._parent.poll()
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if status := self._statuses.pop(ended[0], None):
                    status.set_result(os.waitstatus_to_exitcode(ended[1]))


async def _wait_for_a_core() -> None:
    """If hundreds started together, their calls to each other would time out and be repeated."""
    for _ in range(_MOST_LOOKS):
        await asyncio.sleep(_LOOK_SECONDS)
        if _runnable_threads() <= 2 * len(os.sched_getaffinity(0)) + 1:
            return


def _runnable_threads() -> int:
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
