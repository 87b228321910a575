"""The end that fetches each key by its ID."""

import asyncio
import contextlib
import hmac

from qkdnet_apps.rekey import talk
from qkdnet_apps.rekey.guard import Guard
from qkdnet_apps.rekey.memory import HeldKey
from qkdnet_apps.rekey.vpn import KEY_BITS, VpnError
from qkdnet_apps.tunnel.acceptor import Acceptor
from qkdnet_apps.tunnel.session import HANDSHAKE_SECONDS, Session
from qkdnet_apps.tunnel.sockets import Socket, TunnelError, reason_for
from qkdnet_client import AsyncKeyClient, BadRequest, KeyServiceError
from qkdnet_client.drawing import cut
from qkdnet_service.refusal_log import REFUSALS, Refused


class Slave:
    def __init__(
        self, guard: Guard, acceptor: Acceptor, kme: AsyncKeyClient, hello: talk.Hello
    ) -> None:
        self._guard, self._acceptor, self._kme, self._hello = guard, acceptor, kme, hello
        self._answering: asyncio.Task[object] | None = None

    async def carry(self, socket: Socket) -> None:
        with contextlib.closing(socket):
            try:
                async with asyncio.timeout(HANDSHAKE_SECONDS):
                    session, _ = await self._acceptor.accept(socket)
            except (TunnelError, OSError) as error:
                REFUSALS.note(Refused(socket.peer.host, reason_for(error)))
                return
            await self._take_turn()
            try:
                await self._answer(session)
            except (TunnelError, VpnError, OSError) as error:
                self._guard.complain(reason_for(error))

    async def _take_turn(self) -> None:
        """The master has one session at a time, so it has given up on any other."""
        earlier, self._answering = self._answering, asyncio.current_task()
        if earlier and earlier.cancel():
            await asyncio.wait([earlier])

    async def _answer(self, session: Session) -> None:
        talk.say(session, self._hello)
        try:
            offer = await talk.hear(session, talk.Offer)
        except TunnelError:
            raise TunnelError("the peer offered none; its log has the cause") from None
        try:
            key = await self._key_of(offer, session)
            talk.say(session, talk.Fetched(talk.proof(key.value, session, "slave")))
            await talk.hear(session, talk.Install)
            async with self._guard.trying(key):
                talk.say(session, talk.Installed())
                await talk.hear(session, talk.Proved)
        except (KeyServiceError, VpnError, _DifferentKeys) as error:
            talk.say(
                session,
                talk.Declined(str(error)[:1000], isinstance(error, BadRequest | _DifferentKeys)),
            )
            raise TunnelError(str(error)) from None

    async def _key_of(self, offer: talk.Offer, session: Session) -> HeldKey:
        if not ((key := self._guard.unproved) and key.id == offer.key_id):
            await self._guard.vpn.check()
            (fetched,) = await self._kme.fetch_keys(self._hello.master, [offer.key_id])
            key = HeldKey.of(cut(fetched, KEY_BITS))
        if not hmac.compare_digest(offer.proof, talk.proof(key.value, session, "master")):
            raise _DifferentKeys("the two KMEs gave different keys for one ID")
        self._guard.hold(key)
        return key


class _DifferentKeys(Exception):
    pass
