"""Puts either daemon together from its settings, and runs it until a signal."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qkdnet_apps.rekey.guard import Guard
from qkdnet_apps.rekey.master import Master
from qkdnet_apps.rekey.slave import Slave
from qkdnet_apps.rekey.talk import Hello
from qkdnet_apps.rekey.vpn import KEY_BITS, Vpn, VpnError
from qkdnet_apps.tunnel.acceptor import Acceptor
from qkdnet_apps.tunnel.credentials import load
from qkdnet_apps.tunnel.dialler import Dialler
from qkdnet_apps.tunnel.listening import accepting
from qkdnet_apps.tunnel.sockets import Address
from qkdnet_client import AsyncKeyClient
from qkdnet_client.drawing import Drawing
from qkdnet_service.config import StateError
from qkdnet_service.files import held_alone
from qkdnet_service.interrupts import stop_event

_SERVER_NAME = "localhost"  # the credentials' CA has signed one server, wherever that runs


@dataclass(frozen=True)
class RekeySettings:
    """The master calls `address`, and the slave listens there."""

    is_master: bool
    address: Address
    credentials: Path
    connection: dict[str, Any]
    sae: str
    peer: str
    period: float
    missed_periods: int | None
    memory: Path


async def run_daemon(vpn: Vpn, settings: RekeySettings) -> None:
    """No answer of its KME ends it, since nothing would then stop the traffic."""
    own = load(settings.credentials, "client" if settings.is_master else "server", "post-quantum")
    try:
        await vpn.check()
    except VpnError as error:
        raise StateError(str(error)) from None
    stopping = stop_event()
    async with contextlib.AsyncExitStack() as held:
        held.enter_context(held_alone(settings.memory, "another `qkdnet rekey` has this VPN"))
        guard = Guard(vpn, settings.memory, settings.period, settings.missed_periods)
        kme = await held.enter_async_context(AsyncKeyClient(**settings.connection))
        works, address = [guard.watch], settings.address
        if settings.is_master:
            hello = Hello(settings.sae, settings.peer, settings.period)
            dialler = Dialler(address, _SERVER_NAME, own, "post-quantum")
            works.append(Master(guard, dialler, Drawing(kme, settings.peer, KEY_BITS), hello).run)
        else:
            hello = Hello(settings.peer, settings.sae, settings.period)
            slave = Slave(guard, Acceptor(own, ("post-quantum",)), kme, hello)
            address = await held.enter_async_context(accepting(slave.carry, address))
        logging.info(
            "calling" if settings.is_master else "listening", extra={"address": str(address)}
        )
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(work()) for work in works]
            await stopping.wait()
            for task in tasks:
                task.cancel()
    logging.info("stopped")
