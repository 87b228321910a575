"""The tunnel's client: it takes plain connections, draws the keys and decides when to rekey."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

from qkdnet_apps.tunnel import modes
from qkdnet_apps.tunnel.journal import Journal
from qkdnet_apps.tunnel.session import HANDSHAKE_SECONDS, Frame, Phases, Session
from qkdnet_apps.tunnel.sockets import Address, Socket, TunnelError
from qkdnet_apps.tunnel.stream import Stream
from qkdnet_apps.tunnel.supply import KeySupply, NoKey
from qkdnet_kernel import _tls

_SECONDS_A_REKEY_WAITS_FOR_KEY = 10.0


@dataclass(frozen=True)
class Dialler:
    """Only the hybrid mode has a `supply`."""

    server: Address
    server_name: str
    credentials: _tls.Credentials
    mode: modes.Mode
    combiner: modes.Combiner = "concatenation"
    supply: KeySupply | None = None

    async def dial(self) -> Session:
        # The key comes second, so a server that is down costs none.
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            socket = await Socket.connect(self.server)
        try:
            return await self._shake_hands(socket)
        except BaseException:
            socket.close()
            raise

    async def _shake_hands(self, socket: Socket) -> Session:
        phases, mode, protocols, key = Phases(), self.mode, [modes.FRAMED], None
        if self.supply:
            with phases.timing("key"):
                key = await self.supply.take()
            if key:
                protocols.append(modes.key_notice(key.id, self.supply.master))
            else:
                mode = "post-quantum"
        group = modes.client_group(mode, self.combiner)
        with phases.timing("hello"):
            tls = self.credentials.connect(
                self.server_name, group, protocols, key.value if key else None
            )
        session = Session(socket, tls, mode, group, key.id if key else None, phases)
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                await session.shake_hands()
        except (TunnelError, OSError):
            if self.supply and key:
                self.supply.note_waste()
            raise
        return session


class Client:
    def __init__(self, dialler: Dialler, rekey_bytes: int, rekey_seconds: float) -> None:
        self._dialler = dialler
        self._rekey_bytes, self._rekey_seconds = rekey_bytes, rekey_seconds
        self._chores: set[asyncio.Task[None]] = set()
        self.journal = Journal(dialler.mode)

    async def carry(self, local: Socket) -> None:
        stream = None
        try:
            session = await self._dialler.dial()
            async with asyncio.timeout(2 * HANDSHAKE_SECONDS):
                await self._begin(session, Frame.OPEN, self._rekey_bytes.to_bytes(8))
            stream = Stream(local, session, self._rekey_bytes)
            self.journal.keyed("opened", local.peer, session)
            async with asyncio.TaskGroup() as group:
                work = stream.send_all(), self._keep_keys_fresh(stream, local.peer)
                tasks = [group.create_task(job) for job in work]
                await stream.receive_all()
                for task in tasks:
                    task.cancel()
            stream.end(cleanly=True)
            mode = stream.session.mode
            self.journal.closed(local.peer, mode, stream.bytes_sent, stream.bytes_received)
        except* (TunnelError, OSError) as errors:
            self.journal.failed(local.peer, stream.session.mode if stream else None, errors)
        finally:
            local.reset()
            if stream:
                stream.end(cleanly=False)

    async def _begin(self, session: Session, kind: Frame, content: bytes) -> None:
        try:
            session.send(kind, content)
            answer, reason = await session.receive()
            if answer != Frame.READY:
                raise TunnelError(f"the server says: {reason[:200].decode(errors='replace')}")
        except BaseException:
            session.socket.reset()
            raise
        if supply := self._dialler.supply:
            self._chores.add(chore := asyncio.create_task(supply.draw_spare()))
            chore.add_done_callback(self._chores.discard)

    async def _keep_keys_fresh(self, stream: Stream, origin: Address) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._rekey_seconds):
                    await stream.until_key_is_spent()
            await stream.until_there_is_room()
            session = await self._dial_patiently()
            await self._begin(session, Frame.RESUME, stream.session.token)
            stream.move_to(session)
            self.journal.keyed("rekeyed", origin, session)

    async def _dial_patiently(self) -> Session:
        deadline = time.monotonic() + _SECONDS_A_REKEY_WAITS_FOR_KEY
        while True:
            try:
                return await self._dialler.dial()
            except NoKey:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(1.0)
