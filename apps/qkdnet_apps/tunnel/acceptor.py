"""The server's half of a handshake. It never draws a key: it only fetches by ID."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field

from qkdnet_apps.tunnel import modes
from qkdnet_apps.tunnel.session import Phases, Session
from qkdnet_apps.tunnel.sockets import Socket, TunnelError
from qkdnet_client import AsyncKeyClient, Key, KeyServiceError
from qkdnet_client.drawing import cut
from qkdnet_kernel import rustls

_HANDSHAKE_FAILURE = bytes.fromhex("15 0303 0002 02 28")  # a fatal alert; RFC 8446, section 6
_MOST_EXPECTED_KEYS = 1024


@dataclass(frozen=True)
class Acceptor:
    """`accepted` are modes, the best first. `masters` are the SAEs whose keys it may fetch."""

    credentials: rustls.Credentials
    accepted: tuple[modes.Mode, ...]
    kme: AsyncKeyClient | None = None
    masters: Collection[str] = ()
    anonymous_clients: bool = False
    _expected: dict[tuple[str, str], asyncio.Task[Key | str]] = field(default_factory=dict)

    async def accept(self, socket: Socket) -> tuple[Session, bool]:
        """The session, and whether its client speaks in frames."""
        greeting, unread, phases = rustls.Greeting(), None, Phases()
        try:
            while unread is None:
                if not (wire := await socket.read()):
                    raise TunnelError("the peer left without a hello")
                unread = greeting.receive(wire)
            mode, group = self._choose(greeting.groups)
            with phases.timing("key"):
                key = await self._key_of(greeting.protocols) if mode == "hybrid" else None
            chosen = [modes.FRAMED] if modes.FRAMED in greeting.protocols else []
            with phases.timing("hello"):
                tls = greeting.answer(
                    self.credentials,
                    group,
                    chosen,
                    key.value if key else None,
                    self.anonymous_clients,
                )
        except (rustls.TlsError, TunnelError) as error:
            socket.write(greeting.alert or _HANDSHAKE_FAILURE)
            raise TunnelError(str(error)) from None
        session = Session(socket, tls, mode, group, key.id if key else None, phases)
        await session.shake_hands(unread)
        return session, bool(chosen)

    def _choose(self, offered: list[str]) -> tuple[modes.Mode, str]:
        for mode in self.accepted:
            for group in modes.GROUPS[mode]:
                if group in offered:
                    return mode, group
        offers = [mode for mode, groups in modes.GROUPS.items() if {*groups} & {*offered}]
        raise TunnelError(
            f"the client offers {' or '.join(offers) or 'no known group'}, "
            f"and this server accepts {' or '.join(self.accepted)}"
        )

    def expect(self, notice: bytes) -> "asyncio.Task[Key | str] | None":
        """Starts to fetch the key that a client has named, inside a session, for its next hello."""
        if not (named := modes.noticed_key([notice])) or named in self._expected:
            return None
        if len(self._expected) >= _MOST_EXPECTED_KEYS:
            del self._expected[next(iter(self._expected))]
        fetching = self._expected[named] = asyncio.create_task(self._fetch(*named))
        return fetching

    async def _key_of(self, protocols: list[bytes]) -> Key:
        if not (named := modes.noticed_key(protocols)):
            raise TunnelError("the hello names no QKD key")
        key = await (self._expected.pop(named, None) or self._fetch(*named))
        if isinstance(key, str):
            raise TunnelError(key)
        return key

    async def _fetch(self, key_id: str, master: str) -> Key | str:
        """The key, or why there is none."""
        if not self.kme or master not in self.masters:
            return f"the key is from SAE '{master[:64]}', which is not a --peer"
        try:
            return cut((await self.kme.fetch_keys(master, [key_id]))[0], modes.KEY_BITS)
        except KeyServiceError as error:
            return f"key {key_id} cannot be fetched: {error}"
