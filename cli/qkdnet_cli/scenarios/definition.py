"""A scenario as its file describes it. docs/scenarios.md explains each setting."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from qkdnet._auth.catalog import NEED_A_PRE_SHARED_KEY, NO_PRE_SHARED_KEYS
from qkdnet._network.fields import FieldProblem, Name, Real, Settings, Whole, field_name, suggest
from qkdnet._network.model import Link, Network, patched
from qkdnet._network.problems import explain
from qkdnet._network.reading import SettingsFile
from qkdnet_kms.etsi014_formats import MAX_KEY_BITS, MAX_KEYS_PER_REQUEST, MIN_KEY_BITS

Seconds = Annotated[Real, Field(ge=0, le=3600)]
Rate = Annotated[Real, Field(ge=0, le=1000)]


class Load(Settings):
    """An application that draws keys at one node, and fetches each at the other."""

    master: Name
    slave: Name
    requests_per_second: Rate = 10.0
    keys_per_request: Whole = Field(default=1, ge=1, le=MAX_KEYS_PER_REQUEST)
    key_bits: Whole = Field(default=256, ge=MIN_KEY_BITS, le=MAX_KEY_BITS, multiple_of=8)


class Event(Settings):
    at_s: Seconds
    for_s: Annotated[Seconds, Field(gt=0)] | None = None
    link: Annotated[str, Field(max_length=200)] | None = None
    set: dict[str, Any] = Field(default_factory=dict)
    kill: Name | None = None
    load: Name | None = None
    requests_per_second: Rate | None = None

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(map(bool, (self.link, self.kill, self.load))) != 1:
            raise FieldProblem([], "needs exactly one of `link`, `kill` and `load`")
        if bool(self.link) != bool(self.set):
            raise FieldProblem(["set"], "goes with `link`, as in `set: {fault: fibre-cut}`")
        if bool(self.load) != (self.requests_per_second is not None):
            raise FieldProblem(["requests_per_second"], "goes with `load`")
        return self

    @property
    def changes(self) -> dict[str, Any]:
        return {field_name(name): value for name, value in self.set.items()}

    def __str__(self) -> str:
        if self.kill:
            return f"{self.kill} is killed"
        if self.load:
            return f"{self.load} makes {self.requests_per_second:g} requests a second"
        return f"{self.link}: {_words(self.changes)}"


class Scenario(Settings):
    version: Annotated[Whole, Field(ge=1, le=1)] = 1
    title: Annotated[str, Field(max_length=200)] = "Scenario"
    duration_s: Annotated[Seconds, Field(ge=1)]
    load: dict[Name, Load] = Field(min_length=1, max_length=20)
    events: tuple[Event, ...] = Field(default=(), max_length=200)


def checked(file: SettingsFile, network: Network) -> Scenario:
    """Raises `SettingsError`, naming the line, unless every name and change fits this network."""
    scenario = file.validated(Scenario)
    try:
        _check_loads(scenario, network)
        links = {link.id: link for link in network.links}
        for number, event in sorted(enumerate(scenario.events), key=lambda pair: pair[1].at_s):
            _check_event(["events", number], event, scenario, network, links)
    except FieldProblem as problem:
        raise file.error(problem.path, str(problem)) from None
    return scenario


def _check_loads(scenario: Scenario, network: Network) -> None:
    saes = [sae for node in network.nodes.values() for sae in node.saes]
    for name, load in scenario.load.items():
        for role, sae in (("master", load.master), ("slave", load.slave)):
            if sae not in saes:
                raise FieldProblem(["load", name, role], f"'{sae}' is no SAE; {suggest(sae, saes)}")
        if load.master == load.slave:
            raise FieldProblem(["load", name, "slave"], "is the master too; name another SAE")


def _check_event(
    path: list[str | int],
    event: Event,
    scenario: Scenario,
    network: Network,
    links: dict[str, Link],
) -> None:
    if event.at_s >= scenario.duration_s:
        raise FieldProblem([*path, "at_s"], f"must be below duration_s, {scenario.duration_s:g}")
    known: dict[str, Mapping[str, object]] = {
        "link": links,
        "kill": network.nodes,
        "load": scenario.load,
    }
    for field, names in known.items():
        if (name := getattr(event, field)) and name not in names:
            raise FieldProblem([*path, field], f"'{name}' is unknown; {suggest(name, names)}")
    if not event.link:
        return
    if "between" in event.changes:
        raise FieldProblem([*path, "set", "between"], "cannot change; remove it")
    try:
        changed = patched(links[event.link], event.changes)
    except ValidationError as error:
        problem = explain(error.errors())[0]
        raise FieldProblem([*path, "set", *problem.path], problem.complaint) from None
    if changed.auth in NEED_A_PRE_SHARED_KEY and not network.pre_shared_keys:
        raise FieldProblem([*path, "set", "auth"], NO_PRE_SHARED_KEYS)
    if not event.for_s:
        links[event.link] = changed


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_words(item)}" for name, item in value.items())
    return str(value)
