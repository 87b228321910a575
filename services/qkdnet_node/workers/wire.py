"""What a worker and its node say over their private socket."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Any, Generic, Self, TypeVar

import msgspec

from qkdnet_service.refusal_log import Refused
from qkdnet_service.web import Ending

Headers = list[tuple[bytes, bytes]]


class ForwardedRequest(msgspec.Struct, array_like=True, gc=False, tag=0):
    number: int
    address: str
    role: str
    name: str
    generation: int
    method: str
    path: str
    query: bytes
    headers: Headers
    body: bytes


class ForwardedResponse(msgspec.Struct, array_like=True, gc=False):
    number: int
    status: int
    headers: Headers
    body: bytes
    ending: Ending | None = None

    def end_unanswered(self, how: Ending) -> None:
        """It stands for the connection, which the worker has."""
        self.ending = how

    def __repr__(self) -> str:
        return f"ForwardedResponse({self.status})"


FromWorker = ForwardedRequest | Refused
Heard = TypeVar("Heard", FromWorker, ForwardedResponse)


class Wire(Generic[Heard]):
    """All that is sent in one turn of the event loop shares a write."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._unsent: list[FromWorker | ForwardedResponse] = []

    @classmethod
    async def over(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=end, limit=1 << 20))

    def send(self, message: FromWorker | ForwardedResponse) -> None:
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent.append(message)

    async def listen(self, kind: Any) -> AsyncIterator[Heard]:
        """Until the other process has gone."""
        decoder = msgspec.msgpack.Decoder(list[kind])
        with contextlib.closing(self._writer), contextlib.suppress(EOFError, OSError):
            while True:
                size = int.from_bytes(await self._reader.readexactly(8))
                for message in decoder.decode(await self._reader.readexactly(size)):
                    yield message

    def _flush(self) -> None:
        batch, self._unsent = msgspec.msgpack.encode(self._unsent), []
        if not self._writer.is_closing():
            self._writer.writelines((len(batch).to_bytes(8), batch))
