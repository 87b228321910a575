"""Fills each service's folder with its settings and its own credentials. Safe to repeat."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydantic import ValidationError

from qkdnet_core.auth.credentials import generate_key_pair
from qkdnet_core.auth.registry import AUTHENTICATORS
from qkdnet_core.rounds.errors import PluginError
from qkdnet_core.rounds.timing import train_seconds
from qkdnet_core.settings.model import Link, Network
from qkdnet_deploy.joining import is_rewiring, join
from qkdnet_deploy.layout import LOOPBACK, Layout, manager_folder, node_folder, service_folders
from qkdnet_deploy.plugin_keys import drop_stale_pairs, try_plugins
from qkdnet_deploy.sharing import share_links
from qkdnet_deploy.trust.authority import Authority
from qkdnet_deploy.trust.brought import Brought, read_brought
from qkdnet_service.config import (
    ChannelConfig,
    Homes,
    ManagerConfig,
    NodeConfig,
    NodeKeys,
    Peer,
    ServiceConfig,
    ServiceFolder,
    StateError,
    WayOut,
    refuse_newer_files,
)
from qkdnet_service.description import Description
from qkdnet_service.files import write_private
from qkdnet_service.tls.identity import CHANNEL, MANAGER, MONITORED, Identity, demonstration_sae

_MOST_DEPARTED = 10_000


def provision(
    network: Network, layout: Layout, authority: Authority, redis_urls: Mapping[str, str]
) -> None:
    """Every link starts with the file's settings, whatever the manager had changed them to."""
    refuse_newer_files(layout.state)
    try_plugins(network)  # this and the next come before anything has changed
    brought = read_brought(network)
    authority.root.catch_up(service_folders(layout.state))

    def fill(folder: ServiceFolder, config: ServiceConfig, links: Iterable[Link]) -> None:
        write_private(folder.authority, authority.pem)
        config.save(folder.config)
        folder.save_links(links)
        authority.root.tell(folder)

    last_manager = _earlier_manager(layout.state)
    shares, further = share_links(network, last_manager), layout.channel_urls
    if last_manager and (gone := last_manager.further_channels.keys() - further.keys()):
        # Or its certificate would be trusted again if the channel came back.
        authority.root.void(Identity(CHANNEL.role, name) for name in sorted(gone))
    manager = ManagerConfig(
        host=layout.manager.bind,
        port=layout.manager.port,
        token=authority.manager_token,
        channel_url=further.pop(CHANNEL.name),
        further_channels=further,
        link_channels={link.id: shares[frozenset(link.between)] for link in network.links},
        node_urls={name: address.url("https") for name, address in layout.kme.items()},
        pre_shared_keys=network.pre_shared_keys,
        positions={name: node.position for name, node in network.nodes.items() if node.position},
        saes={name: node.saes for name, node in network.nodes.items()},
    )
    earlier = _earlier_config(layout.state)
    homes = _homes(network, earlier.homes if earlier else None)
    rewirings = _rewirings(network, earlier, layout.manager_folder) if earlier else 0
    for name, address in layout.channels.items():
        folder, identity = layout.channel_folder(name), Identity(CHANNEL.role, name)
        share = (link for link in network.links if manager.channel_of(link.id) == name)
        fill(folder, ChannelConfig(host=address.bind, port=address.port), share)
        authority.certify(identity, folder.certificate, folder.private_key, [address.host])
    fill(folder := layout.manager_folder, manager, network.links)
    authority.certify(MANAGER, folder.certificate, folder.private_key, [])

    def provision_node(name: str) -> None:
        own = layout.manager_folder.demonstration(name)
        write_private(own.authority, authority.pem)
        authority.certify(
            Identity("sae", demonstration_sae(name)), own.certificate, own.private_key
        )
        folder = layout.node_folder(name)
        config = _node_config(name, network, layout, authority, homes, redis_urls.get(name))
        config.rewirings = rewirings
        for other, peer in config.peers.items():
            if (channel := shares[frozenset((name, other))]) in further:
                peer.channel = channel, further[channel]
        _add_brought(brought[name], folder, config)
        join(network, brought[name], layout.kme[name], folder, config)
        fill(folder, config, Description.for_node(name, network.links).links)
        for stale in (folder.homes, folder.outage):
            stale.unlink(missing_ok=True)
        drop_stale_pairs(folder)
        enrol(authority, folder, config)

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(provision_node, network.nodes))


def _add_brought(brought: Brought, folder: ServiceFolder, config: NodeConfig) -> None:
    config.tls = brought.tls
    if brought.key_pair:
        write_private(folder.own_certificate, brought.key_pair)
        config.hosts += (MONITORED,)
    else:
        folder.own_certificate.unlink(missing_ok=True)


def earlier_homes(state: Path) -> Homes | None:
    return earlier.homes if (earlier := _earlier_config(state)) else None


def _earlier_manager(state: Path) -> ManagerConfig | None:
    with contextlib.suppress(StateError):
        return ManagerConfig.load(manager_folder(state).config)
    return None


def _earlier_config(state: Path) -> NodeConfig | None:
    """A node's from the last provisioning. None if there was none that could have served a key."""
    try:
        first, *_ = ManagerConfig.load(manager_folder(state).config).node_urls
        return NodeConfig.load(node_folder(state, first).config)
    except StateError:
        return None


def _rewirings(network: Network, earlier: NodeConfig, manager: ServiceFolder) -> int:
    links: Collection[Link] = ()
    with contextlib.suppress(StateError, ValidationError):  # as when a plug-in has gone
        links = manager.load_links().values()
    return earlier.rewirings + is_rewiring(links, network.links)


def _homes(network: Network, earlier: Homes | None) -> Homes:
    nodes = network.nodes.items()
    saes = {sae: name for name, node in nodes for sae in (*node.saes, demonstration_sae(name))}
    foreign = {
        sae: WayOut(name, label)
        for name, node in nodes
        for label, gateway in node.gateways.items()
        for sae in gateway.saes
    }
    known = earlier.departed | earlier.saes if earlier else {}
    known |= {sae: way.node for sae, way in earlier.foreign.items()} if earlier else {}
    departed = [
        (sae, home) for sae, home in known.items() if sae not in saes and sae not in foreign
    ]
    return Homes(
        saes=saes,
        skip_saes={name: node.skip_sae for name, node in nodes if node.skip_sae},
        departed=dict(departed[-_MOST_DEPARTED:]),
        foreign=foreign,
    )


def enrol(
    authority: Authority, folder: ServiceFolder, config: NodeConfig, *, afresh: bool = False
) -> None:
    """All that makes a node a member. It involves no other node."""
    identity = Identity("node", config.name)
    keys = _node_keys(folder, authority.root.generation(identity))
    authority.certify(
        identity,
        folder.certificate,
        folder.private_key,
        config.hosts,
        key_type=config.tls.key_type,
        afresh=afresh,
    )
    give_skip_psk(authority, folder, config)
    saes = tuple(sae for sae in config.own_saes if sae != demonstration_sae(config.name))
    skip_sae = config.homes.skip_saes.get(config.name)
    authority.root.enrol(folder, config.name, keys, saes, skip_sae, afresh=afresh)


def give_skip_psk(authority: Authority, folder: ServiceFolder, config: NodeConfig) -> None:
    if config.skip_psk_port:
        authority.skip_psk(config.homes.skip_saes[config.name]).save(folder.skip_psk)
    else:
        folder.skip_psk.unlink(missing_ok=True)


def _node_config(
    name: str,
    network: Network,
    layout: Layout,
    authority: Authority,
    homes: Homes,
    redis_url: str | None,
) -> NodeConfig:
    def pre_shared_key(peer: str) -> bytes:
        ends = [Identity("node", end) for end in sorted((name, peer))]
        holders = (f"{end.name}/{authority.root.generation(end)}" for end in ends)
        return authority.secret_for("pre-shared key", *holders)

    node, kme, classical = network.nodes[name], layout.kme[name], layout.classical[name]
    ends = (link.between for link in network.links if name in link.between)
    # A client may look for the KME's ID in its certificate (ETSI GS QKD 014, clause 5.1).
    own_id = [node.kme.id] if re.fullmatch(r"(?a)\w[\w.-]*", node.kme.id or "") else []
    return NodeConfig(
        name=name,
        host=kme.bind,
        port=kme.port,
        classical_host=classical.bind,
        classical_port=classical.port,
        channel_url=layout.channel_urls[CHANNEL.name],
        redis_url=redis_url,
        hosts=(
            "localhost",
            LOOPBACK,
            "::1",
            kme.host,
            *filter(None, [node.host, *own_id]),
            *node.hostnames,
        ),
        homes=homes,
        quota_bps=node.quota_bps,
        workers=node.workers,
        kme=node.kme,
        kme_ids={other: each.kme.id for other, each in network.nodes.items() if each.kme.id},
        skip_psk_port=skip.port if (skip := layout.skip_psk.get(name)) else None,
        relay=network.relay,
        train_seconds=train_seconds(len(network.links)),
        peers={
            peer: Peer(
                classical_url=layout.classical[peer].url("http"),
                secure_url=layout.kme[peer].url("https"),
                pre_shared_key=pre_shared_key(peer) if network.pre_shared_keys else None,
            )
            for pair in ends
            for peer in set(pair) - {name}
        },
    )


def _node_keys(folder: ServiceFolder, generation: int) -> NodeKeys:
    """A key pair for every method, so that a running link can switch to any."""
    keys = NodeKeys(storage_key=os.urandom(32), secret_keys={}, public_keys={})
    if folder.node_keys.exists():
        keys = NodeKeys.load(folder.node_keys)
        if keys.generation != generation:  # it was revoked, so its folder may have been stolen
            folder.request_reset()
            keys.retired_storage_keys += (keys.storage_key,)
            keys.storage_key = os.urandom(32)
            keys.secret_keys, keys.public_keys = {}, {}
    for method in AUTHENTICATORS.names():
        # A plug-in that is broken stops only the links that use it.
        with contextlib.suppress(PluginError):
            if method not in keys.secret_keys and AUTHENTICATORS[method].generate_key_pair:
                keys.secret_keys[method], keys.public_keys[method] = generate_key_pair(method)
    keys.generation = generation
    keys.save(folder.node_keys)
    return keys
