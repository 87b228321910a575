"""Frames messages, and authenticates everything said so far when the schedule asks."""

import contextlib
import hashlib
import struct
from collections.abc import Iterator
from typing import Literal, TypeVar

import msgspec
from blake3 import blake3

from qkdnet_core.auth.catalog import OF_128_BITS
from qkdnet_core.auth.methods import Authenticated, AuthenticationError, authenticate, statement
from qkdnet_core.auth.wegman_carter import ReserveDry
from qkdnet_core.rounds.context import RoundContext
from qkdnet_core.rounds.errors import BadMessage, ForgedMessage, OutOfPads
from qkdnet_core.rounds.messages import KINDS, Message, Open, Opened, tagged_kinds
from qkdnet_core.rounds.record import AuthenticationTime
from qkdnet_core.wire import Malformed, decode

WIRE_VERSION = 1
_HEADER = struct.Struct("<BBII")  # version, kind, number in the round, body length

Role = Literal["sender", "receiver"]
M = TypeVar("M", bound=Message)


class Transcript:
    """A frame is a header, a body, the method's greeting if it is an opener, and perhaps a tag."""

    def __init__(self, context: RoundContext, role: Role) -> None:
        self._context = context
        self._role = role
        self._peer: Role = "receiver" if role == "sender" else "sender"
        self._tagged = set(tagged_kinds(context.link))
        if context.authenticator.greeting_bytes:
            self._tagged.discard(Open)  # the receiver's greeting has not come yet
        link, method = context.link, context.authenticator.method
        opening = statement(link.id, context.round_id, method, link.digest)
        # BLAKE3 is several times as fast, and the messages have about two bytes for each click.
        self._hash = blake3(opening) if method in OF_128_BITS else hashlib.sha512(opening)
        self._proof: Authenticated | None = None
        self.messages = 0
        self.bytes = 0
        self.tags = 0
        self._time = AuthenticationTime()

    def write(self, message: Message) -> bytes:
        kind, authenticator = type(message), self._context.authenticator
        body = msgspec.msgpack.encode(message)
        header = _HEADER.pack(WIRE_VERSION, KINDS.index(kind), self.messages, len(body))
        started = self._context.cpu_clock()
        content = b"".join((header, body, authenticator.greet() if kind in (Open, Opened) else b""))
        self._absorb(content)
        with _aborting():
            tag = authenticator.tag(self._statement(self._role)) if kind in self._tagged else b""
        time = AuthenticationTime(signing=self._context.cpu_clock() - started)
        self._count(len(content), tag, time)
        return content + tag if tag else content

    def read(self, frame: bytes, *expected: type[M]) -> M:
        kind, body_end = self._check_header(frame, expected)
        started, authenticator = self._context.cpu_clock(), self._context.authenticator
        end = body_end + (authenticator.greeting_bytes if kind in (Open, Opened) else 0)
        self._absorb(memoryview(frame)[:end])
        tag, self._proof = frame[end:], None
        with _aborting():
            if end > body_end:
                authenticator.hear(frame[body_end:end])
            if kind in self._tagged:
                self._proof = authenticate(authenticator, self._statement(self._peer), tag)
            elif tag:
                raise self._malformed("it has bytes after its end")
        time = AuthenticationTime(verifying=self._context.cpu_clock() - started)
        try:
            message = decode(memoryview(frame)[_HEADER.size : body_end], kind)
        except Malformed:
            raise self._malformed(f"it is not a valid {kind.__name__}") from None
        self._count(end, tag, time)
        return message

    def proof(self) -> Authenticated:
        """That the peer's last message had a good tag, which covers all that was said before."""
        if self._proof is None:
            raise ForgedMessage("the peer's last message had no tag")
        return self._proof

    def take_authentication_time(self) -> AuthenticationTime:
        """Since the last call."""
        time, self._time = self._time, AuthenticationTime()
        return time

    def _check_header(self, frame: bytes, expected: tuple[type[M], ...]) -> tuple[type[M], int]:
        if len(frame) < _HEADER.size:
            raise self._malformed("it is cut short")
        version, code, number, body_length = _HEADER.unpack_from(frame)
        if version != WIRE_VERSION:
            raise self._malformed(f"it has wire version {version}, not {WIRE_VERSION}")
        if number != self.messages:
            raise self._malformed(f"it is numbered {number}: replayed, reordered or reflected")
        kind = next((kind for kind in expected if KINDS.index(kind) == code), None)
        if kind is None:
            raise self._malformed(f"{' or '.join(kind.__name__ for kind in expected)} was due")
        if len(frame) < _HEADER.size + body_length:
            raise self._malformed("it is cut short")
        return kind, _HEADER.size + body_length

    def _statement(self, speaker: Role) -> bytes:
        return statement("round", speaker, self._hash.digest())

    def _absorb(self, content: bytes | memoryview) -> None:
        self._hash.update(content)
        self._context.authenticator.observe(content)

    def _count(self, content_bytes: int, tag: bytes, time: AuthenticationTime) -> None:
        self._hash.update(tag)
        self.messages += 1
        self.bytes += content_bytes + len(tag)
        self.tags += bool(tag)
        self._time = self._time.plus(time)

    def _malformed(self, complaint: str) -> BadMessage:
        return BadMessage(f"message {self.messages} was refused: {complaint}")


@contextlib.contextmanager
def _aborting() -> Iterator[None]:
    try:
        yield
    except ReserveDry as error:
        raise OutOfPads(str(error)) from None
    except AuthenticationError as error:
        reason = f"authentication failed: {error}, so a message was changed or forged"
        raise ForgedMessage(reason) from None
