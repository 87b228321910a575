"""Where each service of a network listens and keeps its state. Every deployment is one of these."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from qkdnet_core.settings.fields import slug
from qkdnet_core.settings.model import Network
from qkdnet_service.config import ServiceFolder

LOOPBACK = "127.0.0.1"
CLUSTER_MARK = "for-a-cluster"  # in a state folder that no service reads


@dataclass(frozen=True)
class Address:
    bind: str
    host: str  # as the other services reach it
    port: int

    def url(self, scheme: str) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{scheme}://{host}:{self.port}"


@dataclass(frozen=True)
class Layout:
    state: Path
    manager: Address
    channels: dict[str, Address]
    kme: dict[str, Address]
    classical: dict[str, Address]
    skip_psk: dict[str, Address]

    @property
    def addresses(self) -> list[Address]:
        inner = [*self.channels.values(), *self.classical.values()]
        return [self.manager, *self.kme.values(), *inner, *self.skip_psk.values()]

    @property
    def authority_folder(self) -> Path:
        return self.state / "authority"

    @property
    def manager_folder(self) -> ServiceFolder:
        return manager_folder(self.state)

    @property
    def channel_urls(self) -> dict[str, str]:
        return {name: address.url("https") for name, address in self.channels.items()}

    def channel_folder(self, name: str) -> ServiceFolder:
        return ServiceFolder(self.state / name)

    def node_folder(self, name: str) -> ServiceFolder:
        return node_folder(self.state, name)


def manager_folder(state: Path) -> ServiceFolder:
    return ServiceFolder(state / "manager")


def node_folder(state: Path, name: str) -> ServiceFolder:
    return ServiceFolder(state / "nodes" / slug(name))


def file_stem(name: str, others: Collection[str]) -> str:
    """The name itself, unless a file system or a locale might lose it or take it for another."""
    has_twin = any(other != name and other.casefold() == name.casefold() for other in others)
    return slug(name) if has_twin or not name.isascii() else name.replace("/", "%2F")


def log_stem(node: str, nodes: Collection[str]) -> str:
    return slug(node) if node.casefold() in ("channel", "manager") else file_stem(node, nodes)


def node_folders(state: Path) -> list[ServiceFolder]:
    return [ServiceFolder(config.parent) for config in sorted(state.glob("nodes/*/service.json"))]


def service_folders(state: Path) -> list[ServiceFolder]:
    others = (ServiceFolder(config.parent) for config in sorted(state.glob("*/service.json")))
    return [*node_folders(state), *others]


def effect(state: Path, otherwise: str) -> str:
    """When a change to the state folder reaches the services."""
    if (state / CLUSTER_MARK).exists():
        return "The cluster knows nothing of it until you run `qkdnet deploy` again and apply that"
    return otherwise


def ports_needed(network: Network) -> int:
    return 1 + network.channels + 2 * len(network.nodes)


def skip_psk_ports(network: Network) -> dict[str, int]:
    return {name: port for name, node in network.nodes.items() if (port := node.skip_psk_port)}


def process_layout(network: Network, state: Path, ports: Sequence[int], bind: str) -> Layout:
    """Ports go to the manager, each node's key API, each channel, and each node's classical end.

    Only the key APIs follow `bind`.
    """
    port = iter(ports)
    reach = LOOPBACK if bind == "0.0.0.0" else "::1" if bind == "::" else bind
    return Layout(
        state,
        manager=Address(LOOPBACK, LOOPBACK, next(port)),
        kme={name: Address(bind, reach, next(port)) for name in network.nodes},
        channels={name: Address(LOOPBACK, LOOPBACK, next(port)) for name in network.channel_names},
        classical={name: Address(LOOPBACK, LOOPBACK, next(port)) for name in network.nodes},
        skip_psk={name: Address(bind, reach, own) for name, own in skip_psk_ports(network).items()},
    )


def container_layout(network: Network, state: Path) -> Layout:
    everywhere = "0.0.0.0"
    return Layout(
        state,
        manager=Address(everywhere, "manager", 8400),
        kme={name: Address(everywhere, slug(name), 8443) for name in network.nodes},
        channels={name: Address(everywhere, name, 8443) for name in network.channel_names},
        classical={name: Address(everywhere, slug(name), 8080) for name in network.nodes},
        skip_psk={name: Address(everywhere, slug(name), 8444) for name in skip_psk_ports(network)},
    )
