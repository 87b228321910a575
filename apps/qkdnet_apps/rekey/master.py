"""The end that draws each key, and so keeps the schedule."""

import asyncio
import contextlib
import hmac

from qkdnet_apps.rekey import talk
from qkdnet_apps.rekey.guard import Guard
from qkdnet_apps.rekey.memory import HeldKey
from qkdnet_apps.rekey.vpn import VpnError
from qkdnet_apps.tunnel.dialler import Dialler
from qkdnet_apps.tunnel.session import Session
from qkdnet_apps.tunnel.sockets import TunnelError, reason_for
from qkdnet_client import KeyServiceError
from qkdnet_client.drawing import Drawing
from qkdnet_service.host import HOST

_LONGEST_PAUSE_SECONDS = 5.0


class Master:
    """`expected` is what the slave must say of itself."""

    def __init__(self, guard: Guard, dialler: Dialler, keys: Drawing, expected: talk.Hello) -> None:
        self._guard, self._dialler, self._keys, self._expected = guard, dialler, keys, expected
        self._wasted = 0  # keys in a row that the slave could not use

    async def run(self) -> None:
        guard = self._guard
        while True:
            began = HOST.uptime()
            try:
                await self._rekey()
                pause = began + guard.period - HOST.uptime()
            except (TunnelError, VpnError, KeyServiceError, OSError) as error:
                guard.complain(reason_for(error))
                pause = min(guard.period / 4, _LONGEST_PAUSE_SECONDS)
                pause = min(guard.period, pause * 2 ** min(self._wasted, 20))
            await asyncio.sleep(pause)

    async def _rekey(self) -> None:
        """A key is offered until it is proved or declined for good, so the ends cannot drift."""
        guard = self._guard
        await guard.vpn.check()  # this and the peer come first, so that neither's absence costs key
        session = await self._dialler.dial()
        with contextlib.closing(session.socket):
            self._require_match(await talk.hear(session, talk.Hello))
            if not (key := guard.unproved):
                guard.hold(key := HeldKey.of(await self._keys.draw()))
            await self._offer(session, key)
            async with guard.trying(key):
                try:
                    await guard.vpn.reconnect()
                except VpnError as error:
                    talk.say(session, talk.Declined(str(error)[:1000], is_final=False))
                    raise
            talk.say(session, talk.Proved())

    async def _offer(self, session: Session, key: HeldKey) -> None:
        talk.say(session, talk.Offer(key.id, talk.proof(key.value, session, "master")))
        try:
            fetched = await talk.hear(session, talk.Fetched)
        except talk.PeerDeclined as declined:
            if declined.is_final:
                self._wasted += 1
                self._guard.hold(None)
            raise
        if not hmac.compare_digest(fetched.proof, talk.proof(key.value, session, "slave")):
            raise TunnelError("the peer has not shown that it has the key")
        self._wasted = 0
        talk.say(session, talk.Install())
        await talk.hear(session, talk.Installed)

    def _require_match(self, hello: talk.Hello) -> None:
        own = self._expected
        if (hello.master, hello.slave) != (own.master, own.slave):
            raise TunnelError(
                f"the peer has --sae {hello.slave} and --peer {hello.master}, and this end needs "
                f"{own.slave} and {own.master}"
            )
        if hello.period < own.period:
            raise TunnelError(f"the peer has --every {hello.period:g}; give both ends the same")
