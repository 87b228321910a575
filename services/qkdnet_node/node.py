"""Assembles a node from its folder: pools, links, and the routes behind its TLS port."""

import asyncio
import logging

from fastapi import FastAPI, Request

from qkdnet._auth.credentials import Credentials
from qkdnet._network.model import Link
from qkdnet._protocol.record import RoundRecord
from qkdnet._service.client import ServiceClient
from qkdnet._service.config import NodeConfig, NodeKeys, ServiceFolder
from qkdnet._service.control import LinkSettings, Poll, RoundOrder, ServiceReport
from qkdnet._service.identity import CHANNEL, Identity
from qkdnet._service.metrics import serve_metrics
from qkdnet._service.web import create_app, find_link, read_json
from qkdnet_kms.etsi014 import etsi014_router
from qkdnet_kms.kme import Kme
from qkdnet_kms.ledger import Ledger
from qkdnet_kms.metrics import pool_metrics
from qkdnet_kms.pool import Pool
from qkdnet_kms.skip import skip_router
from qkdnet_kms.stores import Store, StoreUnavailable
from qkdnet_node.link_end import LinkEnd
from qkdnet_node.outbox import Outbox
from qkdnet_node.peer_client import PeerClient
from qkdnet_node.receiving import ReceivingLink
from qkdnet_node.sending import SendingLink


class Node:
    def __init__(self, folder: ServiceFolder, config: NodeConfig, store: Store) -> None:
        self._folder, self._config = folder, config
        self._settings = LinkSettings(folder)
        self._outbox = Outbox(folder.path / "outbox.db")
        self._pools: dict[str, Pool] = {}
        self._store_problem: str | None = None
        self.sending: dict[str, SendingLink] = {}
        self.receiving: dict[str, ReceivingLink] = {}

        keys = NodeKeys.load(folder.node_keys)
        channel = ServiceClient(config.channel_url, CHANNEL, folder)
        for link in self._settings.links.values():
            name = link.receiver if link.sender == config.name else link.sender
            peer = config.peers[name]
            self._pools[name] = Pool(Ledger(store, keys.storage_key, name), link)
            credentials = Credentials(peer.pre_shared_key, keys.secret_keys, peer.public_keys)
            end = LinkEnd(self._pools[name], credentials, channel)
            if link.sender == config.name:
                client = ServiceClient(peer.classical_url, Identity("node", name))
                self.sending[link.id] = SendingLink(end, PeerClient(end, client), self._outbox)
            else:
                self.receiving[link.id] = ReceivingLink(end)

    async def tidy(self) -> bool:
        """Carries out a requested reset, and frees expired keys. False if the store is away."""
        problem = None
        try:
            if self._folder.reset_request.exists():
                for pool in self._pools.values():
                    await pool.reset()
                self._folder.reset_request.unlink()
                logging.info("the pools were reset")
            for pool in self._pools.values():
                await pool.sweep()
        except StoreUnavailable as error:
            problem = str(error)
        if problem != self._store_problem:
            logging.warning("key store: %s", problem or "available again")
        self._store_problem = problem
        return problem is None

    async def keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            await self.tidy()

    def secure_app(self) -> FastAPI:
        app = create_app(
            f"qkdnet key management entity {self._config.name}", bad_request_under="/api"
        )
        kme = Kme(self._config.name, self._pools, self._config.sae_homes)
        app.include_router(etsi014_router(kme))
        app.include_router(skip_router(kme, self._config.skip_saes))
        control = self._settings.router(self._change)

        @control.post("/report")
        async def report(request: Request) -> ServiceReport:
            poll = await read_json(request, Poll)
            return ServiceReport(
                fingerprints=self._settings.fingerprints(),
                senders={link_id: link.status() for link_id, link in self.sending.items()},
                pools={pool.link.id: pool.status() for pool in self._pools.values()},
                records=self._outbox.collect(poll.stored_rounds),
                trouble=self._store_problem,
            )

        @control.put("/links/{link_id}/grant", status_code=204)
        async def grant(link_id: str, request: Request) -> None:
            find_link(self.receiving, link_id).grant((await read_json(request, RoundOrder)).auth)

        @control.post("/links/{link_id}/exchanges")
        async def exchange(link_id: str, request: Request) -> RoundRecord:
            link = find_link(self.sending, link_id)
            return await link.exchange(await read_json(request, RoundOrder))

        app.include_router(control)
        serve_metrics(app, lambda: pool_metrics(self._pools.values()))
        return app

    def _change(self, link: Link) -> None:
        (self.sending.get(link.id) or self.receiving[link.id]).change(link)
