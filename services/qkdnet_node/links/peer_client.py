"""The sender's classical channel to the receiver."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from qkdnet_core.auth.methods import AuthenticationError, Authenticator
from qkdnet_core.auth.session import Session
from qkdnet_core.rounds.errors import ForgedMessage
from qkdnet_core.rounds.faults import CLASSICAL_CUT
from qkdnet_core.rounds.record import AuthenticationTime, ReceiversTime
from qkdnet_core.wire import Malformed, decode
from qkdnet_node.links import messages as pm
from qkdnet_node.links.end import LinkEnd
from qkdnet_node.links.shifting import lead_shift
from qkdnet_node.links.traffic import Traffic
from qkdnet_node.sessions import Leader, SessionRefused, Spared
from qkdnet_service.errors import CallFailed
from qkdnet_service.runtime import Client, Reply

T = TypeVar("T")


class PeerClient:
    """Its calls raise `CallFailed` if the receiver is out of reach, refuses, or is an impostor."""

    def __init__(self, end: LinkEnd, client: Client) -> None:
        self._end, self._client = end, client
        self.leader = Leader(end.link.id, end.pool_sync)
        self.traffic = Traffic(end.pool)
        self._last_sealed_time = ReceiversTime()
        self.delay_seconds = 0.0  # all that it has waited on `classical_delay_ms`

    async def sync(self, sparing: Spared = ()) -> None:
        """Brings the two pools into step, and lets their halves follow the traffic.

        It also checks that both ends have the same settings.
        """
        with _as_failed_call():
            settings = await self.leader.agree(self, sparing)
            if to_sender := self.traffic.look():
                moved = await lead_shift(self._end.pool, self.leader, self, to_sender, sparing)
                self.traffic.count_shift(moved if to_sender > 0 else -moved)
                await self.leader.agree(self, sparing)
        if settings != self._end.link.digest:
            raise CallFailed("the two ends have different settings, until the manager aligns them")

    async def open_round(self, opening: pm.OpenRound) -> tuple[bytes, ReceiversTime]:
        with _as_failed_call():
            _, frame = await self.leader.call(self, opening)
        return frame, self._last_sealed_time

    async def session(self) -> Session:
        with _as_failed_call():
            return await self.leader.session(self)

    async def ask(self, message: msgspec.Struct, kind: type[T]) -> tuple[Session, T]:
        with _as_failed_call():
            session, answer = await self.leader.call(self, message)
            return session, decode(answer, kind)

    async def exchange(
        self, round_id: str, frame: bytes, size_limit: int, seconds: float
    ) -> tuple[bytes, ReceiversTime]:
        """The receiver's reply, and the time that he says he spent on it."""
        reply = await self._post(("rounds", round_id), frame, size_limit, seconds)
        return reply.content, _receivers_time(reply)

    # As the session's transport

    async def ask_for_challenge(self) -> tuple[Authenticator, bytes]:
        reply = await self._post(("challenge",), msgspec.msgpack.encode(self._end.introduction()))
        try:
            introduction = decode(reply.content, pm.Introduction)
        except Malformed:
            raise AuthenticationError("the peer's introduction is malformed") from None
        self._end.meet(introduction)
        return self._end.authenticator(self._end.link.auth), introduction.challenge

    async def send_hello(self, hello: bytes) -> bytes:
        return (await self._post(("hello",), hello)).content

    async def send_sealed(self, request: bytes) -> bytes:
        self._end.check_peer()
        try:
            reply = await self._post(("session",), request)
        except CallFailed as failure:
            if failure.refusal == SessionRefused.code:
                raise SessionRefused(str(failure)) from None
            raise
        self._last_sealed_time = _receivers_time(reply)
        return reply.content

    async def _post(
        self,
        path: tuple[str, ...],
        body: bytes,
        size_limit: int = pm.SESSION_MESSAGE_LIMIT,
        seconds: float = 15.0,
    ) -> Reply:
        link = self._end.link
        if link.fault == "classical-cut":
            raise CallFailed(CLASSICAL_CUT)
        if link.classical_delay_ms:
            await asyncio.sleep(link.round_trip_seconds)
            self.delay_seconds += link.round_trip_seconds
        path = ("links", link.id, *path)
        return await self._client.call("POST", path, body, seconds=seconds, size_limit=size_limit)


@contextlib.contextmanager
def _as_failed_call() -> Iterator[None]:
    try:
        yield
    except AuthenticationError as error:
        raise CallFailed(f"authentication failed: {error}", ForgedMessage.code) from None
    except (SessionRefused, Malformed) as error:
        raise CallFailed(str(error)) from None


def _receivers_time(reply: Reply) -> ReceiversTime:
    with contextlib.suppress(ValueError):
        in_all, signing, verifying = map(float, reply.headers.get(pm.TIME_HEADER, "").split())
        return ReceiversTime(in_all, AuthenticationTime(signing, verifying))
    return ReceiversTime()
