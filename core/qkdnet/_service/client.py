"""Calls from one service to another: an overall deadline, a size limit, no proxy, no retry."""

import asyncio
import json
import ssl
from dataclasses import dataclass
from urllib.parse import quote

import httpx

from qkdnet._service.config import ServiceFolder
from qkdnet._service.identity import Identity


class CallFailed(Exception):
    """`status` is the HTTP status of a refusal, or None if no answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Reply:
    content: bytes
    headers: httpx.Headers


class ServiceClient:
    """Without a folder to take certificates from, it speaks plain HTTP."""

    def __init__(self, url: str, server: Identity, folder: ServiceFolder | None = None) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if folder:
            context.load_verify_locations(folder.authority)
            context.load_cert_chain(folder.certificate, folder.private_key)
        self._url, self._server = url, server
        self._transport = httpx.AsyncHTTPTransport(verify=context, trust_env=False)

    async def call(
        self,
        method: str,
        path: tuple[str, ...],
        content: bytes | str = b"",
        *,
        seconds: float = 10.0,
        size_limit: int = 32 << 20,
    ) -> Reply:
        request = httpx.Request(
            method,
            "/".join([self._url, *(quote(segment, safe="") for segment in path)]),
            content=content,
            extensions={"sni_hostname": self._server.server_name, "timeout": {"connect": 2.0}},
        )
        name = self._server.name
        try:
            async with asyncio.timeout(seconds):
                response = await self._transport.handle_async_request(request)
                body = await self._read(response, size_limit)
        except TimeoutError:
            raise CallFailed(f"{name} did not answer within {seconds:g} s") from None
        except (httpx.TransportError, OSError) as error:
            raise CallFailed(f"{name} cannot be reached ({type(error).__name__})") from None
        if not response.is_success:
            raise CallFailed(f"{name}: {_complaint(body)}", response.status_code)
        return Reply(body, response.headers)

    async def _read(self, response: httpx.Response, size_limit: int) -> bytes:
        chunks, size = [], 0
        try:
            async for chunk in response.aiter_raw():
                chunks.append(chunk)
                if (size := size + len(chunk)) > size_limit:
                    raise CallFailed(f"{self._server.name} sent more than {size_limit} bytes")
        finally:
            await response.aclose()
        return b"".join(chunks)


def _complaint(body: bytes) -> str:
    """Over plain HTTP anyone on the path could have written this, so it is kept short and flat."""
    try:
        message = str(json.loads(body[:4096])["message"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return "refused without a reason"
    return "".join(filter(str.isprintable, message))[:300]
