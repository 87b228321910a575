"""What it takes to turn one network into another, in words."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from qkdnet_core.settings.model import Gateway, Link, Network, Node
from qkdnet_core.settings.model.changes import dotted
from qkdnet_deploy.joining import is_rewiring
from qkdnet_deploy.trust.brought import digest_name
from qkdnet_deploy.trust.named_files import Place, with_files

# A node reads these only as it starts.
_RESTARTING = ("hostnames", "host", "workers", "tls", "skip_psk_port", "gateways")
_LONGEST_VALUE = 60


def with_digests(network: Network, digests: Mapping[str, Mapping[str, str]]) -> Network:
    """In place of each file's name, since a renewed certificate keeps that."""

    def shown(place: Place, setting: str) -> str | None:
        digest = digests.get(place.node, {}).get(digest_name(place, setting))
        return digest and f"sha256:{digest[:16]}"

    return with_files(network, shown)


def differences(old: Network, new: Network, ports: Mapping[str, int]) -> list[str]:
    """`ports` are the nodes' present ones."""
    said = [*_of_nodes(old, new, ports), *_of_links(old, new)]
    for setting in ("relay", "pre_shared_keys", "channels"):
        before, after = (n.model_dump(mode="json", include={setting}) for n in (old, new))
        if changes := _changes(before.get("relay", before), after.get("relay", after)):
            said.append(f"Change {'relay: ' * (setting == 'relay')}{changes}.")
    if old.demands != new.demands:
        said.append(f"Change the demands, of which there will be {len(new.demands):,}.")
    return said


def restarted_nodes(old: Network, new: Network, ports: Mapping[str, int]) -> list[str]:
    restarts_all = old.relay != new.relay or is_rewiring(old.links, new.links)
    return [
        name
        for name, node in new.nodes.items()
        if name in old.nodes
        and (
            restarts_all
            or node.port not in (None, ports[name])
            or node.kme.id != old.nodes[name].kme.id  # its certificate has it
            or _devices(old, name) != _devices(new, name)
            or any(getattr(node, each) != getattr(old.nodes[name], each) for each in _RESTARTING)
        )
    ]


def _devices(network: Network, node: str) -> dict[str, object]:
    """What the node is told of its outside links."""
    return {
        link.id: (link.outside_at(node), [link.outside_at(end).sae for end in link.between])
        for link in network.links
        if link.outside and node in link.between
    }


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
        yield from _of_gateways(name, before.gateways, node.gateways)


def _of_gateways(node: str, old: dict[str, Gateway], new: dict[str, Gateway]) -> Iterator[str]:
    yield from (f"Remove gateway {name} from {node}." for name in old if name not in new)
    for name, gateway in new.items():
        if name not in old:
            yield f"Add gateway {name} to {node}, at {gateway.url}."
        elif changes := _changes(*(each.model_dump(mode="json") for each in (old[name], gateway))):
            yield f"Change gateway {name} at {node}: {changes}."


def _settings(node: Node, port: int) -> dict[str, Any]:
    derived = {"saes", "skip_sae", "gateways"} - (node.model_fields_set & {"skip_sae"})
    return node.model_dump(mode="json", exclude=derived) | {"port": port}


def _of_links(old: Network, new: Network) -> Iterator[str]:
    def by_identity(network: Network) -> dict[tuple[str, str | None, tuple[str, str]], Link]:
        return {(link.id, link.name, link.between): link for link in network.links}

    before, after = by_identity(old), by_identity(new)
    yield from (f"Remove link {link.id}." for key, link in before.items() if key not in after)
    for key, link in after.items():
        if key not in before:
            yield f"Add link {link.id}, from {link.sender} to {link.receiver}."
        elif changes := _changes(_of_link(before[key]), _of_link(link)):
            yield f"Change link {link.id}: {changes}."


def _of_link(link: Link) -> dict[str, Any]:
    settings = link.model_dump(mode="json")
    for node, kme in settings.pop("outside", {}).items():
        settings |= {f"outside.{node}.{name}": value for name, value in kme.items()}
    return settings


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
