"""Where the local processes of a network listen."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from qkdnet_core.settings.model import Network
from qkdnet_deploy.applied import first_port_of
from qkdnet_deploy.layout import LOOPBACK, Layout, manager_folder, node_folders, process_layout
from qkdnet_deploy.ports import MANAGER, Slot, assign_ports, ports_from
from qkdnet_deploy.processes.preflight import is_free, reserve_port
from qkdnet_service.config import ManagerConfig, NodeConfig, StateError


def layout_for_start(network: Network, state: Path, first: int, bind: str) -> Layout:
    """Ports stay from the last start if that had the same `first`. With 0, if they are free too."""
    earlier = earlier_ports(state)
    if first != first_port_of(state, earlier.get(MANAGER)):
        earlier = {}
    elif not first:
        earlier = {s: reserve_port(port) for s, port in earlier.items() if is_free(LOOPBACK, port)}
    if first:
        earlier[MANAGER] = first

    def is_movable(slot: Slot) -> bool:
        return not first or slot[0] in ("channel", "classical")

    fresh = ports_from(first) if first else _reserved_ports()
    ports = assign_ports(_slots(network), network, earlier, fresh, is_movable)
    return process_layout(network, state, [*ports.values()], bind)


def layout_for_change(network: Network, state: Path, bind: str) -> Layout:
    """Of a running network. A new service passes over the ports that other programs have."""
    earlier = earlier_ports(state)
    first = first_port_of(state, earlier[MANAGER])
    fresh = (p for p in ports_from(first) if is_free(bind, p)) if first else _reserved_ports()
    ports = assign_ports(_slots(network), network, earlier, fresh)
    return process_layout(network, state, [*ports.values()], bind)


def earlier_ports(state: Path) -> dict[Slot, int]:
    try:
        running = ManagerConfig.load(manager_folder(state).config)
        nodes = [NodeConfig.load(folder.config) for folder in node_folders(state)]
    except StateError:  # provisioning makes them again, or says what is wrong
        return {}
    owners: dict[int, Slot] = {}
    # A node that was removed has its folder still, but another service may have its port by now.
    for node in sorted(nodes, key=lambda node: node.name in running.node_urls):
        owners |= {node.port: ("keys", node.name), node.classical_port: ("classical", node.name)}
    owners |= {urlsplit(u).port or 0: ("channel", n) for n, u in running.channel_urls.items()}
    owners |= {running.port: MANAGER}
    return {slot: port for port, slot in owners.items()}


def _slots(network: Network) -> list[Slot]:
    """In the order of `process_layout`."""
    keys, classical = ([(kind, name) for name in network.nodes] for kind in ("keys", "classical"))
    return [MANAGER, *keys, *(("channel", name) for name in network.channel_names), *classical]


def _reserved_ports() -> Iterator[int]:
    return (reserve_port() for _ in itertools.count())
