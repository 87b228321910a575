"""Keeps one service running as a child process, and keeps its log."""

import asyncio
import contextlib
import logging
import shutil
import signal
from collections import deque
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import BinaryIO

from qkdnet_deploy.processes.forking import Forker
from qkdnet_deploy.user import User
from qkdnet_service.backoff import Backoff
from qkdnet_service.logs import message_of

_STOP_SECONDS = 5.0
_LEAST_FREE_BYTES = 1 << 20
_MOST_LOG_BYTES = 10_000_000


class StartFailed(Exception):
    """The network cannot start. The message says why, and what to do."""


class _Log(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """The line is lost, since a full disk must not stop the network."""


class Service:
    def __init__(self, name: str, module: str, folder: Path, log: Path, user: User) -> None:
        self._name, self._module, self._folder, self._log, self._user = (
            name,
            module,
            folder,
            log,
            user,
        )
        self._last_lines: deque[str] = deque(maxlen=3)

    async def keep_running(self, is_up: asyncio.Event, forker: Forker) -> None:
        """Restarts the service when it dies; but a death before `is_up` fails the start."""
        backoff = Backoff()
        while True:
            status = await self._run_once(forker)
            await asyncio.sleep(0.1)  # a signal to every process, as at shutdown, is no failure
            if not is_up.is_set():
                raise StartFailed(self._why_not_started())
            self._user.tell(
                f"{self._name} stopped with status {status}; restarting it. See {self._log}"
                if status
                else f"{self._name} stopped in good order, as for new settings; restarting it."
            )
            await asyncio.sleep(backoff.next_pause())

    def _why_not_started(self) -> str:
        if shutil.disk_usage(self._folder).free < _LEAST_FREE_BYTES:
            return (
                f"{self._name} did not start: the disk of {self._folder} is full; free some space"
            )
        heading = f"{self._name} did not start ({self._log}):"
        return "\n".join([heading, *map(message_of, self._last_lines)])

    async def _run_once(self, forker: Forker) -> int:
        child = await forker.start(self._module, self._folder)
        copying = asyncio.create_task(self._copy_to_log(child.output))
        try:
            return await asyncio.shield(child.status)
        finally:
            child.signal(signal.SIGTERM)
            await asyncio.wait([child.status], timeout=_STOP_SECONDS)
            child.signal(signal.SIGKILL)
            await copying
            child.lifeline.close()

    async def _copy_to_log(self, pipe: BinaryIO) -> None:
        log, output = self._open_log(), asyncio.StreamReader(_MOST_LOG_BYTES)
        reading = asyncio.StreamReaderProtocol(output)
        await asyncio.get_running_loop().connect_read_pipe(lambda: reading, pipe)
        async for line in output:
            self._last_lines.append(text := line.decode(errors="replace").rstrip("\n"))
            log.handle(logging.makeLogRecord({"msg": text}))
        with contextlib.suppress(OSError):
            log.close()

    def _open_log(self) -> logging.Handler:
        try:
            self._log.parent.mkdir(mode=0o700, exist_ok=True)
            return _Log(self._log, maxBytes=_MOST_LOG_BYTES, backupCount=1, encoding="utf-8")
        except OSError as error:
            self._user.tell(f"{self._name} runs without its log, {self._log}: {error.strerror}")
            return logging.NullHandler()
