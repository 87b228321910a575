"""Nodes, the relay's settings, and what must hold between a network's parts."""

from collections.abc import Collection
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from qkdnet_core.settings.fields import (
    Amount,
    EntityId,
    FieldProblem,
    Hostname,
    Name,
    Real,
    Settings,
    Version,
    Whole,
    field_name,
    meant,
    suggest,
)
from qkdnet_core.settings.model.demand import Demand
from qkdnet_core.settings.model.foreign import MOST_GATEWAYS, Gateway
from qkdnet_core.settings.model.hardware import MAX_LENGTH_KM, ONE_NODE_TWICE
from qkdnet_core.settings.model.kme import KmeSettings, Tls
from qkdnet_core.settings.model.link import Link
from qkdnet_core.settings.model.pool_limits import (
    KEY_LIFETIME,
    UNCLAIMED_BITS,
    KeyLifetime,
    UnclaimedBits,
)
from qkdnet_core.settings.model.position import DETOUR_FACTOR, Position
from qkdnet_core.settings.model.usable import check_usable
from qkdnet_core.settings.thousands_points import beyond_doubt

MOST_HOPS = 64
MOST_NODES, MOST_LINKS, MOST_DEMANDS, MOST_CHANNELS = 200, 1000, 5000, 32


class Node(Settings):
    """A QKD node, with its key management service."""

    saes: tuple[EntityId, ...] = Field(
        default=(),
        max_length=1000,
        description="The applications that it serves. Each gets a client certificate.",
    )
    position: Position | None = Field(default=None, description="Where it lies.")
    port: Whole | None = Field(
        default=None, ge=1, le=65535, description="Of its key API. Default: the one it first got."
    )
    hostnames: tuple[Hostname, ...] = Field(
        default=(), max_length=100, description="More names or addresses for its certificate."
    )
    host: Hostname | None = Field(default=None, description="Its machine in a cluster.")
    workers: Whole = Field(default=1, ge=1, le=16, description="Processes that serve its port.")
    quota_bps: dict[EntityId, Annotated[Amount, Field(ge=1, le=1e12)]] = Field(
        default_factory=dict, description="By SAE, the most bits a second that it may draw."
    )
    skip_sae: EntityId | None = Field(
        default_factory=lambda earlier: next(iter(earlier["saes"]), None),
        description="The SAE that may use SKIP. Default: the first.",
    )
    skip_psk_port: Whole | None = Field(
        default=None, ge=1, le=65535, description="Serves SKIP over TLS with a pre-shared key."
    )
    kme: KmeSettings = Field(default=KmeSettings(), description="Its ID, limits and delay.")
    tls: Tls = Field(default=Tls(), description="Its certificates, and whose it accepts.")
    gateways: dict[Name, Gateway] = Field(
        default_factory=dict,
        max_length=MOST_GATEWAYS,
        description="By name, the KMEs of other operators on this site.",
    )

    @field_validator("saes", "hostnames", mode="before", json_schema_input_type=list[str] | str)
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("skip_sae")
    @classmethod
    def _skip_for_own_sae(cls, name: str, info: ValidationInfo) -> str:
        return _own_sae(name, info, [])

    @field_validator("skip_psk_port")
    @classmethod
    def _psk_for_an_sae(cls, port: int, info: ValidationInfo) -> int:
        if info.data.get("saes") == ():
            raise ValueError("needs an SAE to serve; add one to this node's saes")
        return port

    @field_validator("quota_bps")
    @classmethod
    def _quotas_for_own_saes(
        cls, quotas: dict[str, float], info: ValidationInfo
    ) -> dict[str, float]:
        own: dict[str, float] = {}
        for name, quota in quotas.items():
            if (sae := _own_sae(name, info, [name])) in own:
                raise FieldProblem([name], "is given twice; remove one")
            own[sae] = quota
        return own


def _own_sae(name: str, info: ValidationInfo, path: list[str]) -> str:
    if sae := meant(name, info.data.get("saes", [name])):  # invalid ones are reported already
        return sae
    raise FieldProblem(path, "is not one of this node's saes; add it there")


class Relay(Settings):
    """For the pools of nodes that share no link, or whose link has no key."""

    end_to_end_kem: bool = Field(
        default=True, description="Mix in an ML-KEM secret, so that no relay alone can read a key."
    )
    max_hops: Whole = Field(
        default=32, ge=1, le=MOST_HOPS, description="The longest route. 1 turns relay off."
    )
    stock_seconds: Annotated[Real, beyond_doubt(3600, is_fine=True)] = Field(
        default=1.0, ge=0, le=3600, description="How much of its recent use a pool keeps in stock."
    )
    stock_max_bits: Whole = Field(
        default=12_800_000,
        ge=256,
        le=8_000_000_000,
        description="The most that a pool keeps, and so the largest request.",
    )
    unclaimed_max_bits: UnclaimedBits = UNCLAIMED_BITS
    key_ttl_s: KeyLifetime = KEY_LIFETIME


class Network(Settings):
    """Nodes by name, and the links between them."""

    version: Version = 1
    nodes: dict[Name, Node] = Field(
        min_length=2, max_length=MOST_NODES, description="The nodes, by name."
    )
    detour_factor: Real = Field(
        default=DETOUR_FACTOR,
        ge=1,
        le=10,
        description="A link with no length is this many times as long as its nodes are apart.",
    )
    links: tuple[Link, ...] = Field(
        min_length=1, max_length=MOST_LINKS, description="The quantum links."
    )
    demands: tuple[Demand, ...] = Field(
        default=(), max_length=MOST_DEMANDS, description="The key that applications need."
    )
    relay: Relay = Field(default=Relay(), description="How key crosses more than one link.")
    pre_shared_keys: bool = Field(
        default=True, description="With false, certificates are the nodes' only credentials."
    )
    channels: Whole = Field(
        default=1, ge=1, le=MOST_CHANNELS, description="Channel services, which share the links."
    )

    @property
    def channel_names(self) -> list[str]:
        return channel_names(self.channels)

    @property
    def homes(self) -> dict[str, str]:
        """Each SAE's node."""
        return {sae: name for name, node in self.nodes.items() for sae in node.saes}

    @field_validator("nodes", mode="before", json_schema_input_type=dict[str, Node | None])
    @classmethod
    def _bare_nodes(cls, nodes: Any) -> Any:
        if not isinstance(nodes, dict):
            return nodes
        return {name: node or {} for name, node in nodes.items()}

    @field_validator("links", mode="before")
    @classmethod
    def _drop_printed_ids(cls, links: Any) -> Any:
        """`qkdnet check` prints each link's id, and its output is a valid network file."""
        return [_without_own_id(link) for link in links] if isinstance(links, list) else links

    @field_validator("links")
    @classmethod
    def _ends_are_nodes(cls, links: tuple[Link, ...], info: ValidationInfo) -> tuple[Link, ...]:
        if not (nodes := info.data.get("nodes")):  # invalid ones are reported already
            return links
        resolved = []
        for index, link in enumerate(links):
            ends = tuple(meant(end, nodes) for end in link.between)
            if None in ends:
                end = link.between[ends.index(None)]
                complaint = f"'{end}' is not a node; {suggest(end, nodes)}"
                raise FieldProblem([index, "between"], complaint)
            if ends[0] == ends[1]:
                raise FieldProblem([index, "between"], ONE_NODE_TWICE)
            length = _length_on_the_map(link, [nodes[end].position for end in ends], info, index)
            resolved.append(link.model_copy(update={"between": ends, **length}))
        return tuple(resolved)

    @field_validator("demands")
    @classmethod
    def _ends_are_saes(
        cls, demands: tuple[Demand, ...], info: ValidationInfo
    ) -> tuple[Demand, ...]:
        if not (nodes := info.data.get("nodes")):
            return demands
        saes = dict.fromkeys(sae for node in nodes.values() for sae in node.saes)
        return tuple(
            demand.model_copy(update=sae_pair([index], demand.master, demand.slave, saes))
            for index, demand in enumerate(demands)
        )

    @model_validator(mode="after")
    def _saes_have_one_home(self) -> Self:
        homes: dict[str, str] = {}
        for name, node in self.nodes.items():
            for index, sae in enumerate(node.saes):
                if sae in homes:
                    complaint = f"'{sae}' is already served by '{homes[sae]}'; rename one"
                    raise FieldProblem(["nodes", name, "saes", index], complaint)
                homes[sae] = name
        for name, node in self.nodes.items():
            for label, gateway in node.gateways.items():
                for index, sae in enumerate(gateway.saes):
                    if sae in homes:
                        complaint = f"'{sae}' is already served by '{homes[sae]}'; IDs must differ"
                        path: list[str | int] = ["nodes", name, "gateways", label, "saes", index]
                        raise FieldProblem(path, complaint)
                    homes[sae] = label
        return self

    @model_validator(mode="after")
    def _channels_have_their_names(self) -> Self:
        further = self.channel_names[1:]
        for name in (name for name in self.nodes if name.casefold() in further):
            raise FieldProblem(["nodes", name], "is the name of a channel service; rename it")
        return self

    @model_validator(mode="after")
    def _ports_differ(self) -> Self:
        owners: dict[int, str] = {}
        for name, node in self.nodes.items():
            for setting, port in (("port", node.port), ("skip_psk_port", node.skip_psk_port)):
                if port in owners:
                    complaint = f"is that of '{owners[port]}' too; change one"
                    raise FieldProblem(["nodes", name, setting], complaint)
                owners |= {port: name} if port else {}
        return self

    @model_validator(mode="after")
    def _kme_ids_differ(self) -> Self:
        owners = {name.casefold(): name for name in self.nodes}
        for name, node in self.nodes.items():
            if node.kme.id and (owner := owners.setdefault(node.kme.id.casefold(), name)) != name:
                raise FieldProblem(["nodes", name, "kme", "id"], f"is that of '{owner}'; change it")
        return self

    @model_validator(mode="after")
    def _demands_fit_their_kmes(self) -> Self:
        homes = self.homes if self.demands else {}
        for index, demand in enumerate(self.demands):
            if not (kme := self.nodes[homes[demand.master]].kme).issues(demand.key_bits):
                complaint = f"must be {kme.sizes}, by the `kme` of '{homes[demand.master]}'"
                raise FieldProblem(["demands", index, "key_bits"], complaint)
        return self

    @model_validator(mode="after")
    def _links_can_run(self) -> Self:
        taken: set[str | frozenset[str]] = set()
        for index, link in enumerate(self.links):
            path: list[str | int] = ["links", index, "between"]
            if not link.name and frozenset(link.between) in taken:
                complaint = "these two nodes already have a link; remove one, or give it a `name`"
                raise FieldProblem(path, complaint)
            if link.id in taken:
                complaint = f"another link has the id '{link.id}'; give it another `name`"
                raise FieldProblem([*path[:2], "name"] if link.name else path, complaint)
            check_usable(link, self.pre_shared_keys, path[:2])
            taken |= {link.id} if link.name else {link.id, frozenset(link.between)}
        return self


def channel_names(count: int) -> list[str]:
    return ["channel", *(f"channel-{number}" for number in range(2, count + 1))]


def sae_pair(
    path: list[str | int], master: str, slave: str, saes: Collection[str]
) -> dict[str, str]:
    """The two, as the network spells them."""
    pair = {}
    for role, name in (("master", master), ("slave", slave)):
        if not (found := meant(name, saes)):
            raise FieldProblem([*path, role], f"{name!r} is no SAE; {suggest(name, saes)}")
        pair[role] = found
    if pair["master"] == pair["slave"]:
        raise FieldProblem([*path, "slave"], "is the master too; name another SAE")
    return pair


def _length_on_the_map(
    link: Link, ends: list[Position | None], info: ValidationInfo, index: int
) -> dict[str, float]:
    near, far = ends
    if "length_km" in link.model_fields_set or not (near and far):
        return {}
    length = near.fibre_km_to(far, info.data.get("detour_factor", DETOUR_FACTOR))
    if length <= MAX_LENGTH_KM:
        return {"length_km": length}
    if link.loss_db is not None:
        return {}
    complaint = (
        f"the nodes' positions make it {length:,.0f} km long, and {MAX_LENGTH_KM:,} km is the "
        "limit; check them, or give length_km"
    )
    raise FieldProblem([index, "between"], complaint)


def default_network() -> Network:
    nodes = {"alice": {"saes": ["alice-app"]}, "bob": {"saes": ["bob-app"]}}
    return Network.model_validate({"nodes": nodes, "links": [{"between": ["alice", "bob"]}]})


def _without_own_id(link: Any) -> Any:
    given = (
        {field_name(key): value for key, value in link.items()} if isinstance(link, dict) else {}
    )
    ends = given.get("between")
    joined = "-".join(map(str, ends)) if isinstance(ends, list) else None
    if joined and given.get("id") == (given.get("name") or joined):
        return {key: value for key, value in link.items() if field_name(key) != "id"}
    return link
