"""Opens a node's store and its ports."""

import asyncio
import logging

from qkdnet_kms.stores import Store, StoreUnavailable
from qkdnet_kms.stores.sqlite import SqliteStore, delete_store
from qkdnet_node.api.classical import classical_app
from qkdnet_node.api.mesh import mesh_shortcut
from qkdnet_node.api.secure import secure_app, skip_app
from qkdnet_node.node import Node
from qkdnet_node.outage import wait_for_outage_to_end
from qkdnet_node.workers.supervision import keep_worker
from qkdnet_service.config import NodeConfig, ServiceFolder, StateError
from qkdnet_service.host import HOST
from qkdnet_service.logs import start_logging
from qkdnet_service.serving import Listener, serve
from qkdnet_service.tls.gates import CertificateGate, PreSharedKeyGate


async def open_store(folder: ServiceFolder, redis_url: str | None) -> Store:
    if redis_url is None:
        path = folder.path / "pools.db"
        if folder.reset_request.exists():
            delete_store(path)  # it may be too damaged to open
        return SqliteStore(path)
    from qkdnet_kms.stores.redis import RedisStore  # slow to import, and not the default

    store = RedisStore(redis_url)
    while True:
        try:
            await store.check_settings()
            return store
        except StoreUnavailable as error:
            logging.warning("waiting for the key store: %s", error)
            await asyncio.sleep(0.5)


async def start(folder: ServiceFolder) -> None:
    config = NodeConfig.load(folder.config)
    start_logging(config.name)
    await wait_for_outage_to_end(folder, HOST.time_of_day())
    store = await open_store(folder, config.redis_url)
    node = Node(folder, config, store, HOST)
    if not await node.maintenance.sweep() and (
        folder.reset_request.exists() or store.was_replaced()
    ):
        raise StateError("the pools must be reset before any key is served, and the store is away")
    app, gate = secure_app(node), CertificateGate(folder, config)
    listeners = [
        Listener(
            app,
            config.host,
            config.port,
            gate,
            is_shared=config.workers > 1,
            has_frames=True,
            shortcut=mesh_shortcut(node.relays, node.directory),
        ),
        Listener(classical_app(node.receiving), config.classical_host, config.classical_port),
    ]
    if port := config.skip_psk_port:
        listeners.append(Listener(skip_app(node), config.host, port, PreSharedKeyGate(folder)))
    await serve(
        listeners,
        background=[
            *(keep_worker(app, folder) for _ in range(config.workers - 1)),
            *node.background_work(),
        ],
    )
    await node.maintenance.before_stopping()
    await store.close()
