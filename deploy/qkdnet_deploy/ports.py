"""Gives each service its port. One that has had a port keeps it, whatever else changes."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from qkdnet_core.settings.model import Network
from qkdnet_deploy.layout import skip_psk_ports
from qkdnet_service.config import StateError

Slot = tuple[str, str]  # what listens, and at which node or channel

MANAGER = ("manager", "")


def assign_ports(
    slots: Sequence[Slot],
    network: Network,
    earlier: Mapping[Slot, int],
    fresh: Iterator[int],
    is_movable: Callable[[Slot], bool] = lambda _: False,
) -> dict[Slot, int]:
    """A port that a removed node had stays its own, in case it returns."""
    ports = {("keys", name): node.port for name, node in network.nodes.items() if node.port}
    ports |= {("skip", name): port for name, port in skip_psk_ports(network).items()}
    for slot in slots:
        owner = next((other for other, port in ports.items() if port == earlier.get(slot)), slot)
        if slot in earlier and slot not in ports and owner == slot:
            ports[slot] = earlier[slot]
        elif owner != slot and slot not in ports and not is_movable(slot):
            is_node = slot[0] not in ("manager", "channel")
            holder = f"node '{slot[1]}'" if is_node else f"the {slot[0]}"
            setting = f"nodes.{owner[1]}.{'skip_psk_port' if owner[0] == 'skip' else 'port'}"
            raise StateError(f"{setting}: {ports[owner]} is a port of {holder}; choose another")
    taken = {*ports.values(), *earlier.values()}
    free = (port for port in fresh if port not in taken)
    ports |= zip([slot for slot in slots if slot not in ports], free, strict=False)
    if any(slot not in ports for slot in slots):
        raise StateError(
            f"this network needs {len(slots)} ports; pass a --port below {65537 - len(slots)}"
        )
    return {slot: ports[slot] for slot in slots}


def ports_from(first: int) -> Iterator[int]:
    return iter(range(first, 65536))


def published_ports(
    network: Network, first: int, earlier: Mapping[str, int] | None = None
) -> dict[str, int]:
    """Of the containers' key APIs, by node. The manager has the `first`."""
    slots = [MANAGER, *(("keys", name) for name in network.nodes)]
    known = {MANAGER: first} | {("keys", name): port for name, port in (earlier or {}).items()}
    ports = assign_ports(slots, network, known, ports_from(first))
    return {name: ports["keys", name] for name in network.nodes}
