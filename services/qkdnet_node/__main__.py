import asyncio
import logging

from qkdnet._service.config import NodeConfig, ServiceFolder, StateError
from qkdnet._service.logs import start_logging
from qkdnet._service.serving import Listener, run_service, serve
from qkdnet_kms.stores import Store, StoreUnavailable
from qkdnet_kms.stores.sqlite import SqliteStore
from qkdnet_node.node import Node
from qkdnet_node.outage import sit_out_outage
from qkdnet_node.receiving import classical_app


async def open_store(folder: ServiceFolder, redis_url: str | None) -> Store:
    if redis_url is None:
        return SqliteStore(folder.path / "pools.db")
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
    await sit_out_outage(folder)
    node = Node(folder, config, await open_store(folder, config.redis_url))
    if not await node.tidy() and folder.reset_request.exists():
        raise StateError("the pools must be reset before any key is served, and the store is away")
    await serve(
        [
            Listener(node.secure_app(), config.host, config.port, folder),
            Listener(classical_app(node.receiving), config.classical_host, config.classical_port),
        ],
        background=[
            node.keep_tidy(),
            node.relays.run(),
            *(link.run() for link in node.sending.values()),
        ],
    )


run_service("node", start)
