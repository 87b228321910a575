"""What a running network listens on, and connections to one chosen process behind a port."""

import gc
import http.client
import runpy
import shutil
import socket
from typing import NamedTuple

import psutil
import pytest
import uvloop
from fastapi.routing import iter_route_contexts

from harness import eventually, title_of
from qkdnet_node import starting
from qkdnet_service import serving
from qkdnet_service.config import ServiceFolder


class Listener(NamedTuple):
    service: str
    has_tls: bool
    port: int
    routes: list[str]  # as in "GET /healthz"


def listeners_of(network, scratch):
    """Starts each service again on a copy of its folder, and stops it just before it listens."""
    found = []
    for name, process in network.services().items():
        module, folder = title_of(process)
        copy = shutil.copytree(folder, scratch / name, ignore=shutil.ignore_patterns("*.db*"))
        found += [
            Listener(name, bool(listener.tls), listener.port, _routes(listener.app))
            for listener in _start(module, ServiceFolder(copy))
        ]
    return found


def _start(module, folder):
    found = []

    async def serve(listeners, background=()):
        found.extend(listeners)
        for work in background:
            work.close()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(serving, "run_service", lambda _, start: uvloop.run(start(folder)))
        patch.setattr(serving, "serve", serve)
        patch.setattr(gc, "disable", lambda: None)
        patch.setattr(starting, "serve", serve)
        patch.setattr(starting, "start_logging", lambda _: None)
        runpy.run_module(module)
    return found


def _routes(app):
    """A mounted folder names no methods."""
    return [
        f"{method} {route.path}"
        for route in iter_route_contexts(app.routes)
        for method in sorted(route.methods or ["GET"])
    ]


def processes_by_port(network):
    found = {}
    for process in psutil.Process(network.process.pid).children(recursive=True):
        for connection in process.net_connections():
            if connection.status == psutil.CONN_LISTEN:
                found.setdefault(connection.laddr.port, []).append(process)
    return found


class Connection(http.client.HTTPConnection):
    """To `process`, though it may share its port with `rivals`."""

    def __init__(self, port, tls, process, rivals):
        super().__init__("127.0.0.1", port)
        self._tls, self._process, self._rivals = tls, process, rivals

    def go_on_with_any_process(self):
        self.close()
        self._rivals = ()

    def connect(self):
        self.sock = eventually(self._dial)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            self.sock = self._tls.wrap_socket(self.sock, server_hostname=self.host)

    def _dial(self):
        """The system spreads connections as it likes."""
        dialled = socket.create_connection((self.host, self.port), timeout=30)

        def acceptor():
            for process in (self._process, *self._rivals):
                if any(c.raddr == dialled.getsockname() for c in process.net_connections("tcp4")):
                    return process
            return None

        if not self._rivals or eventually(acceptor) == self._process:
            return dialled
        return dialled.close()
