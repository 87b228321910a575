"""A scenario as its file describes it. docs/scenarios.md explains each setting."""

import math
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, ValidationInfo, field_validator, model_validator

from qkdnet_core.settings.fields import (
    AnyCase,
    EntityId,
    FieldProblem,
    Name,
    Real,
    Settings,
    Version,
    Whole,
    field_name,
    meant,
    suggest,
)
from qkdnet_core.settings.model import Changes, Link, Network, check_usable, merged, patched
from qkdnet_core.settings.model.changes import as_understood
from qkdnet_core.settings.model.demand import Demand, KeyBits
from qkdnet_core.settings.model.hardware import IDENTITY
from qkdnet_core.settings.model.kme import MAX_KEYS_PER_REQUEST
from qkdnet_core.settings.model.network import sae_pair
from qkdnet_core.settings.model.usable import live_change
from qkdnet_core.settings.problems import explain
from qkdnet_core.settings.reading import SettingsFile
from qkdnet_core.settings.thousands_points import beyond_doubt, refuse_if_in_doubt
from qkdnet_service.faults import Fault

_MOST_SECONDS, _MOST_RATE, _MOST_LOADS = 7 * 86_400, 1000, 1000
Seconds = Annotated[Real, Field(ge=0, le=_MOST_SECONDS)]
Rate = Annotated[Real, Field(ge=0, le=_MOST_RATE), beyond_doubt(_MOST_RATE)]
Every = Annotated[Real, Field(ge=1 / _MOST_RATE, le=_MOST_SECONDS), beyond_doubt(is_fine=True)]
Share = Annotated[Real, Field(ge=0, le=1)]


class Load(Settings):
    """An application that draws keys at one node, and fetches each at the other."""

    master: EntityId = Field(description="The SAE that draws each key.")
    slave: EntityId = Field(description="The SAE that fetches it.")
    requests_per_second: Rate = Field(default=10.0, description="How often the master asks.")
    every_s: Every | None = Field(
        default=None, description="The time between requests, in place of requests_per_second."
    )
    keys_per_request: Whole = Field(
        default=1, ge=1, le=MAX_KEYS_PER_REQUEST, description="How many keys it asks for at once."
    )
    key_bits: KeyBits = 256
    required_share: Share = Field(
        default=0.0, description="The run fails if a smaller share of its requests is served."
    )

    @property
    def rate(self) -> float:
        return 1 / self.every_s if self.every_s else self.requests_per_second

    @model_validator(mode="after")
    def _has_one_rate(self) -> Self:
        if self.every_s and "requests_per_second" in self.model_fields_set:
            raise FieldProblem(["every_s"], "takes the place of requests_per_second; remove one")
        return self


class Event(Settings):
    """It changes a link, kills a node, injects a fault or changes a load."""

    at_s: Seconds = Field(description="When it happens, from the scenario's start.")
    for_s: Annotated[Seconds, Field(gt=0)] | None = Field(
        default=None, description="It is undone after this long. Default: at the end."
    )
    link: Annotated[str, Field(max_length=200)] | None = Field(
        default=None, description="The id of the link that `set` changes, as in alice-bob."
    )
    set: Changes = Field(default_factory=dict, description="The link's new settings.")
    kill: Name | None = Field(
        default=None, description="The node whose process ends, with no clean-up."
    )
    node: Name | None = Field(default=None, description="The node that shows `fault`.")
    fault: Fault | None = Field(default=None, description="How it answers its applications.")
    load: Name | None = Field(default=None, description="The load whose rate changes.")
    requests_per_second: Rate | None = Field(default=None, description="That load's new rate.")
    every_s: Every | None = Field(default=None, description="Or its new time between requests.")

    @property
    def rate(self) -> float:
        return 1 / self.every_s if self.every_s else self.requests_per_second or 0.0

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(map(bool, (self.link, self.kill, self.node, self.load))) != 1:
            raise FieldProblem([], "needs exactly one of `link`, `kill`, `node` and `load`")
        if bool(self.node) != bool(self.fault):
            raise FieldProblem(["fault"], "goes with `node`, as in `fault: {answer: 503}`")
        if bool(self.link) != bool(self.set):
            raise FieldProblem(["set"], "goes with `link`, as in `set: {fault: fibre-cut}`")
        if bool(self.load) != (self.requests_per_second is not None) + bool(self.every_s):
            field = "every_s" if self.every_s else "requests_per_second"
            raise FieldProblem([field], "goes with `load`, which needs exactly one new rate")
        return self

    def __str__(self) -> str:
        if self.kill:
            return f"{self.kill} is killed"
        if self.fault:
            return f"{self.node} injects {self.fault}"
        if self.every_s:
            return f"{self.load} makes a request every {self.every_s:g} s"
        if self.load:
            return f"{self.load} makes {self.requests_per_second:g} requests a second"
        return f"{self.link}: {_words(self.set)}"


class Scenario(Settings):
    """A timeline of faults, played while applications draw keys."""

    version: Version = 1
    title: str = Field(default="Scenario", max_length=200, description="A heading for the report.")
    duration_s: Annotated[Seconds, Field(ge=1), beyond_doubt(_MOST_SECONDS)] = Field(
        description="How long it runs."
    )
    load: dict[Name, Load] = Field(
        default_factory=dict,
        max_length=_MOST_LOADS,
        description="The applications, by a name of your choice. Default: the network's demands.",
    )
    pools: Annotated[Literal["as-found", "full"], AnyCase] = Field(
        default="as-found", description="With full, it begins with full pools."
    )
    required_share: Share = Field(
        default=0.0, description="The run fails if a smaller share of all requests is served."
    )
    events: tuple[Event, ...] = Field(default=(), max_length=200, description="What happens when.")

    @field_validator("events", mode="before")
    @classmethod
    def _times_are_beyond_doubt(cls, events: Any, info: ValidationInfo) -> Any:
        """`1.500` can mean 1500 only in a scenario that lasts so long."""
        for number, event in enumerate(events) if isinstance(events, list) else ():
            for key, value in event.items() if isinstance(event, dict) else ():
                try:
                    if field_name(key) in ("at_s", "for_s"):
                        refuse_if_in_doubt(value, info.data.get("duration_s", 0), is_fine=True)
                except ValueError as doubt:
                    raise FieldProblem([number, key], str(doubt)) from None
        return events


def checked(file: SettingsFile, network: Network) -> Scenario:
    """With names and values as the network has them. Raises `SettingsError`, naming the line."""
    scenario = file.validated(Scenario)
    saes = network.homes
    links = {link.id: link for link in network.links}
    events = dict(enumerate(scenario.events))
    try:
        loads = {
            name: load.model_copy(update=sae_pair(["load", name], load.master, load.slave, saes))
            for name, load in scenario.load.items()
        } or _loads_of(network.demands)
        scenario = scenario.model_copy(update={"load": loads})
        for number, event in sorted(events.items(), key=lambda pair: pair[1].at_s):
            events[number] = _event(["events", number], event, scenario, network, links)
        _require_one_death_at_a_time(events)
    except FieldProblem as problem:
        raise file.error(problem.path, str(problem)) from None
    return scenario.model_copy(update={"events": tuple(events.values())} if events else {})


def _require_one_death_at_a_time(events: dict[int, Event]) -> None:
    down_until: dict[str, float] = {}
    for number, event in sorted(events.items(), key=lambda pair: pair[1].at_s):
        if event.kill:
            if event.at_s < (until := down_until.get(event.kill, 0.0)):
                complaint = f"'{event.kill}' is still down until {until:g} s; join the two events"
                raise FieldProblem(["events", number, "kill"], complaint)
            down_until[event.kill] = event.at_s + (event.for_s or 0.0)


def _loads_of(demands: tuple[Demand, ...]) -> dict[str, Load]:
    """Each is named as in `enc-1 to hub`, and asks for one key at a time if it can."""
    if not 1 <= len(demands) <= _MOST_LOADS:
        remedy = f"give the network from 1 to {_MOST_LOADS:,} `demands`"
        raise FieldProblem(["load"], f"is missing; add it, or {remedy}")
    loads: dict[str, Load] = {}
    for demand in demands:
        keys_a_second = demand.rate_bps / demand.key_bits
        name, count = f"{demand.master} to {demand.slave}", math.ceil(keys_a_second / _MOST_RATE)
        if count > MAX_KEYS_PER_REQUEST:
            raise FieldProblem(["load"], f"the demand {name} is more than one load can ask")
        loads[f"{name} {len(loads) + 1}" if name in loads else name] = Load(
            **demand.model_dump(include={"master", "slave", "key_bits"}),
            every_s=min(_MOST_SECONDS, demand.every_s or count / keys_a_second),
            keys_per_request=count,
        )
    return loads


def _event(
    path: list[str | int],
    event: Event,
    scenario: Scenario,
    network: Network,
    links: dict[str, Link],
) -> Event:
    """Leaves a lasting change in `links`, for the events that come later."""
    if event.at_s >= scenario.duration_s:
        raise FieldProblem([*path, "at_s"], f"must be below duration_s, {scenario.duration_s:g}")
    known: dict[str, Collection[str]] = {
        "link": links,
        "kill": network.nodes,
        "node": network.nodes,
        "load": scenario.load,
    }
    for field, names in known.items():
        if name := getattr(event, field):
            name = _known([*path, field], name, names, "is unknown")
            event = event.model_copy(update={field: name})
    if event.node and event.fault and event.fault.sae:
        saes, complaint = network.nodes[event.node].saes, f"is not an SAE of '{event.node}'"
        sae = _known([*path, "fault", "sae"], event.fault.sae, saes, complaint)
        event = event.model_copy(update={"fault": event.fault.model_copy(update={"sae": sae})})
    if not event.link:
        return event
    for setting in sorted(merged(event.set).keys() & IDENTITY):
        raise FieldProblem([*path, "set", setting], "cannot change; remove it")
    try:
        changed = patched(links[event.link], event.set)
    except ValidationError as error:
        problem = explain(error.errors())[0]
        raise FieldProblem([*path, "set", *problem.path], problem.complaint) from None
    running = live_change(links[event.link], changed, [*path, "set"])
    check_usable(running, network.pre_shared_keys, [*path, "set"])
    if not event.for_s:
        links[event.link] = running
    return event.model_copy(update={"set": as_understood(event.set, changed)})


def _known(path: list[str | int], name: str, names: Collection[str], complaint: str) -> str:
    if found := meant(name, names):
        return found
    raise FieldProblem(path, f"{name!r} {complaint}; {suggest(name, names)}")


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_words(item)}" for name, item in value.items())
    return f"{value:.12g}" if isinstance(value, float) else str(value)[:80]
