"""Runs a service: its listeners, its background work, its log and its exit."""

import argparse
import asyncio
import contextlib
import logging
import os
import signal
import ssl
import sys
from collections.abc import Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvicorn
import uvloop
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from qkdnet._service.client import close_connections
from qkdnet._service.config import ServiceFolder, StateError
from qkdnet._service.identity import Identity, generation_of
from qkdnet._service.lifeline import exit_with_stdin
from qkdnet._service.logs import start_logging

Work = Coroutine[Any, Any, None]

_MOST_HEAD_BYTES = 32 << 10
_MOST_CONNECTIONS = 900  # under the usual limit of 1,024 open files
_REQUEST_SECONDS = 60.0  # to arrive; the answer may take longer


@dataclass(frozen=True)
class Listener:
    """With a folder, it demands a client certificate from the network's authority."""

    app: FastAPI
    host: str
    port: int
    tls: ServiceFolder | None = None


def run_service(name: str, start: Callable[[ServiceFolder], Work]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--exit-with-stdin", action="store_true")
    arguments = parser.parse_args()
    start_logging(name)
    os.umask(0o077)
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
    servers = [_Server(_configure(listener)) for listener in listeners]

    def stop() -> None:
        for server in servers:
            server.should_exit = True

    logging.info("starting", extra={"ports": [listener.port for listener in listeners]})
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    async with asyncio.TaskGroup() as group:
        workers = [group.create_task(work) for work in background]
        await asyncio.wait([group.create_task(server.serve()) for server in servers])
        for worker in workers:
            worker.cancel()
    await close_connections()


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `serve` stops all of a process's servers together


class _Protocol(HttpToolsProtocol):
    """Adds what uvicorn lacks: the client's identity, and limits on an unfinished request."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        certificate = transport.get_extra_info("peercert") or {}
        self.app_state = {
            **self.app_state,
            "identity": Identity.from_peer_certificate(certificate),
            "generation": generation_of(int(certificate.get("serialNumber", "0"), 16)),
        }
        self._head_bytes: int | None = 0  # None while a body is being read
        self._deadline = self.loop.call_later(_REQUEST_SECONDS, transport.abort)
        super().connection_made(transport)
        if len(self.connections) > _MOST_CONNECTIONS:
            transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > _MOST_HEAD_BYTES:
            self.transport.abort()

    def on_message_begin(self) -> None:
        self._deadline.cancel()
        self._deadline = self.loop.call_later(_REQUEST_SECONDS, self.transport.abort)
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        self._deadline.cancel()
        super().on_message_complete()


def _configure(listener: Listener) -> uvicorn.Config:
    tls = _server_context(listener.tls) if listener.tls else None
    return uvicorn.Config(
        listener.app,
        host=listener.host,
        port=listener.port,
        http=_Protocol,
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
