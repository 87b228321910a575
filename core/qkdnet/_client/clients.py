"""The client, for threads and for asyncio. Neither ever repeats a request."""

import os
import ssl
from collections.abc import Sequence
from typing import Any, Self

import httpx

from qkdnet._client import calls
from qkdnet._client.calls import Call, Key, Status, T

FilePath = str | os.PathLike[str]


class KeyClient:
    """An SAE's connection to its own KME, kept alive between calls and safe to share by threads.

    `timeout` bounds, in seconds, each wait for the KME. Proxy variables are ignored.
    """

    def __init__(
        self, url: str, *, cert: FilePath, key: FilePath, ca: FilePath, timeout: float = 10.0
    ) -> None:
        self._url, self._http = url, httpx.Client(**_options(url, cert, key, ca, timeout))

    def status(self, slave: str) -> Status:
        return self._make(calls.status(slave))

    def get_keys(self, slave: str, *, number: int = 1, size: int | None = None) -> list[Key]:
        """New keys of `size` bits, or of the KME's default size, which `slave` can then fetch."""
        return self._make(calls.get_keys(slave, number, size))

    def fetch_keys(self, master: str, key_ids: Sequence[str]) -> list[Key]:
        """The keys that `master` drew for this SAE, in the order asked."""
        return self._make(calls.fetch_keys(master, key_ids))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _make(self, call: Call[T]) -> T:
        with calls.transport_errors(self._url):
            response = self._http.request(call.method, call.path, json=call.body)
        return call.result(response)


class AsyncKeyClient:
    """`KeyClient` for asyncio. A call that is cancelled may still have consumed its keys."""

    def __init__(
        self, url: str, *, cert: FilePath, key: FilePath, ca: FilePath, timeout: float = 10.0
    ) -> None:
        self._url, self._http = url, httpx.AsyncClient(**_options(url, cert, key, ca, timeout))

    async def status(self, slave: str) -> Status:
        return await self._make(calls.status(slave))

    async def get_keys(self, slave: str, *, number: int = 1, size: int | None = None) -> list[Key]:
        return await self._make(calls.get_keys(slave, number, size))

    async def fetch_keys(self, master: str, key_ids: Sequence[str]) -> list[Key]:
        return await self._make(calls.fetch_keys(master, key_ids))

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _make(self, call: Call[T]) -> T:
        with calls.transport_errors(self._url):
            response = await self._http.request(call.method, call.path, json=call.body)
        return call.result(response)


def _options(
    url: str, cert: FilePath, key: FilePath, ca: FilePath, timeout: float
) -> dict[str, Any]:
    if not url.lower().startswith("https://"):
        raise ValueError(f"keys travel only over TLS, so the URL must start with https://: {url}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(ca)
        context.load_cert_chain(cert, key)
    except OSError as error:
        raise OSError(f"{ca}, {cert} or {key} cannot be used: {error}") from error
    return {"base_url": url, "verify": context, "timeout": timeout, "trust_env": False}
