"""The tunnel's client: it takes plain connections, draws the keys and decides when to rekey."""

import asyncio
import contextlib
import time

from qkdnet_apps.tunnel import modes
from qkdnet_apps.tunnel.dialler import Dialler
from qkdnet_apps.tunnel.journal import Journal
from qkdnet_apps.tunnel.session import HANDSHAKE_SECONDS, Frame, Session
from qkdnet_apps.tunnel.sockets import Address, Socket, TunnelError
from qkdnet_apps.tunnel.stream import Stream
from qkdnet_apps.tunnel.supply import NoKey

_SECONDS_A_REKEY_WAITS_FOR_KEY = 10.0


class Client:
    def __init__(self, dialler: Dialler, rekey_bytes: int, rekey_seconds: float) -> None:
        self._dialler = dialler
        self._rekey_bytes, self._rekey_seconds = rekey_bytes, rekey_seconds
        self.journal = Journal(dialler.mode)

    async def carry(self, local: Socket) -> None:
        session = stream = None
        try:
            session = await self._dialler.dial()
            await self._begin(session, Frame.OPEN, self._rekey_bytes.to_bytes(8))
            stream = Stream(local, session, self._rekey_bytes)
            self.journal.keyed("opened", local.peer, session)
            async with asyncio.TaskGroup() as group:
                group.create_task(stream.send_all())
                rekeying = group.create_task(self._keep_keys_fresh(stream, local.peer, group))
                group.create_task(self._prepare_next_key(stream))
                await stream.receive_all()
                rekeying.cancel()
                local.close()
            stream.end(cleanly=True)
            mode = stream.session.mode
            self.journal.closed(local.peer, mode, stream.bytes_sent, stream.bytes_received)
        except* (TunnelError, OSError) as errors:
            # Resetting connections at any stage could serve to empty the pool.
            last = stream.session if stream else session
            if last and last.key_id and self._dialler.supply and not errors.subgroup(NoKey):
                self._dialler.supply.note_waste()
            self.journal.failed(local.peer, stream.session.mode if stream else None, errors)
        finally:
            local.reset()
            if stream:
                stream.end(cleanly=False)

    async def _begin(self, session: Session, kind: Frame, content: bytes) -> None:
        try:
            session.send(kind, content)
            answer: int = Frame.WAIT
            while answer == Frame.WAIT:
                async with asyncio.timeout(HANDSHAKE_SECONDS + 1):
                    answer, reason = await session.receive()
            if answer != Frame.READY:
                raise TunnelError(f"the server says: {reason[:200].decode(errors='replace')}")
        except BaseException:
            session.socket.reset()
            raise

    async def _prepare_next_key(self, stream: Stream) -> None:
        supply = self._dialler.supply
        if supply and (key_id := await supply.draw_spare()):
            stream.session.send(Frame.NEXT_KEY, modes.key_notice(key_id, supply.master))

    async def _keep_keys_fresh(
        self, stream: Stream, origin: Address, group: asyncio.TaskGroup
    ) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._rekey_seconds):
                    await stream.until_key_is_spent()
            await stream.until_there_is_room()
            session = await self._dial_patiently()
            await self._begin(session, Frame.RESUME, stream.session.token)
            stream.move_to(session)
            self.journal.keyed("rekeyed", origin, session)
            group.create_task(self._prepare_next_key(stream))

    async def _dial_patiently(self) -> Session:
        deadline = time.monotonic() + _SECONDS_A_REKEY_WAITS_FOR_KEY
        while True:
            try:
                return await self._dialler.dial()
            except NoKey:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(1.0)
