"""Runs either end of the tunnel until a signal."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from prometheus_client import make_asgi_app

from qkdnet_apps.tunnel.client import Client
from qkdnet_apps.tunnel.server import Server
from qkdnet_apps.tunnel.sockets import Address, Socket
from qkdnet_service.config import StateError
from qkdnet_service.connection_limits import ConnectionLimit, HeldConnection, allow_open_files
from qkdnet_service.interrupts import stop_event
from qkdnet_service.sockets import listening_socket

_FILES_PER_CONNECTION = 3  # its two sockets, and room for rekeying and the KME
_MOST_SCRAPERS = 8


@contextlib.asynccontextmanager
async def accepting(
    carry: Callable[[Socket], Coroutine[Any, Any, None]], address: Address
) -> AsyncIterator[Address]:
    """Gives the address that it has bound."""
    tasks: set[asyncio.Task[None]] = set()
    limit = ConnectionLimit("open connections", allow_open_files() // _FILES_PER_CONNECTION)

    def connected(socket: Socket) -> None:
        limit.take(
            connection := HeldConnection(socket.peer.host, socket.reset, is_busy=lambda: True)
        )
        if not socket.is_closing:
            tasks.add(task := asyncio.create_task(carry(socket)))
            task.add_done_callback(tasks.discard)
            task.add_done_callback(lambda _: limit.free(connection))

    try:
        listener = await Socket.listen(connected, **address._asdict(), backlog=1024)
    except OSError as error:
        raise StateError(f"cannot listen on {address}: {error.strerror}") from None
    try:
        yield Address(*listener.sockets[0].getsockname()[:2])
    finally:
        listener.close()
        for task in list(tasks):
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task


async def listen(end: Client | Server, address: Address, metrics: Address | None) -> None:
    stopping = stop_event()
    async with accepting(end.carry, address) as bound:
        fields = {"address": str(bound)}
        if metrics:
            port, exporting = _export_metrics(metrics, stopping)
            fields["metrics"] = f"http://{metrics._replace(port=port)}/metrics"
        logging.info("listening", extra=fields)
        await stopping.wait()
    if metrics:
        await exporting
    logging.info("stopped", extra={"counts": end.journal.counts})


def _export_metrics(address: Address, stopping: asyncio.Event) -> tuple[int, asyncio.Task[None]]:
    """Prometheus's own server would keep a thread and a file for each idle connection."""
    from qkdnet_service.serving import HttpServer, Listener  # slow to import

    try:
        bound = listening_socket(*address)
    except OSError as error:
        raise StateError(f"cannot serve metrics on {address}: {error.strerror}") from None
    server = HttpServer(Listener(make_asgi_app(), *address), _MOST_SCRAPERS, stopping)
    return bound.getsockname()[1], asyncio.create_task(server.serve([bound]))
