"""Calls the manager's API, as a user would."""

import json
from typing import Any, Self
from urllib.parse import quote

from qkdnet_client.background import wait_for


class ManagerError(Exception):
    """The message is the manager's own, if it gave one."""


class ManagerUnreachable(ManagerError):
    pass


class ManagerClient:
    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url, token

    async def __aenter__(self) -> Self:
        import aiohttp  # slow to import, and most commands never call the manager

        self._http = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {self._token}"},
            timeout=aiohttp.ClientTimeout(connect=30, sock_read=30),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def get(self, *path: str, **query: int) -> Any:
        return await self.call("GET", *path, query=query)

    async def call(
        self, method: str, *path: str, body: object = None, query: dict[str, int] | None = None
    ) -> Any:
        """Returns the answer's JSON. Each part of `path` is one segment after `/api`."""
        import aiohttp
        from yarl import URL

        url = "/".join([self._url, "api", *(quote(segment, safe="") for segment in path)])
        try:
            async with self._http.request(
                method, URL(url, encoded=True), json=body, params=query
            ) as response:
                answer = json.loads(await response.read() or b"null")
            if not response.ok:
                raise ManagerError(answer["message"])
        except (aiohttp.ClientError, OSError, ValueError, KeyError, TypeError):
            raise ManagerUnreachable("the manager does not answer") from None
        return answer


class BlockingManagerClient:
    """It also works on a thread that runs an event loop, as in an asynchronous test."""

    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url, token

    def call(self, method: str, *path: str, body: object = None) -> Any:
        """Raises `ValueError` if the manager refuses, and `ConnectionError` if it is away."""

        async def call() -> Any:
            async with ManagerClient(self._url, self._token) as manager:
                return await manager.call(method, *path, body=body)

        try:
            return wait_for(call())
        except ManagerUnreachable as error:
            raise ConnectionError(str(error)) from None
        except ManagerError as error:
            raise ValueError(str(error)) from None
