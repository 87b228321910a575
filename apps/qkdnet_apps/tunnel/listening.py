"""Runs either end of the tunnel until a signal."""

import asyncio
import contextlib
import logging
import signal

from prometheus_client import start_http_server

from qkdnet._service.config import StateError
from qkdnet_apps.tunnel.client import Client
from qkdnet_apps.tunnel.server import Server
from qkdnet_apps.tunnel.sockets import Address, Socket


async def listen(end: Client | Server, address: Address, metrics: Address | None) -> None:
    connections: set[asyncio.Task[None]] = set()

    def connected(socket: Socket) -> None:
        connections.add(task := asyncio.create_task(end.carry(socket)))
        task.add_done_callback(connections.discard)

    try:
        listener = await Socket.listen(connected, **address._asdict(), backlog=1024)
    except OSError as error:
        raise StateError(f"cannot listen on {address}: {error.strerror}") from None
    fields = {"address": str(Address(*listener.sockets[0].getsockname()[:2]))}
    if metrics:
        try:
            exporter, _ = start_http_server(metrics.port, metrics.host)
        except OSError as error:
            raise StateError(f"cannot serve metrics on {metrics}: {error.strerror}") from None
        fields["metrics"] = f"http://{metrics._replace(port=exporter.server_port)}/metrics"

    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    logging.info("listening", extra=fields)
    await stopping.wait()
    listener.close()
    for task in list(connections):
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task
    logging.info("stopped", extra={"counts": end.journal.counts})
