"""Frames messages, and authenticates everything said so far when the schedule asks."""

import hashlib
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

import msgspec

from qkdnet._auth.methods import AuthenticationError, Authenticator, statement
from qkdnet._network.model import Link, fingerprint
from qkdnet._protocol.messages import AUTHENTICATED, KINDS, Message

WIRE_VERSION = 1
_HEADER = struct.Struct("<BBII")  # version, kind, number in the round, body length

Role = Literal["sender", "receiver"]
M = TypeVar("M", bound=Message)


class RoundAborted(Exception):
    """The round cannot go on. The message is the reason, in plain words."""


@dataclass(frozen=True)
class RoundContext:
    """What a party needs from outside. `randomness(n)` gives `n` fresh secret bytes."""

    link: Link
    round_id: str
    authenticator: Authenticator
    randomness: Callable[[int], bytes]
    clock: Callable[[], float]


class Transcript:
    def __init__(self, context: RoundContext, role: Role) -> None:
        self._context = context
        self._role = role
        self._peer: Role = "receiver" if role == "sender" else "sender"
        self._tagged = AUTHENTICATED[context.link.auth_schedule]
        link, method = context.link, context.authenticator.method
        self._hash = hashlib.sha512(statement(link.id, context.round_id, method, fingerprint(link)))
        self.messages = 0
        self.bytes = 0
        self.tags = 0
        self.authentication_seconds = 0.0

    def write(self, message: Message) -> bytes:
        body = msgspec.msgpack.encode(message)
        header = _HEADER.pack(WIRE_VERSION, KINDS.index(type(message)), self.messages, len(body))
        started = self._context.clock()
        self._hash.update(header)
        self._hash.update(body)
        tag = b""
        if type(message) in self._tagged:
            tag = self._context.authenticator.tag(self._statement(self._role))
        frame = b"".join((header, body, tag))
        self._count(frame, tag, started)
        return frame

    def read(self, frame: bytes, *expected: type[M]) -> M:
        kind, body_end = self._check_header(frame, expected)
        started = self._context.clock()
        self._hash.update(memoryview(frame)[:body_end])
        tag = frame[body_end:]
        if kind in self._tagged:
            try:
                self._context.authenticator.verify(self._statement(self._peer), tag)
            except AuthenticationError as error:
                raise RoundAborted(
                    f"authentication failed: {error}, so a message was changed or forged"
                ) from None
        elif tag:
            raise self._malformed("it has bytes after its end")
        try:
            message = msgspec.msgpack.decode(memoryview(frame)[_HEADER.size : body_end], type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise self._malformed(f"it is not a valid {kind.__name__}") from None
        self._count(frame, tag, started)
        return message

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

    def _count(self, frame: bytes, tag: bytes, started: float) -> None:
        self._hash.update(tag)
        self.messages += 1
        self.bytes += len(frame)
        self.tags += bool(tag)
        self.authentication_seconds += self._context.clock() - started

    def _malformed(self, complaint: str) -> RoundAborted:
        return RoundAborted(f"message {self.messages} was refused: {complaint}")
