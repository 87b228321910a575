"""A client that costs less than the servers that it loads: raw HTTP/1.1 over mutual TLS."""

import asyncio
import gc
import ssl
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import uvloop

CONNECTIONS = 16


def request(path: str, body: bytes | None = None, *, repeatable: bool = False) -> bytes:
    headers = "Host: kme\r\n" + (f"Idempotency-Key: {uuid.uuid4()}\r\n" if repeatable else "")
    if body is None:
        return f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode()
    return f"POST {path} HTTP/1.1\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


@dataclass
class Load:
    bodies: list[bytes] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def rate(self) -> float:
        return len(self.bodies) / self.seconds

    def milliseconds(self, share: float) -> float:
        return 1000 * sorted(self.latencies)[int(share * len(self.latencies))]


class _Connection(asyncio.Protocol):
    """Sends its next request as soon as it has the last one's answer."""

    def __init__(self, requests: Iterator[bytes], load: Load) -> None:
        self._requests, self._load = requests, load
        self._received, self._sent_at = bytearray(), 0.0
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.done.done():
            self.done.set_exception(ConnectionError("the server hung up"))

    def ask(self) -> None:
        if (text := next(self._requests, None)) is None:
            self.done.set_result(None)
            self._transport.close()
            return
        self._sent_at = time.perf_counter()
        self._transport.write(text)

    def data_received(self, data: bytes) -> None:
        self._received += data
        received = self._received
        if (body := received.find(b"\r\n\r\n") + 4) < 4:
            return
        at = received.index(b"content-length: ") + len(b"content-length: ")
        if len(received) < body + int(received[at : received.index(b"\r", at)]):
            return
        self._load.latencies.append(time.perf_counter() - self._sent_at)
        if not received.startswith(b"HTTP/1.1 200"):
            self.done.set_exception(ConnectionError(f"refused: {received[body:].decode()}"))
            return
        self._load.bodies.append(bytes(received[body:]))
        received.clear()
        self.ask()


def run(access: dict[str, Any], requests: Sequence[bytes], connections: int = CONNECTIONS) -> Load:
    """`access` is as `RunningNetwork.connection` gives it. Handshakes are not timed."""
    context = ssl.create_default_context(cafile=access["ca"])
    context.load_cert_chain(access["cert"], access["key"])
    url, load, unsent = urlsplit(access["url"]), Load(), iter(requests)

    async def send_all() -> None:
        loop, clients = asyncio.get_running_loop(), []
        for _ in range(connections):
            _, client = await loop.create_connection(
                lambda: _Connection(unsent, load), url.hostname or "", url.port or 443, ssl=context
            )
            clients.append(client)
        started = time.perf_counter()
        for client in clients:
            client.ask()
        await asyncio.gather(*(client.done for client in clients))
        load.seconds = time.perf_counter() - started

    gc.disable()
    try:
        uvloop.run(send_all())
    finally:
        gc.enable()
    return load
