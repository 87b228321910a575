"""A connection that has left HTTP for frames, and still counts in its server's limits and stop."""

import asyncio
from collections.abc import Coroutine
from typing import Any, NamedTuple

from starlette.types import ASGIApp
from uvicorn.server import ServerState

from qkdnet_service.connection_limits import ConnectionLimit, HeldConnection


class Handover(NamedTuple):
    app: ASGIApp
    state: dict[str, Any]  # what the application is told of its client
    expires: float  # the client's certificate, which TLS looks at only in the handshake
    limit: ConnectionLimit
    server: ServerState


class TakenOver(asyncio.Protocol):
    def __init__(self, handover: Handover) -> None:
        super().__init__()
        self._app, self._state, self._expires, self._limit, self._server = handover
        self._answering: set[asyncio.Task[None]] = set()
        self._is_stopping = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.transport = transport
        self._counted = HeldConnection(
            self._state["client"], transport.abort, lambda: bool(self._answering)
        )
        self._limit.take(self._counted)
        self._server.connections.add(self)  # type: ignore[arg-type]

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(self)
        self._limit.free(self._counted)
        del self._counted  # it refers to this, and the collector seldom runs

    def shutdown(self) -> None:
        """It takes no more requests. Those under way have the server's second of grace."""
        self._is_stopping = True
        if not self._answering:
            self.transport.close()
            self._server.connections.discard(self)  # an idle client may never end its side

    def _begin(self, answer: Coroutine[None, None, None]) -> asyncio.Task[None]:
        self._limit.use(self._counted)
        task = asyncio.create_task(answer)
        self._answering.add(task)
        self._server.tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._answering.discard(task)
        self._server.tasks.discard(task)
        if self._is_stopping and not self._answering:
            self.transport.close()
