"""The receiving end of a link: it answers the sender, and holds at most four rounds."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from qkdnet_core.auth.methods import AuthenticationError
from qkdnet_core.auth.session import Session
from qkdnet_core.errors import RemoteError
from qkdnet_core.rounds.errors import (
    BadMessage,
    ForgedMessage,
    Interrupted,
    StoreFailed,
    Unreachable,
    aborted_with,
)
from qkdnet_core.rounds.quantum import Clicks
from qkdnet_core.rounds.receiver import Receiver
from qkdnet_core.rounds.record import ReceiversTime
from qkdnet_core.rounds.waits import Measurement
from qkdnet_core.settings.model import Link
from qkdnet_core.wire import Malformed, decode
from qkdnet_kms.errors import OutOfStep
from qkdnet_kms.stores import StoreUnavailable
from qkdnet_node.links import messages as pm
from qkdnet_node.links.end import LinkEnd, RoundKeys
from qkdnet_node.links.shifting import Shift, follow_shift
from qkdnet_node.sessions import Follower, SessionRefused, Sync
from qkdnet_service.compute import compute
from qkdnet_service.errors import CallFailed, NotFound


class HandshakeRefused(RemoteError):
    code = ForgedMessage.code

    def __init__(self, cause: Exception) -> None:
        super().__init__(f"the handshake was refused: {cause}")


class NoSuchRound(NotFound):
    code = Interrupted.code


class ReceiversReply(NamedTuple):
    content: bytes
    time: ReceiversTime = ReceiversTime()


@dataclass
class _Round:
    receiver: Receiver
    keys: RoundKeys
    stepping: asyncio.Lock = field(default_factory=asyncio.Lock)
    quick_bytes: float = 0


class ReceivingLink:
    """On an outside link it has `collect`, and takes part in no round."""

    def __init__(
        self,
        end: LinkEnd,
        collect: Callable[[Session, pm.Collect], Awaitable[pm.Collected]] | None = None,
    ) -> None:
        self._collect = collect
        self._end, self._follower = end, Follower(end.link.id, end.pool_sync)
        self._rounds: dict[str, _Round] = {}
        self._why_round_ended = "no such round is running"
        self._granted_method: str | None = None
        self._using_pool = asyncio.Lock()

    def start_over(self, old: Link) -> None:
        """After the link's settings have changed."""
        if self._end.link.auth != old.auth:
            self._follower.forget_session()
        self._rounds.clear()
        self._why_round_ended = "the link's settings changed"

    def grant(self, method: str | None) -> None:
        """The manager allows one round under a method other than the link's."""
        self._granted_method = method

    def challenge(self, body: bytes) -> ReceiversReply:
        end, known = self._end, self._end.credentials
        try:
            end.meet(decode(body, pm.Introduction))
            if end.credentials != known:
                self._follower.forget_session()
            challenge = self._follower.challenge(end.authenticator(end.link.auth))
        except (AuthenticationError, Malformed) as error:
            raise HandshakeRefused(error) from None
        reply = msgspec.structs.replace(end.introduction(), challenge=challenge)
        return ReceiversReply(msgspec.msgpack.encode(reply))

    async def greet(self, hello: bytes) -> ReceiversReply:
        try:
            return ReceiversReply(await self._follower.greet(hello))
        except AuthenticationError as error:
            raise HandshakeRefused(error) from None

    async def answer_in_session(self, request: bytes) -> ReceiversReply:
        session, payload = self._follower.open(request)
        try:
            self._end.check_peer()
        except AuthenticationError as error:
            raise SessionRefused(f"authentication failed: {error}") from None
        message = decode(payload, Sync | Shift | (pm.Collect if self._collect else pm.OpenRound))
        async with self._using_pool:
            # The sender has moved on from the others, and a late message must not deposit.
            self._rounds = {i: round_ for i, round_ in self._rounds.items() if i in message.sparing}
            self._why_round_ended = "no such round is running"
            if isinstance(message, Sync):
                synced = await self._follower.agree(session, message, self._end.link.digest)
                return ReceiversReply(session.seal_reply(request, synced))
            if not isinstance(message, pm.OpenRound):
                reply = await self._store_block(session, message)
                return ReceiversReply(session.seal_reply(request, reply))
            await self._open(message)
        answer = await self.answer_in_round(message.round_id, message.frame)
        return ReceiversReply(session.seal_reply(request, answer.content), answer.time)

    def running_round(self, round_id: str) -> _Round:
        if round_id not in self._rounds:
            raise NoSuchRound(self._why_round_ended)
        return self._rounds[round_id]

    async def answer_in_round(self, round_id: str, frame: bytes) -> ReceiversReply:
        async with self.running_round(round_id).stepping:
            return await self._step(round_id, frame)

    async def _store_block(self, session: Session, order: Shift | pm.Collect) -> bytes:
        try:
            if isinstance(order, Shift):
                return await follow_shift(self._end.pool, session, order)
            assert self._collect
            return msgspec.msgpack.encode(await self._collect(session, order))
        except AuthenticationError as error:
            raise SessionRefused(f"authentication failed: {error}") from None

    async def _open(self, opening: pm.OpenRound) -> None:
        link = self._end.link
        if opening.settings != link.digest:
            raise Interrupted("the link's settings changed")
        if opening.method not in (link.auth, self._granted_method):
            raise BadMessage(f"this link authenticates with {link.auth}")
        if opening.method != link.auth:
            self._granted_method = None
        try:
            keys = await self._end.round_keys(opening.method, opening.reserve_start)
        except (OutOfStep, StoreUnavailable) as reason:
            raise StoreFailed(str(reason)) from None
        except AuthenticationError as reason:
            raise ForgedMessage(str(reason)) from None
        context = self._end.round_context(opening.round_id, keys)
        self._rounds[opening.round_id] = _Round(Receiver(context, self._end.pool.stock), keys)

    async def _step(self, round_id: str, frame: bytes) -> ReceiversReply:
        round_, goes_on = self.running_round(round_id), False
        receiver = round_.receiver
        try:
            wait = (
                receiver.step(frame)
                if len(frame) < round_.quick_bytes
                else await compute(receiver.step, frame)
            )
            while isinstance(wait, Measurement):
                wait = await compute(receiver.step, await self._measure(round_id, wait))
            async with self._using_pool:
                self.running_round(round_id)  # if it has been ended, its pads may be another's now
                await round_.keys.record_spending()
                if receiver.key:
                    await self._end.pool.deposit(receiver.key, receiver.placement, as_sender=False)
            goes_on, round_.quick_bytes = not receiver.is_done, wait.quick_bytes
        except CallFailed as failure:
            raise aborted_with(failure.refusal, str(failure)) from None
        except Malformed as reason:
            raise Unreachable(str(reason)) from None
        except (OutOfStep, StoreUnavailable) as reason:
            raise StoreFailed(str(reason)) from None
        finally:
            if not goes_on:
                self._rounds.pop(round_id, None)
        return ReceiversReply(wait.frame, receiver.take_time())

    async def _measure(self, round_id: str, order: Measurement) -> Clicks:
        path = (*pm.train_path(self._end.link.id, round_id, order.train_number), "clicks")
        body = msgspec.msgpack.encode(order.reception)
        reply = await self._end.channel.call("POST", path, body, seconds=25, size_limit=64 << 20)
        return decode(reply.content, Clicks)
