"""Assembles a node from its folder, and keeps its links as their description has them."""

import asyncio
import logging
import signal
from collections.abc import Callable

from qkdnet_core.auth.credentials import Credentials
from qkdnet_core.auth.trust import IDENTITY_METHOD
from qkdnet_core.settings.model import Link, PoolLimits
from qkdnet_core.settings.model.hardware import IDENTITY
from qkdnet_kms.kme import Kme
from qkdnet_kms.pairs import Pairs
from qkdnet_kms.quota import Quotas
from qkdnet_kms.sources import KeySource
from qkdnet_kms.stores import Store
from qkdnet_kms.stores.scrubbing import keep_scrubbed
from qkdnet_node.directory import Directory
from qkdnet_node.links.end import LinkEnd
from qkdnet_node.links.outbox import Outbox
from qkdnet_node.links.peer_client import PeerClient
from qkdnet_node.links.receiving import ReceivingLink
from qkdnet_node.links.sending import SendingLink
from qkdnet_node.links.source import LinkSender, LinkSource
from qkdnet_node.maintenance import Maintenance
from qkdnet_node.mesh.neighbour import Neighbour
from qkdnet_node.mesh.relays import Relays, RelaySource
from qkdnet_service.config import NodeConfig, NodeKeys, Peer, ServiceFolder, StateError
from qkdnet_service.control import Poll, ServiceReport
from qkdnet_service.description import Description, fingerprint
from qkdnet_service.refusal_log import REFUSALS
from qkdnet_service.runtime import Runtime
from qkdnet_service.tasks import NamedTasks, Work
from qkdnet_service.tls.identity import CHANNEL, Identity


class Node:
    """A virtual run gives a `stand_in` for the rounds of the links that it sends on."""

    def __init__(
        self,
        folder: ServiceFolder,
        config: NodeConfig,
        store: Store,
        runtime: Runtime,
        stand_in: Callable[[LinkEnd, PeerClient], LinkSender] | None = None,
    ) -> None:
        self._stand_in = stand_in
        self.name, self.folder, self.runtime, self._store = config.name, folder, runtime, store
        self._outbox = Outbox(folder.path / "outbox.db")
        self._config, self._certificate = config, folder.certificate.read_bytes()
        # The digest of the files that it has taken up. They may have changed since `config`.
        is_current = NodeConfig.load(folder.config) == config
        self._provisioning = folder.provisioning_digest() if is_current else None
        self._must_restart = False
        self._keys = keys = NodeKeys.load(folder.node_keys)
        self._channel = runtime.connect(config.channel_url, CHANNEL, folder)
        self.directory = directory = Directory(folder, config, runtime.time_of_day)
        self.pairs = pairs = Pairs(store, keys.storage_key, config.relay, runtime)
        self.relays = Relays(config, keys.secret_keys[IDENTITY_METHOD], directory, pairs, runtime)
        self.kme = Kme(
            self.name, pairs, directory, self._sources, Quotas(config.quota_bps), runtime
        )
        self.kme.settings, self.kme.ids = config.kme, config.kme_ids
        self.maintenance = Maintenance(
            folder, config, keys, store, pairs, directory, runtime, self.relays.announce_reset
        )

        self.links: dict[str, LinkSource] = {}  # these three are by the link's id
        self.sending: dict[str, SendingLink] = {}
        self.receiving: dict[str, ReceivingLink] = {}
        self._links_to: dict[str, list[LinkSource]] = {}
        self._rounds = NamedTasks()
        self._run(Description.for_node(self.name, folder.load_links().values()))

    def reconcile(self, description: Description) -> None:
        """It is stored first, so that a restart needs no manager."""
        description = Description.for_node(self.name, description.links)
        self.folder.save_links(description.links)
        self._run(description)

    def follow_folder(self) -> None:
        """Takes up new SAEs, limits and peers. Some changes need a new start."""
        try:
            if (
                self._must_restart
                or (digest := self.folder.provisioning_digest()) == self._provisioning
            ):
                return
            config = NodeConfig.load(self.folder.config)
            self._must_restart = (
                config.fixed_at_start != self._config.fixed_at_start
                or self.folder.certificate.read_bytes() != self._certificate
                or not self.directory.take_provisioning(config)
            )
        except (OSError, StateError):  # what it has read before still serves
            return
        if self._must_restart:
            return
        earlier, self._config, self._provisioning = self._config.peers, config, digest
        self.kme.quotas.change(config.quota_bps)
        self.kme.settings, self.kme.ids = config.kme, config.kme_ids
        for source in list(self.links.values()):
            if config.peers.get(source.peer) != earlier[source.peer]:
                self._remove(source)
        self._run(self._description)
        self.relays.gossip.hasten_heartbeats()  # they carry its certificate

    def report(self, poll: Poll) -> ServiceReport:
        self.follow_folder()
        for link_id in self.sending.keys() & poll.restart_links:
            self.links[link_id].change(self.links[link_id].link)
        return ServiceReport(
            revision=self._description.revision,
            provisioning=self._provisioning,
            saes=dict(self.kme.counts),
            senders={link_id: link.status() for link_id, link in self.sending.items()},
            pools={link_id: source.pool.status() for link_id, source in self.links.items()},
            pad_bits={key: source.for_relay.relayed_bits for key, source in self.links.items()},
            routes=self.relays.routes(),
            records=self._outbox.collect(poll.stored_rounds),
            trouble=self.maintenance.problem or self._outbox.damage or self._link_problem,
            faults=self.kme.faults.standing,
            refusals=REFUSALS.latest(),
        )

    def background_work(self) -> list[Work]:
        scrubbing = keep_scrubbed(self._store, self.runtime.monotonic)
        return [self._maintain(), scrubbing, *self.work_on_key()]

    def work_on_key(self) -> list[Work]:
        return [self.relays.run(), self._rounds.run()]

    def _sources(self, node: str) -> list[KeySource]:
        """The links' own pools come first, and then the relay."""
        return [*self._links_to.get(node, ()), RelaySource(self.relays, node)]

    def _run(self, description: Description) -> None:
        """Only provisioning can give it a peer's addresses and keys, so a link may have to wait."""
        wanted = {link.id: link for link in description.links}
        self._description, self._link_problem, config = description, None, self._config
        for link_id, source in list(self.links.items()):
            if link_id not in wanted or _identity(wanted[link_id]) != _identity(source.link):
                self._remove(source)
        for link in wanted.values():
            name = link.receiver if link.sender == self.name else link.sender
            if running := self.links.get(link.id):
                if fingerprint(running.link) != fingerprint(link):
                    running.change(link)
            elif name in config.peers:
                self._add(link, name, config.peers[name])
            else:
                self._link_problem = f"this node has not been provisioned for the link {link.id}"

    def _add(self, link: Link, name: str, peer: Peer) -> None:
        keys, runtime, identity = self._keys, self.runtime, Identity("node", name)
        pool = self.pairs[name].pool(_lane(link), link.part(PoolLimits))
        credentials = Credentials(peer.pre_shared_key, keys.secret_keys, {})
        end = LinkEnd(
            link, pool, name, credentials, keys.public_keys, self.directory, self._channel, runtime
        )
        rounds: LinkSender | ReceivingLink
        if link.sender == self.name:
            classical = PeerClient(end, runtime.connect(peer.classical_url, identity, None))
            if self._stand_in:
                rounds = self._stand_in(end, classical)
            else:
                rounds = self.sending[link.id] = SendingLink(end, classical, self._outbox)
            self._rounds.start(link.id, rounds.run)
        else:
            rounds = self.receiving[link.id] = ReceivingLink(end)
        source = self.links[link.id] = LinkSource(end, rounds)
        self._links_to.setdefault(name, []).append(source)
        if name not in self.relays.neighbours:
            secure = runtime.connect(peer.secure_url, identity, self.folder)
            self.relays.gossip.add(Neighbour(name, secure))
        self.relays.neighbours[name].links[link.id] = source.for_relay

    def _remove(self, source: LinkSource) -> None:
        """Its pool stays in the store, so keys that were issued can still be fetched."""
        link, name = source.link, source.peer
        source.rounds.start_over(link)  # ends its rounds
        self._rounds.stop(link.id)
        self._links_to[name].remove(source)
        if self._links_to[name]:
            del self.relays.neighbours[name].links[link.id]
        else:
            self.relays.gossip.remove(name)
        for by_id in (self.links, self.sending, self.receiving):
            by_id.pop(link.id, None)

    async def _maintain(self) -> None:
        """Ends by stopping the node, when only a new start can take up a change."""
        while True:
            await asyncio.sleep(0.9)
            if not self.folder.config.exists():
                logging.warning("stopping, since this node's folder was wiped")
                break
            await self.maintenance.sweep()
            self.follow_folder()
            if self._must_restart:
                logging.info("stopping, to start again with new certificates or settings")
                break
        signal.raise_signal(signal.SIGTERM)


def _identity(link: Link) -> list[object]:
    return [getattr(link, setting) for setting in IDENTITY]


def _lane(link: Link) -> str:
    """Its pool's name in the store. Two nodes have at most one link with no name."""
    return f"link/{link.name}" if link.name else "link"
