"""Puts either end of the tunnel together from its settings, and runs it until a signal."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qkdnet_apps.tunnel.acceptor import Acceptor
from qkdnet_apps.tunnel.client import Client
from qkdnet_apps.tunnel.credentials import load
from qkdnet_apps.tunnel.dialler import Dialler
from qkdnet_apps.tunnel.kme import checked_client
from qkdnet_apps.tunnel.listening import listen
from qkdnet_apps.tunnel.modes import Combiner, Mode
from qkdnet_apps.tunnel.server import Server
from qkdnet_apps.tunnel.sockets import Address
from qkdnet_apps.tunnel.supply import KeySupply
from qkdnet_client import AsyncKeyClient


@dataclass(frozen=True)
class QkdSettings:
    """For hybrid mode. `connection` has a key client's arguments."""

    connection: dict[str, Any]
    sae: str
    peers: Sequence[str]
    may_fall_back: bool


@dataclass(frozen=True)
class EndSettings:
    listen: Address
    metrics: Address | None
    to: Address
    credentials: Path
    mode: Mode
    qkd: QkdSettings | None


async def run_server(end: EndSettings, *, anonymous_clients: bool) -> None:
    async with _key_client(end.qkd) as keys:
        modes: tuple[Mode, ...] = (end.mode,)
        if end.qkd and end.qkd.may_fall_back:
            modes += ("post-quantum",)
        own, peers = load(end.credentials, "server", end.mode), end.qkd.peers if end.qkd else ()
        acceptor = Acceptor(own, modes, keys, peers, anonymous_clients)
        await listen(Server(acceptor, end.to), end.listen, end.metrics)


async def run_client(
    end: EndSettings,
    *,
    server_name: str,
    combiner: Combiner,
    rekey_bytes: int,
    rekey_seconds: float,
    keys_per_second: float,
    prefetch: bool,
) -> None:
    async with _key_client(end.qkd) as keys:
        supply = None
        if keys and end.qkd:
            supply = KeySupply(
                keys,
                end.qkd.sae,
                end.qkd.peers[0],
                keys_per_second=keys_per_second,
                may_fall_back=end.qkd.may_fall_back,
                prefetch=prefetch,
            )
        own = load(end.credentials, "client", end.mode)
        dialler = Dialler(end.to, server_name, own, end.mode, combiner, supply)
        await listen(Client(dialler, rekey_bytes, rekey_seconds), end.listen, end.metrics)


def _key_client(
    qkd: QkdSettings | None,
) -> contextlib.AbstractAsyncContextManager[AsyncKeyClient | None]:
    return checked_client(qkd.connection, qkd.peers) if qkd else contextlib.nullcontext()
