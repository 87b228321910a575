"""Runs a service: its listeners, its background work, its log and its exit."""

import argparse
import asyncio
import contextlib
import logging
import os
import signal
import ssl
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvicorn
import uvloop
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from qkdnet._service.config import ServiceFolder, StateError
from qkdnet._service.identity import Identity

Work = Coroutine[Any, Any, None]


@dataclass(frozen=True)
class Listener:
    """With a folder, it demands a client certificate from the network's authority."""

    app: FastAPI
    host: str
    port: int
    tls: ServiceFolder | None = None


def run_service(start: Callable[[ServiceFolder], Work]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--exit-with-stdin", action="store_true")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    os.umask(0o077)
    if arguments.exit_with_stdin:
        threading.Thread(target=_exit_with_stdin, daemon=True).start()
    try:
        uvloop.run(start(ServiceFolder(arguments.folder)))
    except StateError as error:
        sys.exit(str(error))


async def serve(listeners: Sequence[Listener], background: Sequence[Work] = ()) -> None:
    """Until a signal. A failure in the background ends the process, for its supervisor to see."""
    servers = [_Server(_configure(listener)) for listener in listeners]

    def stop() -> None:
        for server in servers:
            server.should_exit = True

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    async with asyncio.TaskGroup() as group:
        workers = [group.create_task(work) for work in background]
        await asyncio.wait([group.create_task(server.serve()) for server in servers])
        for worker in workers:
            worker.cancel()


def _exit_with_stdin() -> None:
    """The supervisor holds the other end, so no service outlives it, even after `kill -9`."""
    while os.read(0, 1):
        pass
    os._exit(0)


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `serve` stops all of a process's servers together


class _IdentifyingProtocol(HttpToolsProtocol):
    """uvicorn leaves the client's certificate out of the ASGI scope; this adds its identity."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        identity = Identity.from_peer_certificate(transport.get_extra_info("peercert"))
        self.app_state = {**self.app_state, "identity": identity}
        super().connection_made(transport)


def _configure(listener: Listener) -> uvicorn.Config:
    tls = _server_context(listener.tls) if listener.tls else None
    return uvicorn.Config(
        listener.app,
        host=listener.host,
        port=listener.port,
        http=_IdentifyingProtocol,
        ws="none",
        lifespan="off",
        ssl_context_factory=(lambda config, default: tls) if tls else None,
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # outlasts clients' idle limits, so they are the ones to close
        timeout_graceful_shutdown=1,
    )


def _server_context(folder: ServiceFolder) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(folder.authority)
    context.load_cert_chain(folder.certificate, folder.private_key)
    return context
