"""All that a service takes from the world around it: time, randomness and other services.

A service is handed one, and reads none of these by itself. So the same code runs on the host and in
a seeded simulation. Sleeps and timeouts follow the event loop, which must keep `monotonic` time.
"""

import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from qkdnet_core.randomness import Randomness
from qkdnet_service.config import Remote, ServiceFolder
from qkdnet_service.errors import HttpAnswer
from qkdnet_service.tls.identity import Identity

Clock = Callable[[], float]  # in seconds


@dataclass(frozen=True)
class Reply:
    content: bytes
    headers: Mapping[str, str]


class Client(Protocol):
    async def call(
        self,
        method: str,
        path: tuple[str, ...],
        content: bytes | str = b"",
        *,
        seconds: float = ...,
        size_limit: int = ...,
    ) -> Reply:
        """Raises `CallFailed` if the server refuses, or gives no answer within `seconds`."""


class ForeignClient(Protocol):
    async def request(
        self,
        method: str,
        path: str,
        body: bytes | None,
        *,
        seconds: float,
        headers: Mapping[str, str] = ...,
    ) -> HttpAnswer:
        """`path` follows the KME's URL, or with a leading slash its host. Raises `CallFailed`."""


@dataclass(frozen=True)
class Runtime:
    monotonic: Clock
    time_of_day: Clock
    uptime: Clock  # it runs on while the service is down, until the host reboots
    cpu_time: Clock  # of the calling thread
    boot_id: Callable[[], str]
    randomness: Randomness
    # To a URL and the server that must be there. With a folder's certificate it uses mutual TLS.
    connect: Callable[[str, Identity, ServiceFolder | None], Client]
    # To another's KME. The `ssl.TLSVersion` is the oldest that will do.
    reach: Callable[[Remote, ServiceFolder, ssl.TLSVersion], ForeignClient]
    # A faster source for the public seeds that hash a block, which take megabytes.
    hash_seeds: Randomness | None = None
