"""The client for threads. It never repeats a request."""

import ssl
from collections.abc import Sequence
from typing import Self

from qkdnet._client import calls, connection
from qkdnet._client.calls import Answer, Call, Key, Status, T
from qkdnet._client.connection import FilePath


class KeyClient:
    """An SAE's connection to its own KME, kept alive between calls and safe to share by threads.

    `timeout` bounds, in seconds, each wait for the KME. Proxy variables are ignored.
    """

    def __init__(
        self, url: str, *, cert: FilePath, key: FilePath, ca: FilePath, timeout: float = 10.0
    ) -> None:
        import httpx  # slow to import, and every service imports this package

        self._url = connection.checked_url(url)
        self._http = httpx.Client(
            verify=connection.tls(cert, key, ca),
            timeout=timeout,
            limits=httpx.Limits(max_connections=100, keepalive_expiry=connection.IDLE_SECONDS),
            trust_env=False,
        )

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
        import httpx

        try:
            response = self._http.request(call.method, f"{self._url}/{call.path}", json=call.body)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout) as error:
            raise connection.not_sent(self._url, error) from error
        except (httpx.RequestError, ssl.SSLError) as error:
            raise connection.not_answered(self._url, error) from error
        return call.result(Answer(response.status_code, response.headers, response.content))
