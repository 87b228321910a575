"""A connection to a key port that speaks ETSI GS QKD 004, which its first byte tells from HTTP.

Each frame goes to the application as a request of its own. So callers, workers, limits and the log
of refusals are the same for both.
"""

import asyncio
import contextlib
import time

from qkdnet_service import etsi004
from qkdnet_service.etsi004 import HEADER, StreamStatus
from qkdnet_service.inner_requests import post_to
from qkdnet_service.refusal_log import REFUSALS, Refused
from qkdnet_service.taken_over import Handover, TakenOver

# docs/limits.md lists these.
_FRAME_SECONDS = 60.0  # to arrive, or for its answer to be read
_IDLE_SECONDS = 86_400.0  # a client may take one chunk an hour, and not know how to reconnect
_MOST_BUFFERED_BYTES = 64 << 10


class FramedConnection(TakenOver):
    def __init__(self, handover: Handover) -> None:
        super().__init__(handover)
        self._buffer, self._has_ended = bytearray(), False
        self._has_news, self._may_write = asyncio.Event(), asyncio.Event()
        self._may_write.set()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._serving = asyncio.create_task(self._serve())

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self._buffer.clear()
        self.eof_received()
        self._may_write.set()

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        self._has_news.set()
        if len(self._buffer) > _MOST_BUFFERED_BYTES:
            self.transport.pause_reading()

    def eof_received(self) -> bool:
        """A client that has only stopped sending still gets its answers."""
        self._has_ended = True
        self._has_news.set()
        return True

    def pause_writing(self) -> None:
        self._may_write.clear()

    def resume_writing(self) -> None:
        self._may_write.set()

    async def _serve(self) -> None:
        with contextlib.closing(self.transport), contextlib.suppress(EOFError, TimeoutError):
            while (request := await self._next_frame()) and not self.transport.is_closing():
                await self._begin(self._answer(request))
                async with asyncio.timeout(_FRAME_SECONDS):
                    await self._may_write.wait()

    async def _answer(self, request: bytes) -> None:
        status, _, reply = await post_to(self._app, etsi004.ROUTE, request, self._state)
        if status != 200:
            reply = etsi004.reply_to(request, StreamStatus.NO_QKD_CONNECTION)
        self.transport.write(reply)
        if status in (400, 401):
            self.transport.close()

    async def _next_frame(self) -> bytes:
        await self._wait_for(1, _IDLE_SECONDS)
        deadline = time.monotonic() + _FRAME_SECONDS
        await self._wait_for(HEADER.size, _FRAME_SECONDS)
        version, kind, size = HEADER.unpack_from(self._buffer)
        if version[:1] not in etsi004.MAJOR_VERSIONS:
            raise self._refusal("a frame's version is not 1 or 2")
        if kind not in (etsi004.OPEN, etsi004.GET, etsi004.CLOSE):
            raise self._refusal(f"there is no request of type {kind}")
        if size > etsi004.MOST_REQUEST_BYTES:
            raise self._refusal(f"the request is over {etsi004.MOST_REQUEST_BYTES} bytes")
        await self._wait_for(end := HEADER.size + size, deadline - time.monotonic())
        if time.time() > self._expires:
            raise self._refusal("this certificate has expired")
        request = bytes(self._buffer[:end])
        del self._buffer[:end]
        return request

    async def _wait_for(self, size: int, seconds: float) -> None:
        if len(self._buffer) >= size:
            return
        if not self.transport.is_closing():
            self.transport.resume_reading()
        async with asyncio.timeout(seconds):
            while len(self._buffer) < size:
                if self._has_ended:
                    raise EOFError
                self._has_news.clear()
                await self._has_news.wait()

    def _refusal(self, reason: str) -> EOFError:
        role, name = self._state["identity"]
        REFUSALS.note(Refused(self._state["address"], reason, role, name, "ETSI GS QKD 004"))
        return EOFError()
