"""The session between a pool's two nodes, and the agreement on the pool that runs under it.

Every source of key uses these. The node that fills the pool leads, and the other one follows.
"""

import asyncio
from typing import Annotated, Protocol

import msgspec

from qkdnet_core.auth.methods import AuthenticationError, Authenticator
from qkdnet_core.auth.session import Initiator, Responder, Session
from qkdnet_core.errors import RemoteError
from qkdnet_core.rounds.timing import MOST_ROUNDS_AT_ONCE
from qkdnet_core.wire import decode
from qkdnet_kms.sync import PoolSync, SyncAnswer, SyncQuestion

# The IDs of a link's rounds that go on.
Spared = Annotated[tuple[str, ...], msgspec.Meta(max_length=MOST_ROUNDS_AT_ONCE - 1)]


class SessionRefused(RemoteError):
    """The two ends no longer share a session, as after a restart. A new handshake may mend it."""

    code = "no-session"


class Sync(msgspec.Struct, tag="sync"):
    """A turn of the agreement. On a link, it ends all rounds but the spared ones."""

    question: SyncQuestion
    sparing: Spared = ()


class Synced(msgspec.Struct):
    standing: SyncAnswer
    settings: str  # on a link, the digest of the follower's settings


class Transport(Protocol):
    """How the leader's messages reach the follower: over a link, or along a route."""

    async def ask_for_challenge(self) -> tuple[Authenticator, bytes]:
        """Also gives the handshake's authenticator, since the peer's keys may come only now."""

    async def send_hello(self, hello: bytes) -> bytes: ...

    async def send_sealed(self, request: bytes) -> bytes:
        """Raises `SessionRefused` if the follower does not know the session."""


class Leader:
    """Its methods raise `AuthenticationError`, `SessionRefused`, and the transport's errors."""

    def __init__(self, name: str, sync: PoolSync) -> None:
        self._name, self._sync = name, sync
        self._session: Session | None = None
        self._in_order = asyncio.Lock()  # a session numbers its requests
        self.handshakes = 0

    def forget_session(self) -> None:
        self._session = None

    async def agree(self, transport: Transport, sparing: Spared = ()) -> str:
        """Brings the pool's two ends into step, and returns the follower's `settings`."""
        settings = ""

        async def ask(question: SyncQuestion) -> tuple[Session, SyncAnswer]:
            nonlocal settings
            try:
                session, answer = await self.call(transport, Sync(question, sparing))
            except SessionRefused:
                session, answer = await self.call(transport, Sync(question, sparing))
            synced = decode(answer, Synced)
            settings = synced.settings
            return session, synced.standing

        await self._sync.lead(ask)
        return settings

    async def session(self, transport: Transport) -> Session:
        if self._session is None:
            authenticator, challenge = await transport.ask_for_challenge()
            initiator = await asyncio.to_thread(Initiator, self._name, authenticator, challenge)
            welcome = await transport.send_hello(initiator.hello)
            self._session = await asyncio.to_thread(initiator.finish, welcome)
            self.handshakes += 1
        return self._session

    async def call(self, transport: Transport, message: msgspec.Struct) -> tuple[Session, bytes]:
        try:
            async with self._in_order:
                session = await self.session(transport)
                request = session.seal_request(msgspec.msgpack.encode(message))
                reply = await transport.send_sealed(request)
            try:
                return session, session.open_reply(request, reply)
            except AuthenticationError as error:
                raise SessionRefused(f"authentication failed: {error}") from None
        except (AuthenticationError, SessionRefused):
            self._session = None
            raise


class Follower:
    def __init__(self, name: str, sync: PoolSync) -> None:
        self._name, self._sync = name, sync
        self._responder: Responder | None = None
        self._session: Session | None = None
        self._greeting = asyncio.Lock()

    def forget_session(self) -> None:
        self._session = self._responder = None

    def challenge(self, authenticator: Authenticator) -> bytes:
        """The same until it is answered, so that a stranger cannot spoil a handshake."""
        randomness = self._sync.pool.runtime.randomness
        self._responder = self._responder or Responder(self._name, authenticator, randomness)
        return self._responder.challenge

    async def greet(self, hello: bytes) -> bytes:
        """Raises `AuthenticationError`."""
        async with self._greeting:
            if responder := self._responder:
                session, welcome = await asyncio.to_thread(responder.accept, hello)
                if responder is self._responder:
                    self._session, self._responder = session, None
                    return welcome
        raise AuthenticationError("no challenge is open")

    def open(self, request: bytes) -> tuple[Session, bytes]:
        if self._session is None:
            raise SessionRefused("there is no session")
        try:
            return self._session, self._session.open_request(request)
        except AuthenticationError as error:
            raise SessionRefused(f"authentication failed: {error}") from None

    async def agree(self, session: Session, sync: Sync, settings: str = "") -> bytes:
        standing = await self._sync.answer(session, sync.question)
        return msgspec.msgpack.encode(Synced(standing, settings))
