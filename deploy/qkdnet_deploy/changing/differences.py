"""What it takes to turn one network into another, in words."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from qkdnet_core.settings.model import Link, Network, Node, Tls
from qkdnet_core.settings.model.changes import dotted

# A node reads these only as it starts.
_RESTARTING = ("hostnames", "host", "workers", "tls", "skip_psk_port")
_LONGEST_VALUE = 60


def with_digests(network: Network, digests: Mapping[str, Mapping[str, str]]) -> Network:
    """In place of each file's name, since a renewed certificate keeps that."""

    def tls(name: str, node: Node) -> Tls:
        shown = {key: f"sha256:{digest[:16]}" for key, digest in digests.get(name, {}).items()}
        return Tls(key_type=node.tls.key_type).model_copy(update=shown)

    nodes = {name: n.model_copy(update={"tls": tls(name, n)}) for name, n in network.nodes.items()}
    return network.model_copy(update={"nodes": nodes})


def differences(old: Network, new: Network, ports: Mapping[str, int]) -> list[str]:
    """`ports` are the nodes' present ones."""
    said = [*_of_nodes(old, new, ports), *_of_links(old, new)]
    for setting in ("relay", "pre_shared_keys"):
        before, after = (n.model_dump(mode="json", include={setting}) for n in (old, new))
        if changes := _changes(before.get("relay", before), after.get("relay", after)):
            said.append(f"Change {'relay: ' * (setting == 'relay')}{changes}.")
    if old.demands != new.demands:
        said.append(f"Change the demands, of which there will be {len(new.demands):,}.")
    return said


def restarted_nodes(old: Network, new: Network, ports: Mapping[str, int]) -> list[str]:
    return [
        name
        for name, node in new.nodes.items()
        if name in old.nodes
        and (
            old.relay != new.relay
            or node.port not in (None, ports[name])
            or node.kme.id != old.nodes[name].kme.id  # its certificate has it
            or any(getattr(node, each) != getattr(old.nodes[name], each) for each in _RESTARTING)
        )
    ]


def _of_nodes(old: Network, new: Network, ports: Mapping[str, int]) -> Iterator[str]:
    for name in (name for name in old.nodes if name not in new.nodes):
        yield f"Remove node {name}. Its pools stay in its folder."
    for name, node in new.nodes.items():
        if name not in old.nodes:
            yield f"Add node {name}" + f", with {', '.join(node.saes)}" * bool(node.saes) + "."
            continue
        before = old.nodes[name]
        yield from (f"Remove SAE {sae} from {name}." for sae in before.saes if sae not in node.saes)
        yield from (f"Add SAE {sae} to {name}." for sae in node.saes if sae not in before.saes)
        settings = (
            _settings(each, port or ports[name])
            for each, port in ((before, None), (node, node.port))
        )
        if changes := _changes(*settings):
            yield f"Change node {name}: {changes}."


def _settings(node: Node, port: int) -> dict[str, Any]:
    derived = {"saes", "skip_sae"} - (node.model_fields_set & {"skip_sae"})
    return node.model_dump(mode="json", exclude=derived) | {"port": port}


def _of_links(old: Network, new: Network) -> Iterator[str]:
    def by_identity(network: Network) -> dict[tuple[str, str | None, tuple[str, str]], Link]:
        return {(link.id, link.name, link.between): link for link in network.links}

    before, after = by_identity(old), by_identity(new)
    yield from (f"Remove link {link.id}." for key, link in before.items() if key not in after)
    for key, link in after.items():
        if key not in before:
            yield f"Add link {link.id}, from {link.sender} to {link.receiver}."
        elif changes := _changes(*(each.model_dump(mode="json") for each in (before[key], link))):
            yield f"Change link {link.id}: {changes}."


def _changes(before: dict[str, Any], after: dict[str, Any]) -> str:
    old, new = dict(dotted(before)), dict(dotted(after))
    return ", ".join(
        f"{name} from {_shown(old.get(name))} to {_shown(new.get(name))}"
        for name in dict.fromkeys([*old, *new])
        if old.get(name) != new.get(name)
    )


def _shown(value: Any) -> str:
    if value is None or value in ([], {}):
        return "none"
    text = f"{value:.12g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
    return text.strip('"') if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
