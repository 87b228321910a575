"""The end that draws each key, and so keeps the schedule."""

import asyncio
import contextlib
import hmac

from qkdnet_apps.rekey.guard import Guard
from qkdnet_apps.rekey.memory import HeldKey, now
from qkdnet_apps.rekey.talk import (
    Declined,
    Hello,
    Installed,
    Offer,
    Proved,
    hear,
    proof,
    say,
    trouble,
)
from qkdnet_apps.rekey.vpn import VpnError
from qkdnet_apps.tunnel.dialler import Dialler
from qkdnet_apps.tunnel.session import Session
from qkdnet_apps.tunnel.sockets import TunnelError
from qkdnet_client import KeyServiceError
from qkdnet_client.drawing import Drawing

_LONGEST_PAUSE_SECONDS = 5.0


class Master:
    """`expected` is what the slave must say of itself."""

    def __init__(self, guard: Guard, dialler: Dialler, keys: Drawing, expected: Hello) -> None:
        self._guard, self._dialler, self._keys, self._expected = guard, dialler, keys, expected

    async def run(self) -> None:
        guard = self._guard
        while True:
            began = now()
            try:
                await self._rekey()
                pause = began + guard.period - now()
            except (TunnelError, VpnError, KeyServiceError, OSError) as error:
                guard.complain(trouble(error))
                pause = min(guard.period / 4, _LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(pause)

    async def _rekey(self) -> None:
        """A key is offered until it is proved or declined for good, so the ends cannot drift."""
        guard = self._guard
        await guard.vpn.check()  # this and the peer come first, so that neither's absence costs key
        session = await self._dialler.dial()
        with contextlib.closing(session.socket):
            self._require_match(await hear(session))
            if not (key := guard.unproved):
                (drawn,) = await self._keys.draw()
                guard.hold(key := HeldKey.of(drawn))
            await self._offer(session, key)
            async with guard.trying(key):
                try:
                    await guard.vpn.reconnect()
                except VpnError as error:
                    say(session, Declined(str(error)[:1000], is_final=False))
                    raise
            say(session, Proved())

    async def _offer(self, session: Session, key: HeldKey) -> None:
        say(session, Offer(key.id, proof(key.value, session, "master")))
        match await hear(session):
            case Installed(shown) if hmac.compare_digest(shown, proof(key.value, session, "slave")):
                return
            case Declined(reason, is_final):
                if is_final:
                    self._guard.hold(None)
                raise TunnelError(f"the peer declined: {reason}")
        raise TunnelError("the peer has not shown that it has the key")

    def _require_match(self, hello: object) -> None:
        own = self._expected
        if not isinstance(hello, Hello):
            raise TunnelError("the peer did not begin with its hello")
        if (hello.master, hello.slave) != (own.master, own.slave):
            raise TunnelError(
                f"the peer has --sae {hello.slave} and --peer {hello.master}, and this end needs "
                f"{own.slave} and {own.master}"
            )
        if hello.period < own.period:
            raise TunnelError(f"the peer has --every {hello.period:g}; give both ends the same")
