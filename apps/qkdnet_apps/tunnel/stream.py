"""A carried TCP stream, which moves from one session to the next as keys are renewed.

Each direction moves by itself, so one that is blocked does not hold up the other.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable

from qkdnet_apps.tunnel.session import Frame, Session
from qkdnet_apps.tunnel.sockets import Socket, TunnelError

# Each unread session is a socket buffer, so without a limit a slow reader would slow nobody.
_MOST_UNREAD_SESSIONS = 16


class Stream:
    """No more than `allowance` bytes go in each direction under one key."""

    def __init__(self, local: Socket, first: Session, allowance: int) -> None:
        self._local, self._allowance = local, allowance
        self._sessions = deque([first])  # read from the first, and written to the last
        self._sent = self._received = 0
        self._retiring: dict[Socket, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()
        self._has_sent_all = self._has_received_all = self.is_over = self.was_reset = False
        self.bytes_sent = self.bytes_received = 0

    @property
    def session(self) -> Session:
        return self._sessions[-1]

    def move_to(self, session: Session) -> None:
        self.session.send(Frame.SWITCH)
        self._sessions.append(session)
        self._sent = 0
        self._announce()

    async def until_key_is_spent(self) -> None:
        def is_spent() -> bool:
            received = self._received if len(self._sessions) == 1 else 0
            return max(self._sent, received) >= self._allowance

        await self._until(is_spent)

    async def until_there_is_room(self) -> None:
        await self._until(lambda: len(self._sessions) < _MOST_UNREAD_SESSIONS or self.is_over)

    async def until_both_directions_end(self) -> None:
        await self._until(lambda: self._has_sent_all and self._has_received_all)

    async def send_all(self) -> None:
        while data := await self._read_local():
            while data:
                await self._until(lambda: self._sent < self._allowance)
                room = self._allowance - self._sent
                part, data = data[:room], data[room:]
                self.session.send(Frame.DATA, part)
                self._sent += len(part)
                self.bytes_sent += len(part)
                self._announce()
                await self.session.socket.drain()
        if data is not None:
            self.session.send(Frame.END)
        self._has_sent_all = True
        self._pass_on_reset()
        self._announce()

    async def receive_all(self, expect_key: Callable[[bytes], object] | None = None) -> None:
        """Until DONE, which only a server sends."""
        while True:
            match await self._sessions[0].receive():
                case Frame.DATA, data if not self._has_received_all:
                    self._received += len(data)
                    self.bytes_received += len(data)
                    await self._local.pass_on(data)
                    self._pass_on_reset()
                case Frame.SWITCH, _:
                    await self._until(lambda: len(self._sessions) > 1)
                    self._retire(self._sessions.popleft().socket)
                    self._received = 0
                case Frame.END, _:
                    self._local.finish_writing()
                    self._has_received_all = True
                case Frame.DONE, _ if self._has_received_all:
                    return
                case Frame.RESET, _:
                    await self._local.until_delivered()
                    raise TunnelError("the far side of the tunnel was reset")
                case Frame.NEXT_KEY, notice if expect_key:
                    expect_key(notice)
                case kind, _:
                    raise TunnelError(f"the peer sent frame {kind} out of turn")
            self._announce()

    def end(self, *, cleanly: bool) -> None:
        self.is_over = True
        for socket in (
            self._local,
            *self._retiring,
            *(session.socket for session in self._sessions),
        ):
            (socket.close if cleanly else socket.reset)()
        self._announce()

    async def _read_local(self) -> bytes | None:
        """None after a reset."""
        with contextlib.suppress(OSError):
            return await self._local.read()
        return None

    def _pass_on_reset(self) -> None:
        """In a frame, since a reset of the session would overtake the data. The peer hangs up."""
        if self._local.has_gone and self._has_sent_all and not self.was_reset:
            self.session.send(Frame.RESET)
            self.was_reset = True

    def _retire(self, socket: Socket) -> None:
        """The peer may not have read all yet, and the kernel soon gives up on a closed socket."""

        async def close_after_peer() -> None:
            with contextlib.suppress(OSError):
                socket.finish_writing()
                await socket.read()
            socket.close()
            del self._retiring[socket]

        self._retiring[socket] = asyncio.create_task(close_after_peer())

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._changed.wait()
