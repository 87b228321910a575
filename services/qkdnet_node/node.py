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
from qkdnet_node.gateways.gateway import Gateway
from qkdnet_node.links.end import LinkEnd
from qkdnet_node.links.outbox import Outbox
from qkdnet_node.links.peer_client import PeerClient
from qkdnet_node.links.receiving import ReceivingLink
from qkdnet_node.links.sending import SendingLink
from qkdnet_node.links.source import LinkSender, LinkSource
from qkdnet_node.maintenance import Maintenance
from qkdnet_node.mesh.neighbour import Neighbour
from qkdnet_node.mesh.relays import Relays, RelaySource
from qkdnet_node.parcels.courier import Courier
from qkdnet_node.parcels.depot import Depot
from qkdnet_node.streams.streams import Streams
from qkdnet_service.config import NodeConfig, NodeKeys, Peer, ServiceFolder, StateError
from qkdnet_service.control import Poll, SenderStatus, ServiceReport
from qkdnet_service.description import Description, fingerprint
from qkdnet_service.refusal_log import REFUSALS
from qkdnet_service.runtime import Client, Runtime
from qkdnet_service.tasks import Chores, NamedTasks, Work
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
        self._channels: dict[tuple[str, str], Client] = {}
        self.directory = directory = Directory(folder, config, runtime.time_of_day)
        self.pairs = pairs = Pairs(store, keys.storage_key, config.relay, runtime)
        self.relays = Relays(config, keys.secret_keys[IDENTITY_METHOD], directory, pairs, runtime)
        self.kme = Kme(
            self.name, pairs, directory, self._sources, Quotas(config.quota_bps), runtime
        )
        self.kme.settings, self.kme.ids = config.kme, config.kme_ids
        self._chores, post = Chores(), self.relays.post
        courier = Courier(self.kme, post, config.relay, self._chores)
        self.kme.send = courier.send
        self.gateways = {
            name: Gateway(name, gateway, folder, pairs, courier, self._chores)
            for name, gateway in config.gateways.items()
        }
        Depot(self.kme, post, {name: each.outbound for name, each in self.gateways.items()})
        self.streams = Streams(self.kme, post, courier, self._chores)
        self.maintenance = Maintenance(
            folder, config, keys, store, pairs, directory, runtime, self.relays.announce_reset
        )

        self.links: dict[str, LinkSource] = {}  # these four are by the link's id
        self.sending: dict[str, SendingLink] = {}
        self.receiving: dict[str, ReceivingLink] = {}
        self._senders: dict[str, Callable[[], SenderStatus]] = {}  # with those of outside links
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
            senders={link_id: status() for link_id, status in self._senders.items()},
            pools={link_id: source.pool.status() for link_id, source in self.links.items()},
            pad_bits={key: source.for_relay.relayed_bits for key, source in self.links.items()},
            routes=self.relays.routes(),
            gateways={name: gateway.status() for name, gateway in self.gateways.items()},
            records=self._outbox.collect(poll.stored_rounds),
            trouble=self.maintenance.problem or self._outbox.damage or self._link_problem,
            faults=self.kme.faults.standing,
            refusals=REFUSALS.latest(),
        )

    def background_work(self) -> list[Work]:
        scrubbing = keep_scrubbed(self._store, self.runtime.monotonic)
        return [self._maintain(), scrubbing, *self.work_on_key()]

    def work_on_key(self) -> list[Work]:
        errands = (gateway.errands.run() for gateway in self.gateways.values())
        return [self.relays.run(), self._rounds.run(), self._chores.run(), *errands]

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
            elif name in config.peers and bool(link.outside) == (link.id in config.devices):
                self._add(link, name, config.peers[name])
            else:
                self._link_problem = f"this node has not been provisioned for the link {link.id}"

    def _add(self, link: Link, name: str, peer: Peer) -> None:
        keys, runtime, identity = self._keys, self.runtime, Identity("node", name)
        pool = self.pairs[name].pool(_lane(link), link.part(PoolLimits))
        credentials = Credentials(peer.pre_shared_key, keys.secret_keys, {})
        channel = self._channel(*(peer.channel or (CHANNEL.name, self._config.channel_url)))
        end = LinkEnd(
            link,
            pool,
            name,
            credentials,
            keys.public_keys,
            self.directory,
            channel,
            runtime,
            self._config.train_seconds,
        )
        classical = None
        if link.sender == self.name:
            classical = PeerClient(end, runtime.connect(peer.classical_url, identity, None))
        if isinstance(rounds := self._maker_of_key(end, classical), ReceivingLink):
            self.receiving[link.id] = rounds
        else:
            self._rounds.start(link.id, rounds.run)
        source = self.links[link.id] = LinkSource(end, rounds)
        self._links_to.setdefault(name, []).append(source)
        if name not in self.relays.neighbours:
            secure = runtime.connect(peer.secure_url, identity, self.folder)
            self.relays.gossip.add(Neighbour(name, secure))
        self.relays.neighbours[name].links[link.id] = source.for_relay

    def _channel(self, name: str, url: str) -> Client:
        if (name, url) not in self._channels:
            identity = Identity(CHANNEL.role, name)
            self._channels[name, url] = self.runtime.connect(url, identity, self.folder)
        return self._channels[name, url]

    def _maker_of_key(self, end: LinkEnd, peer: PeerClient | None) -> LinkSender | ReceivingLink:
        """Only a link's sender has a `peer` to call."""
        link_id = end.link.id
        if device := self._config.devices.get(link_id):
            from qkdnet_node.outside.ends import outside_end  # the key client is slow to import

            if not isinstance(
                outside := outside_end(end, peer, device, self.folder), ReceivingLink
            ):
                self._senders[link_id] = outside.status
            return outside
        if not peer:
            return ReceivingLink(end)
        if self._stand_in:
            return self._stand_in(end, peer)
        sender = self.sending[link_id] = SendingLink(end, peer, self._outbox)
        self._senders[link_id] = sender.status
        return sender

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
        for by_id in (self.links, self.sending, self.receiving, self._senders):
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
    return [bool(link.outside), *(getattr(link, setting) for setting in IDENTITY)]


def _lane(link: Link) -> str:
    """Its pool's name in the store. Two nodes have at most one link with no name.

    Real devices that take an emulated link's place do not inherit its stock, which is not secret.
    """
    kind = "outside" if link.outside else "link"
    return f"{kind}/{link.name}" if link.name else kind
