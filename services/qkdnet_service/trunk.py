"""The trunk: one TLS connection on which a node sends its neighbour all calls under /mesh.

A relayed key crosses a node at each hop, and HTTP would be half of that hop's cost. So the calls go
as numbered frames, and are answered in any order. trunk_serving.py is the other end.
"""

import asyncio
import itertools
import struct
import time

from qkdnet_service.errors import CODE_HEADER, HttpAnswer
from qkdnet_service.http_calls import IDLE_SECONDS, Dial, TooLong

ROUTES = "mesh"
MARK = b"\xc1"  # neither HTTP nor ETSI GS QKD 004 begins with it
MOST_BODY_BYTES = 4 << 20  # room for the certificates and adverts of 200 nodes
# The mark, the call's number, and the sizes of its label and its body. A call's label is its route.
# An answer has a label only if it is a refusal, and that is the error's code.
_HEADER = struct.Struct("!cQBI")


class Frames(asyncio.Protocol):
    """What both ends share."""

    def __init__(self) -> None:
        self._unread = bytearray()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        unread = self._unread
        unread += data
        while len(unread) >= _HEADER.size:
            mark, number, label_size, size = _HEADER.unpack_from(unread)
            if mark != MARK or size > MOST_BODY_BYTES:
                unread.clear()
                return self.transport.abort()
            start = _HEADER.size + label_size
            if len(unread) < start + size:
                break
            label, body = unread[_HEADER.size : start], bytes(unread[start : start + size])
            del unread[: start + size]
            self.frame_received(number, label.decode("latin-1"), body)
        return None

    def frame_received(self, number: int, label: str, body: bytes) -> None:
        raise NotImplementedError

    def send_frame(self, number: int, label: str, body: bytes) -> None:
        if not self.transport.is_closing():
            header = _HEADER.pack(MARK, number, len(label), len(body))
            self.transport.write(b"".join((header, label.encode("latin-1"), body)))


class _CallingEnd(Frames):
    def __init__(self) -> None:
        super().__init__()
        self._loop, self._numbers = asyncio.get_running_loop(), itertools.count()
        self._waiting: dict[int, asyncio.Future[HttpAnswer]] = {}
        self._heard_at, self._is_retired = time.monotonic(), False

    @property
    def is_usable(self) -> bool:
        is_ending = self._is_retired or self.transport.is_closing()
        return not is_ending and time.monotonic() < self._heard_at + IDLE_SECONDS

    async def ask(self, route: str, body: bytes, seconds: float) -> HttpAnswer:
        number = next(self._numbers)
        self.send_frame(number, route, body)
        answer: asyncio.Future[HttpAnswer] = self._loop.create_future()
        self._waiting[number] = answer
        timer = self._loop.call_later(seconds, self._give_up, answer)
        try:
            return await answer
        finally:
            timer.cancel()
            del self._waiting[number]
            if self._is_retired:
                self.retire()

    def retire(self) -> None:
        """It takes no new call, and ends with the last one."""
        self._is_retired = True
        if not self._waiting:
            self.transport.abort()

    def frame_received(self, number: int, label: str, body: bytes) -> None:
        self._heard_at = time.monotonic()
        if (answer := self._waiting.get(number)) and not answer.done():
            refusal = {CODE_HEADER.lower(): label} if label else {}
            answer.set_result(HttpAnswer(400 if label else 200, refusal, body))

    def connection_lost(self, error: Exception | None) -> None:
        self._is_retired = True
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_exception(ConnectionResetError())

    def _give_up(self, answer: asyncio.Future[HttpAnswer]) -> None:
        """The neighbour may be back at another address, so the next call connects anew."""
        if not answer.done():
            self._is_retired = True
            answer.set_exception(TimeoutError())


class Trunk:
    """To one neighbour. It never sends a call twice."""

    def __init__(self, dial: Dial) -> None:
        self._dial, self._dialling = dial, asyncio.Lock()
        self._end: _CallingEnd | None = None

    async def request(self, route: str, body: bytes, seconds: float, size_limit: int) -> HttpAnswer:
        """Raises `OSError`, which may be a `TimeoutError`, or `TooLong`."""
        if not ((end := self._end) and end.is_usable):
            began = time.monotonic()
            async with asyncio.timeout(seconds):
                end = await self._connect()
            seconds -= time.monotonic() - began
        answer = await end.ask(route, body, seconds)
        if len(answer.body) > size_limit:
            raise TooLong
        return answer

    def close(self) -> None:
        """Calls that are under way still get their answers."""
        if self._end:
            self._end.retire()

    async def _connect(self) -> _CallingEnd:
        async with self._dialling:
            if not ((end := self._end) and end.is_usable):
                self.close()
                end = self._end = await self._dial(_CallingEnd)
            if not end.is_usable:
                raise ConnectionResetError
            return end
