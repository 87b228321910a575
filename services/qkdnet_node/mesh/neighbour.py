"""The links to one neighbour, and the classical channel for routing and relay that they carry."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from qkdnet_core.rounds.faults import CLASSICAL_CUT
from qkdnet_core.settings.model import Link
from qkdnet_kms.pool import Pool
from qkdnet_node.mesh.messages import Congestion
from qkdnet_node.mesh.pads import IncomingPads, OutgoingPads
from qkdnet_service.errors import CallFailed
from qkdnet_service.runtime import Client
from qkdnet_service.trunk import MOST_BODY_BYTES, ROUTES


@dataclass
class RelayLink:
    """A link as the relay sees it."""

    link: Link
    pool: Pool
    is_producing: Callable[[], bool] = lambda: True
    congestion: Callable[[], Congestion] = Congestion
    relayed_bits: int = 0  # pads spent on it by this node since it started

    def __post_init__(self) -> None:
        self.pads = OutgoingPads(self.pool)

    @property
    def stock_bytes(self) -> int:
        return self.pool.available_bytes() + self.pads.held_bytes

    @property
    def is_cut(self) -> bool:
        return self.link.fault == "classical-cut"


@dataclass
class Neighbour:
    name: str
    client: Client
    links: dict[str, RelayLink] = field(default_factory=dict)  # by id
    pads: IncomingPads = field(default_factory=IncomingPads)

    @property
    def delay_seconds(self) -> float:
        """There and back, over the quickest link."""
        return min((each.link.round_trip_seconds for each in self._uncut()), default=0.0)

    @property
    def is_cut(self) -> bool:
        return not self._uncut()

    @property
    def stock_bytes(self) -> int:
        """The pads for one block come from one pool."""
        return max((each.stock_bytes for each in self.links.values()), default=0)

    def is_producing(self) -> bool:
        return any(each.is_producing() for each in self._uncut())

    def congestion(self) -> Congestion:
        """That of the link which is most at ease."""
        working = (each for each in self._uncut() if each.is_producing())
        return min((each.congestion() for each in working), default=Congestion())

    def payer(self, pad_bytes: int) -> RelayLink:
        """The fullest link. One that has stopped making key keeps its stock as a last resort."""

        def fitness(each: RelayLink) -> tuple[bool, bool, int]:
            stock = each.stock_bytes
            return stock >= pad_bytes, each.is_producing(), stock

        first, *others = self.links.values()
        return max(first, *others, key=fitness) if others else first

    async def post(self, route: str, body: bytes, seconds: float) -> bytes:
        if self.is_cut:
            raise CallFailed(CLASSICAL_CUT)
        if delay := self.delay_seconds:
            await asyncio.sleep(delay)
        reply = await self.client.call(
            "POST", (ROUTES, route), body, seconds=seconds, size_limit=MOST_BODY_BYTES
        )
        return reply.content

    def _uncut(self) -> list[RelayLink]:
        return [each for each in self.links.values() if not each.is_cut]
