"""Runs a service: its listeners, its background work, its log and its exit."""

import argparse
import asyncio
import contextlib
import gc
import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvicorn
import uvloop
from starlette.types import ASGIApp

from qkdnet_service.client import close_connections
from qkdnet_service.config import ServiceFolder, StateError
from qkdnet_service.connection_limits import ConnectionLimit, allow_open_files
from qkdnet_service.connections import IDLE_SECONDS, Connection
from qkdnet_service.heap import fit_heap_to_load, share_one_heap
from qkdnet_service.installation import use_installed_plugins
from qkdnet_service.interrupts import stop_event
from qkdnet_service.logs import start_logging
from qkdnet_service.parent_process import exit_with_stdin
from qkdnet_service.sockets import listening_socket
from qkdnet_service.tasks import Work
from qkdnet_service.tls.connection import TlsConnection
from qkdnet_service.tls.gates import Gate
from qkdnet_service.trunk_serving import Shortcut
from qkdnet_service.web.overload import ShareRequests

_MOST_CONNECTIONS_EACH = 900  # docs/limits.md lists what follows from it


@dataclass(frozen=True)
class Listener:
    """Without `tls` it speaks plain HTTP."""

    app: ASGIApp
    host: str
    port: int
    tls: Gate | None = None
    is_shared: bool = False  # with other processes, among which the system spreads the connections
    has_frames: bool = False  # it speaks ETSI GS QKD 004 too, and takes neighbours' trunks
    shortcut: Shortcut | None = None

    def sockets(self) -> list[socket.socket] | None:
        if not self.is_shared:
            return None
        return [listening_socket(self.host, self.port, reuse_port=True)]


def run_service(name: str, start: Callable[[ServiceFolder], Work]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--exit-with-stdin", action="store_true")
    arguments = parser.parse_args()
    start_logging(name)
    use_installed_plugins()
    os.umask(0o077)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # more would only spin
    gc.freeze()  # or each full collection would walk the imported modules, and hold requests up
    gc.enable()
    share_one_heap()
    if arguments.exit_with_stdin:
        exit_with_stdin()
    try:
        uvloop.run(start(ServiceFolder(arguments.folder)))
    except StateError as error:
        logging.critical("%s", error)
        sys.exit(1)
    except Exception as error:
        logging.exception("the service failed: %r", error)
        sys.exit(1)


async def serve(listeners: Sequence[Listener], background: Sequence[Work] = ()) -> None:
    """Until a signal. A failure in the background ends the process, for its supervisor to see."""
    stopping = stop_event()
    # A listener holds three times this, which leaves a quarter of the files for the service's work.
    each = min(_MOST_CONNECTIONS_EACH, allow_open_files() // 4 // len(listeners))
    servers = [HttpServer(listener, each, stopping) for listener in listeners]
    logging.info("starting", extra={"ports": [listener.port for listener in listeners]})
    async with asyncio.TaskGroup() as group:
        workers = [group.create_task(work) for work in (*background, fit_heap_to_load())]
        pairs = zip(servers, listeners, strict=True)
        await asyncio.wait([group.create_task(server.serve(at.sockets())) for server, at in pairs])
        for worker in workers:
            worker.cancel()
    await close_connections()


class HttpServer(uvicorn.Server):
    def __init__(self, listener: Listener, connections_each: int, stopping: asyncio.Event) -> None:
        super().__init__(_configure(listener, connections_each))
        self._stopping = stopping

    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second, to look for a signal and renew the date."""
        await self._stopping.wait()

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `serve` stops all of a process's servers together


def _configure(listener: Listener, connections_each: int) -> uvicorn.Config:
    arriving = ConnectionLimit("connections that have not said who they are", connections_each)
    admitted = ConnectionLimit("open connections", 2 * connections_each, connections_each)

    def connect(**arguments: Any) -> asyncio.Protocol:
        http = Connection(arriving, admitted, listener.has_frames, listener.shortcut, **arguments)
        return TlsConnection(listener.tls.handshake(), http, arriving) if listener.tls else http

    return uvicorn.Config(
        ShareRequests(listener.app),
        host=listener.host,
        port=listener.port,
        http=connect,  # type: ignore[arg-type]
        ws="none",
        interface="asgi3",
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=1,
    )
