"""Calls from a node to another's KME, at the address that the network file gives and no other."""

import asyncio
import ssl
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from qkdnet_service.client import CONNECT_SECONDS, closers
from qkdnet_service.config import Remote, ServiceFolder, StateError
from qkdnet_service.config.stored import PROVISION_AGAIN
from qkdnet_service.errors import CallFailed, HttpAnswer, NotSent
from qkdnet_service.tls.names import expect_name, name_to_ask_for

if TYPE_CHECKING:
    import aiohttp

_MOST_REPLY_BYTES = 4 << 20
_IDLE_SECONDS = 1.5  # many servers close a connection after 2 or 5, perhaps as a request leaves


class ForeignKmeClient:
    def __init__(self, remote: Remote, folder: ServiceFolder, oldest: ssl.TLSVersion) -> None:
        self._remote, self._tls = remote, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.minimum_version = oldest
        self._tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the CA need not be a root
        pair = folder.key_pairs / remote.key_pair if remote.key_pair else None
        try:
            self._tls.load_verify_locations(cadata=remote.ca)
            self._tls.load_cert_chain(pair or folder.certificate, pair or folder.private_key)
        except OSError as error:
            problem = f"the certificates for {remote.url} cannot be used ({error.strerror})"
            raise StateError(f"{problem}; {PROVISION_AGAIN}") from None
        if remote.name:
            expect_name(self._tls, remote.name)
        self._http: aiohttp.ClientSession | None = None

    async def request(
        self,
        method: str,
        path: str,
        body: bytes | None,
        *,
        seconds: float,
        headers: Mapping[str, str] = MappingProxyType({}),
    ) -> HttpAnswer:
        import aiohttp
        from yarl import URL

        self._http, base = self._http or _open_session(self._tls), self._remote.url
        url = f"https://{urlsplit(base).netloc}{path}" if path[:1] == "/" else f"{base}/{path}"
        content_type = {} if body is None else {"Content-Type": "application/json"}
        try:
            async with (
                asyncio.timeout(seconds),
                self._http.request(
                    method,
                    URL(url, encoded=True),
                    data=body,
                    headers={"Accept": "application/json", **content_type, **headers},
                    allow_redirects=False,
                    server_hostname=name_to_ask_for(self._remote.name),
                ) as response,
            ):
                content = await _read_reply(response, base)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NotSent(f"{base} cannot be reached: {_cause(error)}") from None
        except (aiohttp.ClientError, OSError) as error:
            cause = (
                f"within {seconds:.2g} s" if type(error) is TimeoutError else f"({_cause(error)})"
            )
            raise CallFailed(f"{base} did not answer {cause}") from None
        return HttpAnswer(response.status, response.headers, content)


def _open_session(tls: ssl.SSLContext) -> "aiohttp.ClientSession":
    import aiohttp

    session = aiohttp.ClientSession(
        # A container that restarts may come back at another address.
        connector=aiohttp.TCPConnector(
            ssl=tls, use_dns_cache=False, keepalive_timeout=_IDLE_SECONDS
        ),
        timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
    )
    closers.append(session.close)
    return session


async def _read_reply(response: "aiohttp.ClientResponse", server: str) -> bytes:
    chunks, size = [], 0
    async for chunk in response.content.iter_any():
        chunks.append(chunk)
        if (size := size + len(chunk)) > _MOST_REPLY_BYTES:
            raise CallFailed(f"{server} sent more than {_MOST_REPLY_BYTES} bytes")
    return b"".join(chunks)


def _cause(error: BaseException) -> str:
    """It never quotes what the server sent, which may be key."""
    while isinstance(error.__cause__, OSError):
        error = error.__cause__
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is refused: {getattr(error, 'verify_message', error.strerror)}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed with {getattr(error, 'reason', None) or type(error).__name__}"
    if isinstance(error, ConnectionRefusedError):
        return "it refuses connections"
    return getattr(error, "strerror", None) or type(error).__name__
