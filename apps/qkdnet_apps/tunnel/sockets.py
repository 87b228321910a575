"""A TCP connection that can end in a way that its other end cannot mistake for a clean close."""

import asyncio
import contextlib
import socket
import struct
from typing import NamedTuple

CHUNK_BYTES = 1 << 17
_RESET_ON_CLOSE, _FLUSH_ON_CLOSE = struct.pack("ii", 1, 0), struct.pack("ii", 0, 0)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class TunnelError(Exception):
    """A connection cannot go on. The message says why."""


class Socket:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self.peer = Address(*(writer.get_extra_info("peername") or ("gone", 0))[:2])
        self.raw: socket.socket = writer.get_extra_info("socket")
        self._set(socket.SO_KEEPALIVE, struct.pack("i", 1))
        self._set(socket.SO_LINGER, _RESET_ON_CLOSE)  # also if this process is killed

    @classmethod
    async def connect(cls, address: Address) -> "Socket":
        try:
            return cls(*await asyncio.open_connection(*address, limit=CHUNK_BYTES))
        except OSError as error:
            raise TunnelError(f"{address} cannot be reached: {error.strerror or error}") from None

    async def read(self) -> bytes:
        return await self._reader.read(CHUNK_BYTES)

    def write(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError(f"{self.peer} has gone")
        self._writer.write(data)

    async def drain(self) -> None:
        await self._writer.drain()

    def finish_writing(self) -> None:
        if not self._writer.is_closing():
            self._writer.write_eof()

    def close(self) -> None:
        """What was written still goes out."""
        if not self._writer.is_closing():
            self._set(socket.SO_LINGER, _FLUSH_ON_CLOSE)
            self._writer.close()

    def reset(self) -> None:
        if not self._writer.is_closing():
            self._writer.transport.abort()

    def _set(self, option: int, value: bytes) -> None:
        with contextlib.suppress(OSError):  # the peer may have gone already
            self.raw.setsockopt(socket.SOL_SOCKET, option, value)
