"""A whole network in this process, as a scenario's stage."""

import asyncio
import zlib
from collections.abc import Collection

import numpy as np

from qkdnet_core.settings.model import Link, Network
from qkdnet_deploy.layout import Layout
from qkdnet_kms.pool import Pool
from qkdnet_lab.capacity.supply import supply_of
from qkdnet_lab.scenarios.results import LinkSample
from qkdnet_lab.scenarios.stage import KeyCalls, Paths, StageFailed
from qkdnet_lab.virtual.calls import SaeCalls
from qkdnet_lab.virtual.link import Surroundings
from qkdnet_lab.virtual.site import VirtualSite
from qkdnet_service.description import Description, fingerprint
from qkdnet_service.errors import Conflict
from qkdnet_service.faults import Fault
from qkdnet_service.tasks import NamedTasks

_SECONDS_TO_START = 2.0  # about what a node's process takes
_SECONDS_TO_SETTLE = 10.0  # for adverts to cross the largest network
_SECONDS_OF_HEARTBEATS = 3  # after an event


class VirtualStage:
    def __init__(self, network: Network, layout: Layout, seed: int) -> None:
        self.seed: int | None = seed
        self._homes, self._links = network.homes, {link.id: link for link in network.links}
        self._has_begun, self._tasks = asyncio.Event(), NamedTasks()
        self._chances = {
            link_id: np.random.default_rng([seed, zlib.crc32(link_id.encode())])
            for link_id in self._links
        }
        self._sites: dict[str, VirtualSite] = {}
        for name in network.nodes:
            folder = layout.node_folder(name)
            self._sites[name] = VirtualSite(folder, seed, self._sites.__getitem__, self._around)

    async def run(self) -> None:
        await self._tasks.run()

    async def calls_of(self, sae: str) -> KeyCalls:
        return SaeCalls(sae, self._sites[self._homes[sae]])

    async def begin(self, with_full_pools: bool) -> None:
        for name in self._sites:
            self._start(name, after=0.0)
        await asyncio.sleep(_SECONDS_TO_START)
        async with asyncio.TaskGroup() as group:
            for link_id, link in self._links.items():
                is_full = with_full_pools and bool(supply_of(link).stock_bits)
                group.create_task(self._sites[link.sender].senders[link_id].prime(is_full))
        self._stir_up()
        await asyncio.sleep(_SECONDS_TO_SETTLE)
        self._has_begun.set()

    async def set_link(self, link: Link, settings: Collection[str]) -> None:
        if fingerprint(link) == fingerprint(self._links[link.id]):
            return
        self._links[link.id] = link
        for name in reversed(link.between):  # the sender is last, since it opens the rounds
            if node := self._sites[name].node:
                node.reconcile(self._description_for(name))
        self._restart_rounds(link)
        self._stir_up()

    async def kill(self, node: str, seconds: float) -> None:
        self._start(node, after=seconds + _SECONDS_TO_START)
        self._react_to(node)

    async def add_fault(self, node: str, fault: Fault) -> str:
        if not (running := self._sites[node].node):
            raise StageFailed(f"{node} is down")
        try:
            return running.kme.faults.add(fault).id
        except Conflict as error:
            raise StageFailed(str(error)) from None

    async def clear_fault(self, node: str, fault_id: str) -> None:
        if running := self._sites[node].node:
            running.kme.faults.clear(fault_id)

    async def look(self) -> tuple[dict[str, LinkSample], Paths]:
        paths = {
            (name, destination): route.path
            for name, site in self._sites.items()
            for destination, route in (site.node.relays.routes() if site.node else {}).items()
            if route.in_use
        }
        return {link_id: self._sample(link) for link_id, link in self._links.items()}, paths

    def _sample(self, link: Link) -> LinkSample:
        ends = [node.links[link.id] for n in link.between if (node := self._sites[n].node)]
        sender = self._sites[link.sender].senders.get(link.id)
        return LinkSample(
            state=sender.status.state if sender and len(ends) == 2 else "unreachable",
            pool_bits=min((8 * end.pool.available_bytes() for end in ends), default=None),
            pad_bits=sum(end.for_relay.relayed_bits for end in ends),
        )

    def _start(self, name: str, after: float) -> None:
        """It ends the node's last life, if that still runs."""

        async def life() -> None:
            await asyncio.sleep(after)
            await self._sites[name].live(
                lambda: self._description_for(name), lambda: self._react_to(name)
            )

        self._tasks.start(f"node {name}", life)

    def _react_to(self, node: str) -> None:
        """A round that it receives fails when it dies, and the next can start when it is back."""
        for link in self._links.values():
            if link.receiver == node:
                self._restart_rounds(link)
        self._stir_up()

    def _restart_rounds(self, link: Link) -> None:
        if sender := self._sites[link.sender].senders.get(link.id):
            sender.start_over(link)

    def _stir_up(self) -> None:
        """For a while the nodes keep their real pace, so they notice a change as soon as usual."""

        async def beat() -> None:
            for _ in range(2 * _SECONDS_OF_HEARTBEATS):
                await asyncio.sleep(0.5)
                for site in self._sites.values():
                    site.stir()
                    if site.node:
                        site.node.relays.gossip.hasten_heartbeats()

        self._tasks.start("heartbeats", beat)

    def _description_for(self, name: str) -> Description:
        return Description.for_node(name, self._links.values())

    def _around(self, link_id: str) -> Surroundings:
        sender, receiver = (self._sites[name] for name in self._links[link_id].between)

        def receivers_pool() -> Pool | None:
            return receiver.node.links[link_id].pool if receiver.node else None

        def stir() -> None:
            sender.stir()
            receiver.stir()

        chance = self._chances[link_id]
        return Surroundings(
            lambda: self._links[link_id], receivers_pool, stir, chance, self._has_begun
        )
