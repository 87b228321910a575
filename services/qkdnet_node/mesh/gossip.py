"""Floods adverts, certificates and revocations, and so finds out which neighbours answer."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

import msgspec

from qkdnet_core.auth import trust
from qkdnet_core.auth.methods import AuthenticationError
from qkdnet_core.auth.trust import Membership, Revocations
from qkdnet_node.directory import Directory
from qkdnet_node.mesh.messages import Advert, LinkOffer, News
from qkdnet_node.mesh.neighbour import Neighbour
from qkdnet_node.mesh.topology import Topology, stock_class
from qkdnet_service.errors import CallFailed
from qkdnet_service.runtime import Runtime
from qkdnet_service.tasks import NamedTasks
from qkdnet_service.waiting import wait_for_event

_BATCHING_SECONDS = 0.1
_NODES_OF_A_SMALL_NETWORK = 64
# Every node checks every advert, so the work grows as the square of the nodes, and a large network
# is slower. Each of these has its seconds, and those for every node beyond a small network's.
_ANSWER = 4.0, 0.05
_AFTER_NEWS, _RETRY, _LOOK = (_BATCHING_SECONDS, 0.015), (0.5, 0.02), (0.5, 0.015)
_HEARTBEAT_A_NODE = 0.04
_BEFORE_NEWS_OF_STOCK, _BEFORE_NEWS_OF_A_LINK = (2.0, 0.5), (0.0, 0.04)

Document = tuple[str, str]  # its kind, and whose it is


@dataclass
class _Contact:
    answers: bool = False
    heard_at: float = 0.0
    incarnation: bytes = b""
    has: dict[Document, int] = field(default_factory=dict)  # serial numbers
    wake: asyncio.Event = field(default_factory=asyncio.Event)


class Gossip:
    """At rest a link carries one heartbeat a second. Adverts go out only when something changes."""

    def __init__(
        self, name: str, identity_key: bytes, directory: Directory, runtime: Runtime
    ) -> None:
        self._name, self._identity_key = name, identity_key
        self._directory, self._runtime, self._now = directory, runtime, runtime.monotonic
        self.neighbours: dict[str, Neighbour] = {}
        self._contacts: dict[str, _Contact] = {}
        self._informing = NamedTasks()
        self._signed_adverts: dict[str, bytes] = {}
        self._advertised_at = 0.0
        self.topology = Topology(name, lambda node: not directory.is_revoked(node))
        self.incarnation = runtime.randomness(8)
        self.on_restart: Callable[[str], None] = lambda node: None
        # A virtual run knows when something has happened, and saves the looks and beats between.
        self.until_stirred: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)
        self.heartbeat_seconds = 1.0

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._informing.run())
            while True:
                is_current = self._advertise()
                await asyncio.sleep(self._seconds(*_LOOK))
                if is_current:
                    await self.until_stirred()

    def hasten_heartbeats(self) -> None:
        for contact in self._contacts.values():
            contact.heard_at = -math.inf
        self._spread()

    def add(self, neighbour: Neighbour) -> None:
        self.neighbours[neighbour.name], self._contacts[neighbour.name] = neighbour, _Contact()
        self._informing.start(neighbour.name, lambda: self._keep_informed(neighbour))

    def remove(self, name: str) -> None:
        self._informing.stop(name)
        del self.neighbours[name], self._contacts[name]

    def hear(self, neighbour: str, news: News) -> None:
        if neighbour not in self._contacts:  # its link went while the news was on its way
            return
        contact = self._heard_from(neighbour, news.incarnation)
        documents = [
            *((self._take_revocations, signed) for signed in filter(None, [news.revocations])),
            *((self._take_certificate, signed) for signed in news.certificates),
            *((self._take_advert, signed) for signed in news.adverts),
        ]
        for take, signed in documents:
            # One that is revoked or out of date may still be going round.
            with contextlib.suppress(AuthenticationError):
                document, serial = take(signed)
                contact.has[document] = max(serial, contact.has.get(document, 0))
        if documents:
            self._spread()

    def _seconds(self, least: float, for_each_node: float) -> float:
        further_nodes = max(0, self._directory.node_count - _NODES_OF_A_SMALL_NETWORK)
        return least + for_each_node * further_nodes

    def _take_revocations(self, signed: bytes) -> tuple[Document, int]:
        self._directory.adopt(signed)
        return ("revocations", ""), trust.unverified(signed, Revocations).serial

    def _take_certificate(self, signed: bytes) -> tuple[Document, int]:
        name = self._directory.admit(signed).name
        return ("certificate", name), trust.unverified(signed, Membership).serial

    def _take_advert(self, signed: bytes) -> tuple[Document, int]:
        advert = trust.unverified(signed, Advert)
        known = self.topology.adverts.get(advert.origin)
        if not known or advert.serial > known.serial:
            key = self._directory.member(advert.origin).identity_key
            trust.verified(signed, Advert, trust.IDENTITY_METHOD, key)
            self._enter(advert, signed)
            if not known or known.incarnation != advert.incarnation:
                self.on_restart(advert.origin)
        return ("advert", advert.origin), advert.serial

    def _advertise(self) -> bool:
        """False if a change must wait.

        An advert of an earlier life that comes back is outbid, whatever the clock has done.
        """
        reaches = {
            name: LinkOffer(
                stock_class(neighbour.stock_bytes),
                neighbour.is_producing(),
                neighbour.delay_seconds,
                neighbour.congestion(),
            )
            for name, neighbour in self.neighbours.items()
            if self._contacts[name].answers and not neighbour.is_cut
        }
        last = self.topology.adverts.get(self._name)
        if last and last.incarnation == self.incarnation:
            is_minor = _but_for_stock(reaches) == _but_for_stock(last.neighbours)
            pause = self._seconds(*_BEFORE_NEWS_OF_STOCK if is_minor else _BEFORE_NEWS_OF_A_LINK)
            if reaches == last.neighbours or self._now() - self._advertised_at < pause:
                return reaches == last.neighbours
        serial = max(int(1e9 * self._runtime.time_of_day()), last.serial + 1 if last else 0)
        advert = Advert(self._name, serial, self.incarnation, reaches)
        self._enter(advert, trust.signed(advert, trust.IDENTITY_METHOD, self._identity_key))
        self._advertised_at = self._now()
        self._spread()
        return True

    def _enter(self, advert: Advert, signed: bytes) -> None:
        self.topology.enter(advert)
        self._signed_adverts[advert.origin] = signed

    def _spread(self) -> None:
        for contact in self._contacts.values():
            contact.wake.set()

    async def _keep_informed(self, neighbour: Neighbour) -> None:
        contact = self._contacts[neighbour.name]
        # One end is the more patient, so that the other's heartbeat serves both.
        beat = self._seconds(self.heartbeat_seconds, _HEARTBEAT_A_NODE)
        patience = beat * (1.0 if self._name < neighbour.name else 1.5)
        while True:
            contact.wake.clear()
            news, serials = self._news_for(contact)
            if serials or not contact.answers or self._now() >= contact.heard_at + patience:
                await self._tell(neighbour, news, serials)
                await asyncio.sleep(self._seconds(*_AFTER_NEWS if contact.answers else _RETRY))
                continue
            await wait_for_event(contact.wake, contact.heard_at + patience - self._now())
            if contact.wake.is_set():
                await asyncio.sleep(_BATCHING_SECONDS)

    def _news_for(self, contact: _Contact) -> tuple[News, dict[Document, int]]:
        if not contact.answers:
            return News(self.incarnation), {}
        directory, has = self._directory, contact.has.get
        kinds: dict[str, Mapping[str, Revocations | Membership | Advert]] = {
            "revocations": {"": directory.revocations},
            "certificate": directory.members,
            "advert": self.topology.adverts,
        }
        new = {
            (kind, name): document.serial
            for kind, documents in kinds.items()
            for name, document in documents.items()
            if document.serial > has((kind, name), 0)
        }
        return News(
            self.incarnation,
            directory.signed_revocations if ("revocations", "") in new else None,
            [directory.certificates[name] for kind, name in new if kind == "certificate"],
            [self._signed_adverts[name] for kind, name in new if kind == "advert"],
        ), new

    async def _tell(self, neighbour: Neighbour, news: News, serials: dict[Document, int]) -> None:
        contact = self._contacts[neighbour.name]
        has = contact.has
        try:
            if self._directory.is_revoked(neighbour.name):
                raise CallFailed(f"node '{neighbour.name}' is revoked")
            said = msgspec.msgpack.encode(news)
            reply = await neighbour.post("news", said, self._seconds(*_ANSWER))
        except CallFailed as failure:
            if contact.answers:
                logging.info("no route through %s: %s", neighbour.name, failure)
            contact.answers = False
            return
        has.update(serials)  # in vain if it has restarted meanwhile, as it should be
        self._heard_from(neighbour.name, reply)

    def _heard_from(self, neighbour: str, incarnation: bytes) -> _Contact:
        contact = self._contacts[neighbour]
        if incarnation != contact.incarnation:
            contact.incarnation, contact.has = incarnation, {}
            contact.wake.set()
        contact.answers, contact.heard_at = True, self._now()
        return contact


def _but_for_stock(reaches: Mapping[str, LinkOffer]) -> dict[str, tuple[bool, float]]:
    return {name: (reach.is_producing, reach.delay_seconds) for name, reach in reaches.items()}
