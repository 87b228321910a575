"""The network's nodes and routes as the manager shows them. It takes no part in routing."""

import asyncio
import dataclasses
from typing import Any

from qkdnet_manager.links import Links
from qkdnet_manager.services import WatchedService
from qkdnet_service.control import Outage, SaeCounts
from qkdnet_service.errors import NotFound


class Nodes:
    def __init__(self, links: Links) -> None:
        self._links, self._services = links, links.nodes

    def find(self, name: str) -> WatchedService:
        if name not in self._services:
            raise NotFound(f"there is no node '{name[:80]}'")
        return self._services[name]

    def views(self) -> list[dict[str, Any]]:
        config = self._links.config
        return [
            {
                **service.view(),
                "position": config.positions.get(name),
                "saes": [_sae_view(sae, service) for sae in config.saes.get(name, ())],
            }
            for name, service in self._services.items()
        ]

    async def pending(self) -> list[dict[str, Any]]:
        """Raises `CallFailed` if a node does not answer."""
        asked = (service.key_positions() for service in self._services.values())
        positions = dict(zip([*self._services], await asyncio.gather(*asked), strict=True))
        waiting = []
        for destination, by_peer in positions.items():
            for source, held in by_peer.items():
                theirs = positions.get(source, {}).get(destination)  # it may have been removed
                issued = held.heard_of | (theirs.issued if theirs else {})
                if size := sum(max(0, issued[e] - cleared) for e, cleared in held.cleared.items()):
                    waiting.append({"source": source, "destination": destination, "bits": 8 * size})
        return waiting

    def routes(self) -> list[dict[str, Any]]:
        return [
            {"source": source, "destination": destination, **route.model_dump()}
            for source, service in self._services.items()
            for destination, route in (service.report.routes if service.report else {}).items()
        ]

    async def kill(self, name: str, outage: Outage) -> None:
        await self.find(name).kill(outage)


def _sae_view(sae: str, node: WatchedService) -> dict[str, Any]:
    counts = dataclasses.asdict(
        node.report.saes.get(sae, SaeCounts()) if node.report else SaeCounts()
    )
    return {"name": sae, **(counts if node.report else dict.fromkeys(counts))}
