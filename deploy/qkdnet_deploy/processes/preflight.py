"""Checks made before anything starts: the state folder, the ports and Redis."""

import asyncio
import contextlib
import errno
import socket
from collections.abc import Iterable
from pathlib import Path

import filelock

from qkdnet_deploy.endpoints import CONTAINER_ACCESS
from qkdnet_deploy.layout import CLUSTER_MARK, LOOPBACK, Address, Layout
from qkdnet_deploy.processes.redis_urls import split_password
from qkdnet_deploy.processes.supervisor import StartFailed
from qkdnet_deploy.user import User
from qkdnet_service.config import NodeConfig, StateError
from qkdnet_service.sockets import listening_socket

_LOCK_PATIENCE_SECONDS = 2.0  # a killed network's services take a moment to notice


def require_own_state(state: Path) -> None:
    """Provisioning here would replace the certificates and addresses of another deployment."""
    if (state / CLUSTER_MARK).exists() or state.name == CONTAINER_ACCESS:
        raise StartFailed(f"{state} belongs to a network of containers; pass another --state")


def lock_state(state: Path) -> tuple[filelock.BaseFileLock, int]:
    """The lock lasts while it is referred to. Its descriptor is for the services to inherit."""
    descriptors: list[int] = []
    lock = filelock.FileLock(
        state / "lock", mode=0o600, preserve_lock_file=True, on_acquired=descriptors.append
    )
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(_LOCK_PATIENCE_SECONDS)
    except filelock.Timeout:
        raise StartFailed(
            f"another `qkdnet up` is using {state}; stop it, or pass another --state"
        ) from None
    except OSError as error:
        raise StartFailed(f"{state} cannot hold the state: {error.strerror}") from None
    return lock, descriptors[0]


def reserve_port(wanted: int = 0) -> int:
    """Bound until this process ends, so that the system gives it to nobody who asks for a free one.

    Its service can still listen on it, since this socket does not.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((LOOPBACK, wanted))
    port: int = holder.getsockname()[1]
    holder.detach()
    return port


def is_free(host: str, port: int) -> bool:
    try:
        listening_socket(host, port).close()
    except OSError:
        return False
    return True


def require_free_ports(addresses: Iterable[Address], remedy: str) -> None:
    for address in addresses:
        try:
            listening_socket(address.bind, address.port).close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise StartFailed(f"port {address.port} is in use; {remedy}") from None
            raise StartFailed(f"cannot listen on {address.bind}:{address.port}: {error}") from None


def warn_of_another_store(layout: Layout, redis: str | None, user: User) -> None:
    configs = (layout.node_folder(name).config for name in layout.kme)
    earlier = {NodeConfig.load(config).redis_url for config in configs if config.exists()}
    if {_store(url) for url in earlier} - {_store(redis)}:
        user.remark(
            "Warning: the last start had another --redis. Keys waiting in that store cannot be "
            "fetched until you start with it again."
        )


def _store(url: str | None) -> str | None:
    return url and split_password(url)[0]


def require_durable_redis(url: str) -> None:
    from qkdnet_kms.stores import StoreUnavailable
    from qkdnet_kms.stores.redis import RedisStore  # slow to import, and not the default

    async def check() -> None:
        async with contextlib.AsyncExitStack() as cleanup:
            store = RedisStore(url)
            cleanup.push_async_callback(store.close)
            await store.check_settings()
            await store.try_writing()

    try:
        asyncio.run(check())
    except (StoreUnavailable, StateError) as error:
        raise StartFailed(f"--redis: {error}") from None
