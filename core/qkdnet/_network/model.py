"""The network, as its file describes it. docs/network-file.md explains each setting."""

import hashlib
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from qkdnet._auth.catalog import NEED_A_PRE_SHARED_KEY, NO_PRE_SHARED_KEYS
from qkdnet._network.device import ON_PHOTON_NUMBER, PRESETS, Device, Eve, Preset
from qkdnet._network.fields import (
    AnyCase,
    FieldProblem,
    Hostname,
    MethodName,
    Name,
    Real,
    Settings,
    Whole,
    field_name,
    suggest,
)
from qkdnet._network.noise import NoiseModelJson
from qkdnet._physics.protocols import PROTOCOLS
from qkdnet._physics.protocols.base import Protocol

MIN_BLOCK_BITS = 8
MAX_BLOCK_BITS = {"sampler": 100_000_000, "qiskit": 1_000_000}
MAX_STUDY_BITS = 500_000
MOST_HOPS = 64
MAX_LENGTH_KM = 1000
MAX_SEARCH_HASHES = 3_000_000  # three flips in 256 bits take about a second

_NAMED_BY = {"device": "preset", "eve": "attack"}  # what a bare word for each stands for

Schedule = Literal["once", "per-stage", "per-message"]
Intensity = Annotated[Real, Field(ge=0, le=10)]
Share = Annotated[Real, Field(ge=1e-6, lt=1)]


def _is_lossless_by_default(earlier: Mapping[str, Any]) -> bool:
    is_usual = (earlier.get("backend"), earlier.get("profile")) == ("sampler", "secure")
    return not is_usual or PROTOCOLS[earlier.get("protocol", "bb84")].needs_low_loss


def _by_kind(secure: object, qiskit: object, study: object) -> Callable[[dict[str, Any]], Any]:
    def default(earlier: dict[str, Any]) -> Any:
        if earlier["profile"] != "secure":
            return study
        return qiskit if earlier["backend"] == "qiskit" else secure

    return default


def _published(field: str) -> Callable[[dict[str, Any]], Any]:
    def default(earlier: dict[str, Any]) -> Any:
        has_decoys = PROTOCOLS[earlier["protocol"]].source == "laser"
        return getattr(PRESETS[earlier["device"].preset], field) if has_decoys else None

    return default


def _known_protocol(name: str) -> str:
    if name not in PROTOCOLS:
        raise ValueError(f"{name[:40]!r} is not a protocol; {suggest(name, PROTOCOLS)}")
    return name


class Link(Settings):
    """A fibre between two nodes. The first sends and the second measures."""

    between: tuple[Name, Name]
    backend: Annotated[Literal["sampler", "qiskit"], AnyCase] = "sampler"
    profile: Annotated[Literal["secure", "zhao", "mono-auth"], AnyCase] = "secure"
    protocol: Annotated[str, AnyCase, AfterValidator(_known_protocol)] = Field(
        default_factory=_by_kind("decoy-bb84", "bb84", "bb84")
    )
    length_km: Real = Field(
        default_factory=lambda earlier: 0.0 if _is_lossless_by_default(earlier) else 25.0,
        ge=0,
        le=MAX_LENGTH_KM,
    )
    auth: MethodName = "ml-dsa-44"
    auth_schedule: Annotated[Schedule, AnyCase] = "once"
    pace: Annotated[Literal["realtime", "max", "manual"], AnyCase] = "realtime"
    block_bits: Whole = Field(default_factory=_by_kind(1_000_000, 10_000, 256), ge=MIN_BLOCK_BITS)
    pool_max_bits: Whole = Field(default=25_600_000, ge=512, le=16_000_000_000)
    unclaimed_max_bits: Whole = Field(default=512_000_000, ge=64, le=16_000_000_000)
    auth_reserve_bits: Whole = Field(default=262_144, ge=1024, le=16_777_216)
    key_ttl_s: Real = Field(default=3600.0, ge=1, le=365 * 86_400)
    classical_delay_ms: Real = Field(default=0.0, ge=0, le=5000)
    qubits_per_circuit: Whole = Field(default=5, ge=1, le=256)
    max_flips: Whole = Field(default=1, ge=0, le=3)
    device: Device = Field(default_factory=dict, validate_default=True)
    intensities: tuple[Intensity, Intensity, Intensity] | None = Field(
        default_factory=_published("intensities")
    )
    intensity_probabilities: tuple[Share, Share, Share] | None = Field(
        default_factory=_published("intensity_probabilities")
    )
    key_basis_probability: Annotated[Real, Field(ge=0.5, le=0.999)] | None = None
    state_overlap: Annotated[Real, Field(ge=0.1, le=0.97)] | None = None
    noise_model: NoiseModelJson | None = None
    eve: Eve | None = None
    fault: Annotated[Literal["none", "fibre-cut", "classical-cut", "tamper"], AnyCase] = "none"

    @property
    def id(self) -> str:
        return "-".join(self.between)

    @property
    def sender(self) -> str:
        return self.between[0]

    @property
    def receiver(self) -> str:
        return self.between[1]

    @property
    def is_study(self) -> bool:
        """A study follows a paper's shortened procedure, and its keys are never stored."""
        return self.profile != "secure"

    @property
    def rules(self) -> Protocol:
        return PROTOCOLS[self.protocol]

    @property
    def serves_keys(self) -> bool:
        """Nor does a protocol whose bound is only asymptotic."""
        return self.rules.is_finite and not self.is_study

    def allows_block(self, bits: int) -> bool:
        if bits > (MAX_STUDY_BITS if self.is_study else MAX_BLOCK_BITS[self.backend]):
            return False
        return self.profile != "mono-auth" or math.comb(bits, self.max_flips) <= MAX_SEARCH_HASHES

    @field_validator("eve", mode="before")
    @classmethod
    def _eve_by_name(cls, eve: Any) -> Any:
        if isinstance(eve, str):
            return None if field_name(eve) == "none" else {"attack": eve}
        return eve

    @field_validator("device", mode="wrap")
    @classmethod
    def _qubits_are_lossless_by_default(
        cls, given: Any, validate: Callable[[Any], Device], info: ValidationInfo
    ) -> Device:
        given = {"preset": given} if isinstance(given, str) else given
        unnamed = isinstance(given, dict) and "preset" not in map(field_name, given)
        if not (unnamed and _is_lossless_by_default(info.data)):
            return validate(given)
        device = validate({"preset": "ideal", **given})
        device.model_fields_set.discard("preset")  # not the user's choice, so it goes with Qiskit
        return device

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.sender == self.receiver:
            raise FieldProblem(["between"], "names one node twice; name two different nodes")
        if self.is_study and self.protocol != "bb84":
            raise FieldProblem(["protocol"], "must be bb84 with a study profile")
        if self.is_study and self.key_basis_probability not in (None, 0.5):
            raise FieldProblem(["key_basis_probability"], "is 0.5 in a study; leave it out")
        if not self.allows_block(self.block_bits):
            limit = f"at most {MAX_BLOCK_BITS[self.backend]} on {self.backend}"
            if self.is_study:
                limit = f"at most {MAX_STUDY_BITS} in a study (2449 for max_flips 2, 263 for 3)"
            raise FieldProblem(["block_bits"], f"must be {limit}")
        return self

    @model_validator(mode="after")
    def _physics_is_possible(self) -> Self:
        source = self.rules.source
        if self.backend == "qiskit" and source == "laser":
            raise FieldProblem(["protocol"], "has laser pulses, not qubits; use bb84 with qiskit")
        if self.noise_model and self.backend != "qiskit":
            raise FieldProblem(["noise_model"], "needs `backend: qiskit`")
        if self.state_overlap and "overlap" not in self.rules.knobs:
            raise FieldProblem(["state_overlap"], "applies only to b92; leave it out")
        if self.eve and self.eve.attack in ON_PHOTON_NUMBER and source != "laser":
            complaint = f"needs the laser pulses of decoy-bb84; {self.protocol} has single photons"
            raise FieldProblem(["eve", "attack"], complaint)
        for field in ("dead_time_ns", "afterpulse_probability"):
            if source == "pairs" and getattr(self.device, field):
                complaint = "is not modelled for entangled pairs; set 0, also over a preset's"
                raise FieldProblem(["device", field], complaint)
        for field in ("intensities", "intensity_probabilities"):
            if source != "laser" and getattr(self, field):
                raise FieldProblem([field], "applies only to decoy-bb84; leave it out")
        if self.intensities:
            signal, decoy, weakest = self.intensities
            if not (signal > decoy + weakest + 1e-6 and decoy > weakest + 1e-6):
                raise FieldProblem(
                    ["intensities"],
                    "must be [signal, decoy, weakest] with signal > decoy + weakest and "
                    "decoy > weakest, as in [0.53, 0.26, 0]",
                )
        shares = self.intensity_probabilities
        if shares and not math.isclose(sum(shares), 1, abs_tol=1e-10, rel_tol=0):
            raise FieldProblem(["intensity_probabilities"], f"must sum to 1, not {sum(shares):g}")
        return self


class Node(Settings):
    saes: tuple[Name, ...] = ()
    hostnames: tuple[Hostname, ...] = ()
    host: Hostname | None = None
    quota_bps: dict[Name, Annotated[Real, Field(ge=1, le=1e12)]] = Field(default_factory=dict)
    skip_sae: Name | None = Field(default_factory=lambda earlier: next(iter(earlier["saes"]), None))

    @field_validator("saes", "hostnames", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _names_own_saes(self) -> Self:
        complaint = "is not one of this node's saes; add it there"
        if self.skip_sae and self.skip_sae not in self.saes:
            raise FieldProblem(["skip_sae"], complaint)
        if strangers := self.quota_bps.keys() - set(self.saes):
            raise FieldProblem(["quota_bps", min(strangers)], complaint)
        return self


class Relay(Settings):
    """For the pools of nodes that share no link, or whose link has no key."""

    end_to_end_kem: bool = False
    max_hops: Whole = Field(default=32, ge=1, le=MOST_HOPS)
    stock_seconds: Real = Field(default=1.0, ge=0, le=3600)
    stock_max_bits: Whole = Field(default=12_800_000, ge=256, le=8_000_000_000)
    unclaimed_max_bits: Whole = Field(default=512_000_000, ge=64, le=16_000_000_000)
    key_ttl_s: Real = Field(default=3600.0, ge=1, le=365 * 86_400)


class Network(Settings):
    """Nodes by name, and the links between them."""

    version: Whole = 1
    nodes: dict[Name, Node] = Field(min_length=2, max_length=200)
    links: tuple[Link, ...] = Field(min_length=1, max_length=1000)
    relay: Relay = Relay()
    pre_shared_keys: bool = True

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != 1:
            raise ValueError("is not a format that this qkdnet reads; it reads version 1")
        return version

    @field_validator("nodes", mode="before")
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

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        homes: dict[str, str] = {}
        for name, node in self.nodes.items():
            for index, sae in enumerate(node.saes):
                if sae in homes:
                    complaint = f"'{sae}' is already served by '{homes[sae]}'; rename one"
                    raise FieldProblem(["nodes", name, "saes", index], complaint)
                homes[sae] = name

        taken: set[str | frozenset[str]] = set()
        for index, link in enumerate(self.links):
            path: list[str | int] = ["links", index, "between"]
            for end in link.between:
                if end not in self.nodes:
                    raise FieldProblem(path, f"'{end}' is not a node; {suggest(end, self.nodes)}")
            if frozenset(link.between) in taken:
                raise FieldProblem(path, "these two nodes already have a link; remove one")
            if link.id in taken:
                raise FieldProblem(path, f"another link has the id '{link.id}'; rename a node")
            if link.auth in NEED_A_PRE_SHARED_KEY and not self.pre_shared_keys:
                raise FieldProblem(["links", index, "auth"], NO_PRE_SHARED_KEYS)
            taken |= {link.id, frozenset(link.between)}
        return self


def _without_own_id(link: Any) -> Any:
    ends = link.get("between") if isinstance(link, dict) else None
    if isinstance(ends, list) and link.get("id") == "-".join(map(str, ends)):
        return {key: value for key, value in link.items() if key != "id"}
    return link


def default_network() -> Network:
    nodes = {"alice": {"saes": ["alice-app"]}, "bob": {"saes": ["bob-app"]}}
    return Network.model_validate({"nodes": nodes, "links": [{"between": ["alice", "bob"]}]})


def fingerprint(link: Link) -> str:
    """Equal exactly when two copies of a link have equal settings."""
    return hashlib.sha256(link.model_dump_json().encode()).hexdigest()[:32]


def patched(link: Link, changes: Mapping[str, Any]) -> Link:
    """Merge `changes` into the settings that were chosen. `None` restores a default."""
    chosen = link.model_dump(mode="json", exclude_unset=True)
    for key, value in changes.items():
        name = field_name(key)
        if isinstance(value, dict) and isinstance(chosen.get(name), dict):
            # A new preset replaces the old one's adjustments, but only those that it has a say in.
            replaced = Preset._fields if "preset" in map(field_name, value) else ()
            value = merged({k: v for k, v in chosen[name].items() if k not in replaced}, value)
        chosen[name] = value
    return Link.model_validate(chosen)


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, and `device.drift.loss_db` reaches inside `device` and its `drift`."""
    result: dict[str, Any] = {}
    for key, value in (item for layer in layers for item in layer.items()):
        outer, _, inner = field_name(key).partition(".")
        value, earlier = {inner: value} if inner else value, result.get(outer)
        if isinstance(earlier, str) and outer in _NAMED_BY and isinstance(value, dict):
            earlier = {_NAMED_BY[outer]: earlier}
        is_nested = isinstance(value, dict) and outer != "noise_model"
        result[outer] = (
            merged(earlier if isinstance(earlier, dict) else {}, value) if is_nested else value
        )
    return result
