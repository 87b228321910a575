"""Calls from one service to another: a deadline, a size limit, no proxy, no repeated POST."""

import asyncio
import json
import ssl
import weakref
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote, urlsplit

from qkdnet_service.config import ServiceFolder, StateError
from qkdnet_service.errors import CODE_HEADER, CallFailed, ServerRevoked
from qkdnet_service.http_calls import HttpCalls, TooLong
from qkdnet_service.runtime import Reply
from qkdnet_service.tls.identity import Identity
from qkdnet_service.tls.revocations import client_context, revocations_in
from qkdnet_service.trunk import ROUTES, Trunk

CONNECT_SECONDS = 2.0

closers: list[Callable[[], Awaitable[None]]] = []  # of other clients' connections
_clients: weakref.WeakSet["ServiceClient"] = weakref.WeakSet()


class ServiceClient:
    """Without a folder to take certificates from, it speaks plain HTTP."""

    def __init__(self, url: str, server: Identity, folder: ServiceFolder | None = None) -> None:
        self._url, self._server, self._folder = urlsplit(url), server, folder
        self._tls: ssl.SSLContext | None = client_context(folder) if folder else None
        self._generation = 0  # of the server's credentials, when the connections were made
        self._http, self._trunk = HttpCalls(self._dial, self._url.netloc), Trunk(self._dial)
        _clients.add(self)

    async def call(
        self,
        method: str,
        path: tuple[str, ...],
        content: bytes | str = b"",
        *,
        seconds: float = 10.0,
        size_limit: int = 32 << 20,
    ) -> Reply:
        # A connection that is open may lead to whoever has the server's old certificate.
        if (generation := self._servers_generation()) != self._generation:
            self._generation = generation
            self.disconnect()
        name, body = self._server.name, content.encode() if isinstance(content, str) else content
        try:
            if path[0] == ROUTES:
                answer = await self._trunk.request(path[1], body, seconds, size_limit)
            else:
                target = "".join(f"/{quote(segment, safe='')}" for segment in path)
                async with asyncio.timeout(seconds):
                    answer = await self._http.request(method, target, body, size_limit)
        except TooLong:
            raise CallFailed(f"{name} sent more than {size_limit} bytes") from None
        except TimeoutError:
            raise CallFailed(f"{name} did not answer within {seconds:g} s") from None
        except OSError as error:
            raise CallFailed(f"{name} cannot be reached ({type(error).__name__})") from None
        if not 200 <= answer.status < 300:
            code = answer.headers.get(CODE_HEADER.lower())
            raise CallFailed(f"{name}: {_complaint(answer.body)}", code)
        return Reply(answer.body, answer.headers)

    def disconnect(self) -> None:
        self._http.close()
        self._trunk.close()
        self._http, self._trunk = HttpCalls(self._dial, self._url.netloc), Trunk(self._dial)

    async def _dial(self, protocol: Callable[[], Any]) -> Any:
        """It looks the host up each time, since a container may come back at another address."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                _, connected = await asyncio.get_running_loop().create_connection(
                    protocol,
                    self._url.hostname or "",
                    self._url.port or 0,
                    ssl=self._tls,
                    server_hostname=self._server.server_name if self._tls else None,
                )
        except TimeoutError:
            raise CallFailed(f"{self._server.name} cannot be reached (no connection)") from None
        return connected

    def _servers_generation(self) -> int:
        if not self._folder:
            return 0
        try:
            revocations = revocations_in(self._folder)
        except StateError as error:
            raise CallFailed(str(error)) from None
        if revocations.bars(*self._server):
            raise ServerRevoked(f"{self._server.role} '{self._server.name}' is revoked")
        return revocations.generation(*self._server)


async def close_connections() -> None:
    for client in list(_clients):
        client.disconnect()
    while closers:
        await closers.pop()()


def _complaint(body: bytes) -> str:
    """Over plain HTTP anyone on the path could have written this, so it is kept short and flat."""
    try:
        message = str(json.loads(body[:4096])["message"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return "refused without a reason"
    return "".join(filter(str.isprintable, message))[:300]
