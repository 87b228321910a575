"""The server's side of TLS, for clients that end their half of a connection and await the answer.

asyncio's and uvloop's own layers stop writing when a client does that, though TLS 1.3 allows it
(RFC 8446, section 6.1). A key that had been claimed for the answer would be lost.
"""

import asyncio
import contextlib
import json
import socket
import ssl
import struct
from collections.abc import Iterable
from typing import Any

from qkdnet_service.connection_limits import ConnectionLimit, HeldConnection, address_of
from qkdnet_service.refusal_log import REFUSALS, Refused
from qkdnet_service.tls.failures import LEFT_EARLY, PLAIN_HTTP, why_handshake_failed
from qkdnet_service.tls.gates import Handshake

_HANDSHAKE_SECONDS = 60.0
_CLOSING_SECONDS = 30.0
_MOST_RECORD_BYTES = 1 << 14
_PIECE_BYTES = 8 * _MOST_RECORD_BYTES
_SPEAK_TLS = (
    b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close\r\n\r\n"
    + json.dumps({"message": PLAIN_HTTP}).encode()
)


class TlsConnection(asyncio.Protocol):
    """It is the protocol of a TCP transport, and after the handshake the transport of `app`."""

    def __init__(
        self, handshake: Handshake, app: asyncio.Protocol, arriving: ConnectionLimit
    ) -> None:
        (self._context, self._credential), self._app, self._arriving = handshake, app, arriving
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = self._context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._is_established = self._is_closing = self._client_has_ended = False
        self._has_spoken = False

    # As a protocol

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._tcp, self._loop = transport, asyncio.get_running_loop()
        self._socket = socket.socket(fileno=transport.get_extra_info("socket").fileno())
        self._deadline = self._loop.call_later(_HANDSHAKE_SECONDS, self._give_up)
        self._counted = HeldConnection(address_of(transport), transport.abort)
        self._arriving.take(self._counted)

    def connection_lost(self, error: Exception | None) -> None:
        self._socket.detach()  # the descriptor is the transport's
        self._deadline.cancel()
        self._arriving.free(self._counted)
        self._note_if_unfinished()
        self._is_closing = True
        if self._is_established:
            self._app.connection_lost(error)
        del self._app  # it refers to this, and the collector seldom runs

    def data_received(self, data: bytes) -> None:
        if self._is_closing:
            return
        self._has_spoken = True
        # The system still hands over what came before a reset, but no answer could be delivered.
        if self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._note_if_unfinished()
            self.abort()
            return
        self._incoming.write(data)
        try:
            if self._is_established or self._shake_hands():
                self._decrypt()
        except ssl.SSLError as error:
            if not self._is_established:
                self._refuse(why_handshake_failed(error, self._context))
            self.close()  # after the alert that says why
        self._flush()

    def eof_received(self) -> bool:
        self._end_input()
        return not self._is_closing

    def pause_writing(self) -> None:
        if self._is_established:
            self._app.pause_writing()

    def resume_writing(self) -> None:
        if self._is_established:
            self._app.resume_writing()

    # As a transport

    def write(self, data: bytes) -> None:
        self.writelines((data,))

    def writelines(self, parts: Iterable[bytes]) -> None:
        if not self._is_closing and (data := b"".join(parts)):
            # In pieces, since the buffer behind it never shrinks.
            for start in range(0, len(data), _PIECE_BYTES):
                self._tls.write(memoryview(data)[start : start + _PIECE_BYTES])
                self._flush()

    def close(self) -> None:
        """It reads on until the client ends too, since a reset could overtake the last answer."""
        if self._is_closing:
            return
        with contextlib.suppress(ssl.SSLError):
            self._tls.unwrap()
        self._flush()
        self._is_closing = True
        self._deadline.cancel()
        self._deadline = self._loop.call_later(_CLOSING_SECONDS, self.abort)
        if self._client_has_ended:
            self._tcp.close()
        elif not self._tcp.is_closing():
            self._tcp.write_eof()
            self._tcp.resume_reading()

    def abort(self) -> None:
        self._is_closing = True
        self._tcp.abort()

    def reset(self) -> None:
        if not self._tcp.is_closing():
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.abort()

    def set_protocol(self, app: asyncio.Protocol) -> None:
        self._app = app

    def is_closing(self) -> bool:
        return self._is_closing or self._tcp.is_closing()

    def pause_reading(self) -> None:
        self._tcp.pause_reading()

    def resume_reading(self) -> None:
        self._tcp.resume_reading()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if name == "credential":
            return self._credential(self._tls)
        return self._context if name == "sslcontext" else self._tcp.get_extra_info(name, default)

    def _shake_hands(self) -> bool:
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            return False
        self._deadline.cancel()
        self._arriving.free(self._counted)
        self._is_established = True
        self._app.connection_made(self)  # type: ignore[arg-type]
        return not self._is_closing

    def _refuse(self, reason: str) -> None:
        REFUSALS.note(Refused(self._counted.client, reason))
        if reason == PLAIN_HTTP:  # such a client could not read an alert
            self._tcp.write(_SPEAK_TLS)

    def _give_up(self) -> None:
        self._refuse(f"the handshake took over {_HANDSHAKE_SECONDS:g} s")
        self.abort()

    def _note_if_unfinished(self) -> None:
        """One who only sees whether the port is open has not been refused."""
        if self._has_spoken and not (self._is_established or self._is_closing):
            self._refuse(LEFT_EARLY)

    def _decrypt(self) -> None:
        records: list[bytes] = []
        with contextlib.suppress(ssl.SSLWantReadError):
            while self._incoming.pending and (not records or records[-1]):
                records.append(self._tls.read(_MOST_RECORD_BYTES))
        if data := b"".join(records):
            self._app.data_received(data)
        if records and not records[-1]:  # close_notify
            self._end_input()

    def _end_input(self) -> None:
        if not self._client_has_ended:
            self._client_has_ended = True
            self._note_if_unfinished()
            if not (self._is_established and not self._is_closing and self._app.eof_received()):
                self.close()

    def _flush(self) -> None:
        if (data := self._outgoing.read()) and not self.is_closing():
            self._tcp.write(data)
