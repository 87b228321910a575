"""One HTTP connection to a service, on uvicorn."""

import asyncio
import functools
import json
import time
import weakref
from email.utils import formatdate
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from qkdnet_service.connection_limits import ConnectionLimit, HeldConnection, address_of
from qkdnet_service.etsi004 import MAJOR_VERSIONS
from qkdnet_service.framed import FramedConnection
from qkdnet_service.refusal_log import REFUSALS, Refused
from qkdnet_service.taken_over import Handover, TakenOver
from qkdnet_service.tls.identity import Credential, Identity
from qkdnet_service.trunk import MARK
from qkdnet_service.trunk_serving import AnsweringEnd, Shortcut
from qkdnet_service.web import Ending, Refusal

# docs/limits.md lists these.
_MOST_HEAD_BYTES = 32 << 10
_MOST_UNWANTED_BYTES = 64 << 20  # of a body that has had its answer; above any round's message
_MOST_PIPELINED = 1000
_REQUEST_SECONDS = 60.0  # to arrive; the answer may take longer
IDLE_SECONDS = 75  # outlasts clients' idle limits, so they are the ones to close
_CLOSING_SECONDS = 5.0
_HANG_SECONDS = 600.0
_LINGER_SECONDS = 1.0  # for a refusal to reach a client that is still sending

_LONG_HEAD = f"the URL and headers are over {_MOST_HEAD_BYTES} bytes"
_EXPIRED = Refusal(401, "this certificate has expired", headers={"Connection": "close"})


class _OneWrite:
    """uvicorn writes an answer's head and its body apart, which costs a packet and a TLS record."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held, self._has_head = transport, b"", False

    def write(self, data: bytes) -> None:
        if not self._has_head and data.startswith(b"HTTP/1.1 200 "):
            self._held = data
        else:
            self._transport.writelines((self._held, data))
            self._held = b""
        self._has_head |= not data.startswith(b"HTTP/1.1 100 ")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Connection(HttpToolsProtocol):
    """Adds what uvicorn lacks: the client's identity, and limits on what a client can hold."""

    def __init__(
        self,
        arriving: ConnectionLimit,
        admitted: ConnectionLimit,
        has_frames: bool,
        shortcut: Shortcut | None,
        **uvicorns: Any,
    ) -> None:
        """A connection is admitted with its certificate, or in plain HTTP its first request."""
        super().__init__(**uvicorns)
        self._limit, self._admitted, self._may_be_framed = arriving, admitted, has_frames
        self._shortcut = shortcut

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        credential: Credential | None = transport.get_extra_info("credential")
        identity, generation, self._expires = credential or Credential(Identity("", ""), 0)
        client = address = address_of(transport)
        if credential:
            # The thief of a revoked one must not take its successor's share.
            client, self._limit = f"{'/'.join(identity)}, generation {generation}", self._admitted
        self.app_state = self.app_state | {
            "identity": identity,
            "generation": generation,
            "client": client,
            "address": address,
            "connection": weakref.proxy(self),  # the collector seldom runs
        }
        self._hangs = False
        self._head_bytes = 0  # and any others between two parts of a body, such as trailers
        self._unwanted_bytes = 0
        self._complaint = "the request is not valid HTTP/1.1"
        self._due = time.monotonic() + _REQUEST_SECONDS
        self._watch = self.loop.call_later(_REQUEST_SECONDS, self._end_if_overdue)
        super().connection_made(transport)
        self._counted = HeldConnection(client, transport.abort, self._is_answering)
        self._limit.take(self._counted)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        self._limit.free(self._counted)
        del self._counted  # it refers to this, and the collector seldom runs
        super().connection_lost(exc)

    def eof_received(self) -> bool:  # type: ignore[override]
        """Over TLS an answer may hold key, so a client that has only stopped sending gets it."""
        cycle = self.cycle
        if self.scheme != "https" or not cycle or cycle.response_complete or self._hangs:
            return False
        cycle.keep_alive = False
        return bool(self.pipeline) or not cycle.more_body

    def data_received(self, data: bytes) -> None:
        if self._may_be_framed:
            self._may_be_framed = False
            if framed := self._framed_protocol(data):
                return self._give_way_to(framed, data)
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _MOST_HEAD_BYTES:
            self._complaint = _LONG_HEAD
            self.send_400_response()
        elif len(self.pipeline) > _MOST_PIPELINED:
            self.transport.abort()
        return None

    def on_message_begin(self) -> None:
        self._due = time.monotonic() + _REQUEST_SECONDS
        self.server_state.default_headers = _date_header(int(time.time()))
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if self._head_bytes > _MOST_HEAD_BYTES or self.parser.should_upgrade():
            self._check_head()
        self._head_bytes = self._unwanted_bytes = 0
        if self._limit is not self._admitted:
            self._limit.free(self._counted)
            self._limit = self._admitted
            self._limit.take(self._counted)
        self._limit.use(self._counted)
        if time.time() > self._expires:  # TLS looks only in the handshake
            self.app = _EXPIRED.response()
        super().on_headers_complete()
        if self.cycle and self.scope["method"] != "HEAD":
            self.cycle.transport = _OneWrite(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if self.cycle.response_complete:
            self._unwanted_bytes += len(body)
            if self._unwanted_bytes > _MOST_UNWANTED_BYTES:
                self.transport.abort()
        super().on_body(body)

    def on_response_complete(self) -> None:
        # uvicorn's own limit ends with any byte, and waits for ever for the client to read.
        self._due = time.monotonic() + IDLE_SECONDS + _CLOSING_SECONDS
        if self.cycle.more_body and self.transport.is_closing():
            self._cut_off_soon()
        super().on_response_complete()

    def answer_at_once(
        self, scope: object, headers: list[tuple[bytes, bytes]], body: bytes
    ) -> bool:
        """The usual 200, with headers that hold no one else's text. False leaves it to uvicorn."""
        cycle = self.cycle
        is_usual = cycle.scope is scope and cycle.keep_alive and not cycle.more_body
        if not is_usual or cycle.disconnected or self.flow.write_paused:
            return False
        lines = [b"%b: %b\r\n" % header for header in cycle.default_headers + headers]
        self.transport.writelines((b"".join((b"HTTP/1.1 200 OK\r\n", *lines, b"\r\n")), body))
        cycle.response_started = cycle.response_complete = True
        self.on_response_complete()
        return True

    def end_unanswered(self, how: Ending) -> None:
        if how == "reset":
            self.transport.reset()  # type: ignore[attr-defined]
        elif how == "close":
            self.transport.close()
        else:
            self._hangs = True
            self._watch.cancel()
            self._watch = self.loop.call_later(_HANG_SECONDS, self.transport.abort)

    def send_400_response(self, msg: str = "") -> None:
        """As JSON, like every other refusal."""
        if not self.transport.is_closing():
            role, name = self.app_state["identity"]
            REFUSALS.note(Refused(self.app_state["address"], self._complaint, role, name or None))
            body = json.dumps({"message": self._complaint}).encode()
            self.transport.write(
                b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\n"
                b"connection: close\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
            )
            self.transport.close()
            self._cut_off_soon()

    def _framed_protocol(self, first_bytes: bytes) -> TakenOver | None:
        state = {name: value for name, value in self.app_state.items() if name != "connection"}
        handover = Handover(self.app, state, self._expires, self._admitted, self.server_state)
        if first_bytes.startswith(MAJOR_VERSIONS):
            return FramedConnection(handover)
        if first_bytes.startswith(MARK) and state["identity"].role == "node":
            return AnsweringEnd(handover, self._shortcut)
        return None

    def _give_way_to(self, framed: TakenOver, data: bytes) -> None:
        self._watch.cancel()
        self._limit.free(self._counted)
        self.connections.discard(self)
        del self._counted, self.parser  # each refers to this
        self.transport.set_protocol(framed)
        framed.connection_made(self.transport)
        framed.data_received(data)

    def _cut_off_soon(self) -> None:
        """While TLS closes, it would go on reading an endless request for half a minute."""
        self._watch.cancel()
        self._watch = self.loop.call_later(_LINGER_SECONDS, self.transport.abort)

    def _check_head(self) -> None:
        """An exception stops the parser, and uvicorn then calls `send_400_response`."""
        headers = dict(self.headers)
        has_body = int(headers.get(b"content-length", 0)) or b"transfer-encoding" in headers
        if len(self.url) + sum(len(a) + len(b) for a, b in self.headers) > _MOST_HEAD_BYTES:
            self._complaint = _LONG_HEAD
        elif has_body and self.parser.should_upgrade():  # the parser would drop the body
            self._complaint = "a body cannot come with an Upgrade header; use HTTP/1.1 alone"
        else:
            return
        raise ValueError(self._complaint)

    def _is_answering(self) -> bool:
        """Whether it is the client that waits."""
        cycle = self.cycle
        return bool(cycle) and not (
            cycle.more_body or cycle.response_complete or self.flow.write_paused
        )

    def _end_if_overdue(self) -> None:
        """One timer serves all of a connection's requests, which only move `_due`."""
        seconds_left = _REQUEST_SECONDS if self._is_answering() else self._due - time.monotonic()
        if seconds_left <= 0:
            self.transport.abort()
        else:
            seconds = min(seconds_left, _REQUEST_SECONDS)
            self._watch = self.loop.call_later(seconds, self._end_if_overdue)


@functools.lru_cache(maxsize=1)
def _date_header(second: int) -> list[tuple[bytes, bytes]]:
    return [(b"date", formatdate(second, usegmt=True).encode())]
