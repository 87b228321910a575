"""Keeps one service running as a child process."""

import asyncio
import contextlib
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from qkdnet._service.logs import message_of

_LONGEST_PAUSE_SECONDS = 10.0
_STOP_SECONDS = 5.0


class StartFailed(Exception):
    """The network cannot start. The message says why, and what to do."""


def stop_signals() -> list[signal.Signals]:
    """SIGHUP is left alone if it is ignored, as under nohup."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hang_up]


@dataclass(frozen=True)
class Service:
    name: str
    module: str
    folder: Path
    log: Path

    async def keep_running(self, is_up: asyncio.Event, state_lock: int) -> None:
        """Restarts the service when it dies; but a death before `is_up` fails the start."""
        pause = 0.2
        while True:
            started = time.monotonic()
            status = await self._run_once(state_lock)
            await asyncio.sleep(0.1)  # Ctrl-C reaches the services too, and is no failure
            if not is_up.is_set():
                last_words = map(message_of, self.log.read_text(errors="replace").splitlines()[-3:])
                raise StartFailed(
                    "\n".join([f"{self.name} did not start ({self.log}):", *last_words])
                )
            print(
                f"{self.name} stopped with status {status}; restarting it. See {self.log}",
                flush=True,
            )
            died_young = time.monotonic() - started < _LONGEST_PAUSE_SECONDS
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS) if died_young else 0.2

    async def _run_once(self, state_lock: int) -> int:
        self.log.parent.mkdir(mode=0o700, exist_ok=True)
        with self.log.open("ab") as log:
            # It inherits the lock, so the state stays locked until the last service has gone.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", self.module, self.folder, "--exit-with-stdin"),
                stdin=asyncio.subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[state_lock],
            )
        try:
            return await process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
                try:
                    await asyncio.wait_for(process.wait(), _STOP_SECONDS)
                except TimeoutError:
                    process.kill()
