"""The network's links as the manager shows and steers them."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from qkdnet_core.auth.catalog import NO_PRE_SHARED_KEYS
from qkdnet_core.auth.registry import AUTHENTICATORS
from qkdnet_core.physics.conditions import at
from qkdnet_core.physics.plan import Plan
from qkdnet_core.physics.protocols.rules import weakness
from qkdnet_core.physics.tuning import expects_key, highest_useful_qber, settings_with_plan
from qkdnet_core.rounds.errors import PluginError
from qkdnet_core.rounds.record import RoundRecord
from qkdnet_core.settings import noise
from qkdnet_core.settings.fields import FieldProblem
from qkdnet_core.settings.model import Link, check_usable, patched
from qkdnet_core.settings.model.changes import require_same_link
from qkdnet_core.settings.model.link import HAS_NO_ROUNDS
from qkdnet_core.settings.model.usable import live_change
from qkdnet_manager.history import HISTORY_FILE, History, NumberedRecord
from qkdnet_manager.services import WatchedService
from qkdnet_manager.use import LinkUse
from qkdnet_service.client import ServiceClient
from qkdnet_service.config import ManagerConfig, ServiceFolder, StateError
from qkdnet_service.control import KEEPING_UP, Exchange, PoolStatus, RoundOrder, ServiceReport
from qkdnet_service.description import Description, fingerprint
from qkdnet_service.errors import (
    CallFailed,
    Conflict,
    InvalidRequest,
    Unavailable,
    find_link,
)
from qkdnet_service.files import edition_of
from qkdnet_service.tasks import NamedTasks
from qkdnet_service.tls.identity import CHANNEL, Identity

RATE_WINDOW_SECONDS = 10.0
_MOST_ROUNDS_IN_RATE = 30
_MOST_POLLS_A_SECOND = 25
_FOLDER_SECONDS = 0.9


class Links:
    def __init__(self, folder: ServiceFolder, config: ManagerConfig) -> None:
        self._folder, self.config = folder, config
        self._saved: dict[str, Link] = {}
        self._links: dict[str, Link] = {}  # an experiment's settings stand here, and end with it
        self.history = History(folder.path / HISTORY_FILE)
        self._exchanging: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._lent: set[str] = set()
        self._recent: dict[str, list[NumberedRecord]] = {}
        self._changed_at: dict[str, float] = {}
        self._use: defaultdict[str, LinkUse] = defaultdict(LinkUse)
        self._watching = NamedTasks()
        self._channels: dict[str, WatchedService] = {}
        self.nodes: dict[str, WatchedService] = {}
        self._editions = self._editions_now()
        self._take(config, folder.load_links())

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._watching.run())
            while True:
                await asyncio.sleep(_FOLDER_SECONDS)
                self.follow_folder()

    def follow_folder(self) -> None:
        """Takes up the nodes and links that provisioning has written since the last look."""
        with contextlib.suppress(OSError, StateError, ValidationError):  # it keeps what it has
            if (editions := self._editions_now()) != self._editions:
                config, links = ManagerConfig.load(self._folder.config), self._folder.load_links()
                if all({*link.between} <= config.node_urls.keys() for link in links.values()):
                    self._editions = editions
                    self._take(config, links)

    @property
    def services(self) -> list[WatchedService]:
        return [*self._channels.values(), *self.nodes.values()]

    def find(self, link_id: str) -> Link:
        return find_link(self._links, link_id)

    def views(self) -> list[dict[str, Any]]:
        return [self.view(link) for link in self._links.values()]

    def view(self, link: Link) -> dict[str, Any]:
        ends = {name: self.nodes[name].report for name in link.between}
        report, totals = ends[link.sender], self.history.totals(link.id)
        sender = report.senders.get(link.id) if report else None
        state, reason = (sender.state, sender.reason) if sender else ("starting", None)
        if problem := self._problem(link):
            state, reason = "unreachable", problem

        # Figures from before a change or a restart would describe another link.
        rounds = self._recent_rounds(link.id, totals.rounds)
        rounds = [r for r in rounds if _start(r) >= self._changed_at[link.id]]
        completed = [r for r in rounds if r.outcome != "aborted"]
        # Until the sender has a change, its plan is for the old settings.
        is_current = self.nodes[link.sender].runs_its_description
        plan = sender.tuned_plan() if sender and is_current else None
        seconds = sender.link_seconds if sender else 0.0
        factor = sender.real_time_factor if sender and not problem else None
        is_behind = factor is not None and factor < KEEPING_UP
        use = self._use[link.id]
        use.key_rate_bps = _key_rate(rounds) if state == "running" else 0.0
        pools = {name: end and end.pools.get(link.id) for name, end in ends.items()}
        if link.outside and sender and (pool := pools[link.sender]):
            use.key_rate_bps = sender.drawn_bps or 0.0
            totals = totals._replace(secret_bits=pool.deposited_bits + pool.discarded_bits)
        return {
            **settings_with_plan(link, plan),
            "chosen": link.model_dump(mode="json", exclude_unset=True),
            "in_experiment": link.id in self._lent,
            "state": state,
            "reason": reason,
            "qber": completed[0].qber if completed else None,
            **_prospects(link, plan, seconds),
            "serves_keys": link.serves_keys,
            "bound_weakness": weakness(link.rules),
            "eve_has_angle": bool(link.eve and link.eve.rules.has_angle),
            "link_seconds": seconds,
            "real_time_factor": factor,
            "lost_to_host_seconds": sender.lost_to_host_seconds if sender else None,
            "lost_to_delay_seconds": sender.lost_to_delay_seconds if sender else None,
            "rate_depends_on_host": not link.outside and (link.pace != "realtime" or is_behind),
            "key_rate_bps": use.key_rate_bps,
            "used_bps": use.bps,
            **totals._asdict(),
            "pad_bits": sum(end.pad_bits.get(link.id, 0) for end in ends.values() if end),
            "progress": sender.progress if sender else None,
            "handshakes": sender.handshakes if sender else None,
            "pools": pools,
        }

    async def change(self, link_id: str, changes: Mapping[str, Any]) -> Link:
        current = self._not_lent(link_id)
        link = patched(current, changes)
        self._require_usable(link.auth)
        try:
            require_same_link(current, link, [], "edit the network file")
            link = live_change(current, link, [])
            check_usable(link, has_pre_shared_keys=True, path=[])  # or it was refused above
        except FieldProblem as problem:
            raise InvalidRequest(f"{problem.path[0]}: {problem}") from None
        if link.noise_model and link.noise_model != current.noise_model:
            try:
                await asyncio.to_thread(noise.build, link.noise_model)
            except ValueError as error:
                raise InvalidRequest(f"noise_model: {error}") from None
        self.follow_folder()  # or this would write over what was provisioned meanwhile
        self.find(link_id)
        self._folder.save_links({**self._saved, link.id: link}.values())
        self._links[link.id] = self._saved[link.id] = link
        await self._announce(link, is_new=fingerprint(link) != fingerprint(current))
        return link

    async def exchange(self, link_id: str, request: Exchange) -> RoundRecord:
        return await self.run_round(self._not_lent(link_id).id, RoundOrder(**request.model_dump()))

    async def lend(self, link: Link) -> None:
        """Gives a link an experiment's settings. They are not saved, so a restart undoes them."""
        self._lent.add(self._emulated(link.id).id)
        if fingerprint(link) != fingerprint(self.find(link.id)):
            self._links[link.id] = link
            await self._announce(link)
        if problem := self._problem(link):
            raise Unavailable(problem)

    async def take_back(self, link_id: str) -> None:
        if link_id in self._lent:
            self._links[link_id] = link = self._saved[link_id]
            self._lent.remove(link_id)
            await self._announce(link)

    async def run_round(self, link_id: str, order: RoundOrder) -> RoundRecord:
        self._require_usable(order.auth)
        sender, receiver = (self.nodes[name] for name in self._emulated(link_id).between)
        async with self._exchanging[link_id]:
            # If the receiver is away, the round aborts, and its record says so.
            with contextlib.suppress(CallFailed):
                await receiver.grant(link_id, order)
            record = await sender.exchange(link_id, order)
        await asyncio.gather(sender.refresh(), receiver.refresh())
        return (await self._channel_of(link_id).with_eves_knowledge([record]))[0]

    async def senders_pool(self, link_id: str, *, ask_again: bool = False) -> PoolStatus | None:
        sender = self.nodes[self.find(link_id).sender]
        if ask_again:
            await sender.refresh()
        return sender.report.pools.get(link_id) if sender.report else None

    async def walk_through(self, link_id: str) -> Any:
        try:
            return await self._channel_of(link_id).walk_through(self._emulated(link_id).id)
        except CallFailed as failure:
            if failure.refusal == InvalidRequest.code:
                raise InvalidRequest(str(failure)) from None
            raise

    def _editions_now(self) -> list[tuple[int, int]]:
        return [edition_of(self._folder.config), edition_of(self._folder.links)]

    def _take(self, config: ManagerConfig, links: dict[str, Link]) -> None:
        for link in links.values():
            if (old := self._saved.get(link.id)) is None or fingerprint(old) != fingerprint(link):
                self._changed_at[link.id] = time.time()
        self._lent &= links.keys()
        self._saved, self._links = links, links | {key: self._links[key] for key in self._lent}
        earlier, self.config = self.config, config
        self._follow(CHANNEL.role, self._channels, earlier.channel_urls, config.channel_urls)
        self._follow("node", self.nodes, earlier.node_urls, config.node_urls)
        for service in self.services:
            service.description = self._description_for(service.identity)
        self.methods = [
            name
            for name in AUTHENTICATORS.names()
            if config.pre_shared_keys or _needs_no_shared_key(name)
        ]

    def _follow(
        self,
        role: str,
        watched: dict[str, WatchedService],
        old: dict[str, str],
        urls: dict[str, str],
    ) -> None:
        """A service that keeps its URL keeps its last report."""
        known = {name: service for name, service in watched.items() if old[name] == urls.get(name)}
        for name in watched.keys() - urls.keys():
            self._watching.stop(f"{role}/{name}")
        watched.clear()
        for name, url in urls.items():
            watched[name] = known.get(name) or self._watch(Identity(role, name), url)

    def _watch(self, identity: Identity, url: str) -> WatchedService:
        service = WatchedService(
            identity,
            ServiceClient(url, identity, self._folder),
            self._description_for(identity),
            self._keep,
            self._measure_use,
            poll_seconds=max(0.5, len(self.config.node_urls) / _MOST_POLLS_A_SECOND),
        )
        self._watching.start("/".join(identity), service.watch)
        return service

    def _measure_use(self, node: str, report: ServiceReport) -> None:
        for link_id, pool in report.pools.items():
            self._use[link_id].read(node, pool.issued_bits, time.monotonic())

    async def _keep(self, records: list[RoundRecord]) -> None:
        by_channel: defaultdict[WatchedService, list[RoundRecord]] = defaultdict(list)
        for record in records:
            by_channel[self._channel_of(record.link)].append(record)
        for channel, own in by_channel.items():
            self.history.add(await channel.with_eves_knowledge(own))

    async def _announce(self, link: Link, is_new: bool = True) -> None:
        if is_new:
            self._changed_at[link.id] = time.time()
        channel, receiver, sender = services = self._services_of(link)
        for service in services:
            service.description = self._description_for(service.identity)
        await asyncio.gather(channel.refresh(), receiver.refresh())
        # The sender is last, since it opens the rounds.
        await sender.refresh([link.id] if is_new and sender.runs_its_description else [])

    def _description_for(self, service: Identity) -> Description:
        if service.role == CHANNEL.role:
            links, channel_of = self._links.values(), self.config.channel_of
            return Description(links=tuple(k for k in links if channel_of(k.id) == service.name))
        return Description.for_node(service.name, self._links.values())

    def _recent_rounds(self, link_id: str, count: int) -> list[NumberedRecord]:
        """Read again only when the link's `count` of rounds has risen."""
        known = self._recent.get(link_id, [])
        if new := min(_MOST_ROUNDS_IN_RATE, count - (known[0].number if known else 0)):
            known = [*self.history.latest(link_id, new), *known][:_MOST_ROUNDS_IN_RATE]
            self._recent[link_id] = known
        return known

    def _require_usable(self, method: str | None) -> None:
        if method and method not in self.methods:
            raise InvalidRequest(f"auth: {method} {NO_PRE_SHARED_KEYS}")

    def _not_lent(self, link_id: str) -> Link:
        if link_id in self._lent:
            raise Conflict("an experiment is using this link; wait for it, or cancel it")
        return self.find(link_id)

    def _emulated(self, link_id: str) -> Link:
        if (link := self.find(link_id)).outside:
            raise InvalidRequest(f"the link {link.id} {HAS_NO_ROUNDS}")
        return link

    def _problem(self, link: Link) -> str | None:
        needed = self._services_of(link)[bool(link.outside) :]  # real devices need no channel
        return next((service.problem for service in needed if service.problem), None)

    def _services_of(self, link: Link) -> list[WatchedService]:
        return [self._channel_of(link.id), self.nodes[link.receiver], self.nodes[link.sender]]

    def _channel_of(self, link_id: str) -> WatchedService:
        return self._channels[self.config.channel_of(link_id)]


def _needs_no_shared_key(method: str) -> bool:
    try:
        return not AUTHENTICATORS[method].needs_pre_shared_key
    except PluginError:
        return False


def _prospects(link: Link, plan: Plan | None, seconds: float) -> dict[str, float | None]:
    with contextlib.suppress(PluginError):  # the link's state names it
        if plan:
            steady = at(link, seconds, rounded=True)
            limit = highest_useful_qber(steady, plan)
            return {"qber_limit": limit, "expects_key": expects_key(steady, plan)}
    return {"qber_limit": None, "expects_key": None}


def _start(record: RoundRecord) -> float:
    return (record.finished_at or 0.0) - record.wall_seconds


def _key_rate(newest_first: Sequence[RoundRecord]) -> float:
    """Net bits per second of wall time, over the rounds that ended in the last window."""
    if not newest_first:
        return 0.0
    end = newest_first[0].finished_at or 0.0
    recent = [r for r in newest_first if end - (r.finished_at or 0.0) < RATE_WINDOW_SECONDS]
    recent = recent[: _MOST_ROUNDS_IN_RATE - 1]
    # Rounds can overlap, and the time until the one before had ended belongs to that one.
    earlier = [r.finished_at or 0.0 for r in newest_first[len(recent) :]]
    return sum(r.net_bits for r in recent) / max(end - max([_start(recent[-1]), *earlier]), 1e-3)
