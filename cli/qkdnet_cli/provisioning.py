"""Fills each service's folder with its settings and its own credentials. Safe to repeat."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from qkdnet._auth.catalog import KEY_PAIRS
from qkdnet._auth.credentials import generate_key_pair
from qkdnet._network.model import Link, Network
from qkdnet._service.config import (
    ChannelConfig,
    ManagerConfig,
    NodeConfig,
    NodeKeys,
    Peer,
    ServiceConfig,
    ServiceFolder,
)
from qkdnet._service.files import write_private
from qkdnet._service.identity import CHANNEL, MANAGER, Identity, demonstration_sae
from qkdnet_cli.authority import Authority
from qkdnet_cli.layout import LOOPBACK, Layout


def manager_token(authority: Authority) -> str:
    return authority.secret_for("manager token").hex()


def provision(
    network: Network, layout: Layout, authority: Authority, redis_urls: Mapping[str, str]
) -> None:
    """Every link starts with the file's settings, whatever the manager had changed them to."""

    def fill(
        folder: ServiceFolder,
        identity: Identity,
        config: ServiceConfig,
        links: list[Link],
        hosts: tuple[str, ...] = (),
    ) -> None:
        write_private(folder.authority, authority.pem)
        authority.certify(identity, folder.certificate, folder.private_key, hosts)
        config.save(folder.config)
        folder.save_links(links)

    channel_url, all_links = layout.channel.url("https"), list(network.links)
    channel = ChannelConfig(host=layout.channel.bind, port=layout.channel.port)
    fill(layout.channel_folder, CHANNEL, channel, all_links, (layout.channel.host,))
    manager = ManagerConfig(
        host=layout.manager.bind,
        port=layout.manager.port,
        token=manager_token(authority),
        channel_url=channel_url,
        node_urls={name: address.url("https") for name, address in layout.kme.items()},
    )
    fill(layout.manager_folder, MANAGER, manager, all_links)

    keys = {name: _node_keys(layout.node_folder(name)) for name in network.nodes}
    sae_homes = {sae: name for name, node in network.nodes.items() for sae in node.saes}
    skip_saes = {name: node.skip_sae for name, node in network.nodes.items() if node.skip_sae}
    for name in network.nodes:
        sae, folder = demonstration_sae(name), layout.manager_folder.demonstration(name)
        sae_homes[sae] = name
        write_private(folder.authority, authority.pem)
        authority.certify(Identity("sae", sae), folder.certificate, folder.private_key)
    for name, node in network.nodes.items():
        links = [link for link in network.links if name in link.between]
        peers = {
            peer: Peer(
                classical_url=layout.classical[peer].url("http"),
                pre_shared_key=authority.secret_for("pre-shared key", *sorted(link.between)),
                public_keys=keys[peer].public_keys,
            )
            for link in links
            for peer in set(link.between) - {name}
        }
        kme, classical = layout.kme[name], layout.classical[name]
        config = NodeConfig(
            name=name,
            host=kme.bind,
            port=kme.port,
            classical_host=classical.bind,
            classical_port=classical.port,
            channel_url=channel_url,
            redis_url=redis_urls.get(name),
            sae_homes=sae_homes,
            skip_saes=skip_saes,
            peers=peers,
        )
        hosts = ("localhost", LOOPBACK, "::1", kme.host, *node.hostnames)
        fill(layout.node_folder(name), Identity("node", name), config, links, hosts)


def _node_keys(folder: ServiceFolder) -> NodeKeys:
    """A key pair for every method, so that a running link can switch to any."""
    keys = NodeKeys(storage_key=os.urandom(32), secret_keys={}, public_keys={})
    if folder.node_keys.exists():
        keys = NodeKeys.load(folder.node_keys)
    missing = [method for method in KEY_PAIRS if method not in keys.secret_keys]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for method, pair in zip(missing, threads.map(generate_key_pair, missing), strict=True):
            keys.secret_keys[method], keys.public_keys[method] = pair
    keys.save(folder.node_keys)
    return keys
