"""The calling end of HTTP/1.1 between services, on httptools' parser.

A general client costs several times as much for each call, and a round makes a hundred of them.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

import httptools

from qkdnet_service.errors import HttpAnswer

IDLE_SECONDS = 60.0  # less than a server's limit, so that no request meets a closing connection
_MOST_IDLE_CONNECTIONS = 8
_MOST_FRAMING_BYTES = 32 << 10

Dial = Callable[[Callable[[], Any]], Awaitable[Any]]  # connects a new protocol, and returns it


class TooLong(Exception):
    """The answer is over its limit."""


class _Connection(asyncio.Protocol):
    """One call at a time."""

    def __init__(self) -> None:
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[HttpAnswer] | None = None
        self.used_at = 0.0

    @property
    def is_usable(self) -> bool:
        return not self.transport.is_closing() and time.monotonic() < self.used_at + IDLE_SECONDS

    def ask(self, head: bytes, body: bytes, size_limit: int) -> asyncio.Future[HttpAnswer]:
        if self.transport.is_closing():
            raise ConnectionResetError
        self._headers: dict[str, str] = {}
        self._parts: list[bytes] = []
        self._room, self._framing_bytes = size_limit, 0
        self._answer = asyncio.get_running_loop().create_future()
        self.transport.writelines((head, body) if len(body) > 16_384 else (head + body,))
        return self._answer

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        self._fail(error if isinstance(error, OSError) else ConnectionResetError())
        self._parser = None  # it refers to this, and the collector seldom runs

    def data_received(self, data: bytes) -> None:
        if not (self._answer and self._parser):
            return self.transport.abort()
        self._framing_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail(ConnectionAbortedError())
        if self._answer and self._framing_bytes > _MOST_FRAMING_BYTES:
            self._fail(TooLong())
        return None

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_body(self, part: bytes) -> None:
        self._parts.append(part)
        self._framing_bytes -= len(part)
        self._room -= len(part)
        if self._room < 0:
            self._fail(TooLong())

    def on_message_complete(self) -> None:
        assert self._parser
        answer, self._answer, self.used_at = self._answer, None, time.monotonic()
        body, self._parts = b"".join(self._parts), []
        if answer and not answer.done():
            answer.set_result(HttpAnswer(self._parser.get_status_code(), self._headers, body))
        if not (answer and self._parser.should_keep_alive()):
            self.transport.close()

    def _fail(self, error: Exception) -> None:
        answer, self._answer = self._answer, None
        if answer and not answer.done():
            answer.set_exception(error)
        self.transport.abort()


class HttpCalls:
    """To one server. It never sends a request twice."""

    def __init__(self, dial: Dial, host: str) -> None:
        self._dial, self._host = dial, host
        self._idle: list[_Connection] = []
        self._most_idle = _MOST_IDLE_CONNECTIONS

    async def request(self, method: str, target: str, body: bytes, size_limit: int) -> HttpAnswer:
        """Raises `OSError` or `TooLong`."""
        head = f"{method} {target} HTTP/1.1\r\nhost: {self._host}\r\ncontent-length: {len(body)}"
        while self._idle and not self._idle[-1].is_usable:
            self._idle.pop().transport.close()
        connection: _Connection = self._idle.pop() if self._idle else await self._dial(_Connection)
        try:
            answer = await connection.ask(f"{head}\r\n\r\n".encode(), body, size_limit)
        except BaseException:
            connection.transport.abort()
            raise
        self._idle.append(connection)
        if len(self._idle) > self._most_idle:
            self._idle.pop(0).transport.close()
        return answer

    def close(self) -> None:
        """Calls that are under way still get their answers."""
        self._most_idle = 0
        while self._idle:
            self._idle.pop().transport.abort()
