"""An experiment as its file describes it. docs/experiments.md explains each setting."""

import itertools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from qkdnet._auth.catalog import METHODS
from qkdnet._network.fields import (
    AnyCase,
    FieldProblem,
    Name,
    Real,
    Settings,
    Whole,
    field_name,
    suggest,
)
from qkdnet._network.model import Link, merged, patched
from qkdnet._network.problems import SettingsError, explain
from qkdnet._network.reading import SettingsFile
from qkdnet_manager.experiments import measures
from qkdnet_manager.experiments.results import PartResult, Point
from qkdnet_manager.experiments.signatures import EVERY_SCHEME

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "built_in").glob("*.yaml"))}
MOST_POINTS, MOST_SAMPLES = 2000, 50_000

# An experiment that starts from the defaults still leaves the live pool's limits alone.
_POOL_SETTINGS = {
    "between",
    "pool_max_bits",
    "unclaimed_max_bits",
    "key_ttl_s",
    "auth_reserve_bits",
}

Text = Annotated[str, Field(max_length=2000)]


class Sweep(Settings):
    """What `quick` may replace."""

    link: dict[str, Any] = Field(default_factory=dict)
    cases: tuple[dict[str, Any], ...] = Field(default=({},), min_length=1)
    sweep: dict[str, Annotated[tuple[Any, ...], Field(min_length=1)]] = Field(default_factory=dict)
    repetitions: Whole = Field(default=10, ge=1, le=10_000)
    warmup: Whole = Field(default=1, ge=0, le=100)
    seconds_per_point: Annotated[Real, Field(gt=0)] | None = None

    @field_validator("sweep", mode="before")
    @classmethod
    def _one_many_or_all(cls, sweep: Any) -> Any:
        if not isinstance(sweep, dict):
            return sweep
        every = {"auth": METHODS, "scheme": EVERY_SCHEME}
        lists = {
            key: values if isinstance(values, list | tuple) else [values]
            for key, values in sweep.items()
        }
        return {
            key: every.get(field_name(key), values) if values == ["all"] else values
            for key, values in lists.items()
        }


class Part(Sweep):
    name: Name = "sweep"
    title: Text | None = None
    measure: Annotated[str, AnyCase] = measures.ROUNDS
    start_from: Annotated[Literal["link", "defaults"], AnyCase] = "link"
    until_key: bool = False
    quick: Sweep = Sweep()

    @field_validator("measure")
    @classmethod
    def _known_measure(cls, name: str) -> str:
        if name not in measures.NAMES:
            raise ValueError(f"{name[:40]!r} cannot be measured; {suggest(name, measures.NAMES)}")
        return name

    def planned(self, link: Link, quick: bool) -> PartResult:
        """With every point checked against `link`, and no samples yet."""
        part = self
        if quick:
            changes = {name: getattr(self.quick, name) for name in self.quick.model_fields_set}
            changes |= {"link": self.link | self.quick.link, "sweep": self.sweep | self.quick.sweep}
            part = self.model_copy(update={"repetitions": min(4, self.repetitions), **changes})
        count = len(part.cases) * math.prod(map(len, part.sweep.values()))
        if count > MOST_POINTS or count * part.repetitions > MOST_SAMPLES:
            limits = f"{MOST_POINTS} points and {MOST_SAMPLES} samples"
            raise FieldProblem(["sweep"], f"gives {count} points; a part may have {limits}")

        if self.start_from == "defaults":
            link = with_default_physics(link)
        points = [
            part._point(link, number, dict(zip(part.sweep, values, strict=True)))
            for number in range(len(part.cases))
            for values in itertools.product(*part.sweep.values())
        ]
        if len({repr(point.settings) for point in points}) < len(points):
            raise FieldProblem(["sweep"], "gives the same point twice; remove the repeated value")
        shown = part.model_dump(include={*PartResult.model_fields} - {"link", "title"})
        return PartResult(**shown, title=part.title or "Results", points=points)

    def _point(self, link: Link, case: int, swept: dict[str, Any]) -> Point:
        varied = {field_name(key): value for key, value in (self.cases[case] | swept).items()}
        try:
            if self.measure != measures.ROUNDS:
                valid = measures.measure(self.measure).case.model_validate(self.link | varied)
                full = chosen = dict(valid)
            else:
                changed = patched(link, merged({"pace": "max"}, self.link, varied))
                full, chosen = (
                    changed.model_dump(mode="json"),
                    changed.model_dump(mode="json", exclude_unset=True),
                )
                if changed.between != link.between:
                    raise FieldProblem(["link"], "cannot change `between`; choose the link instead")
        except ValidationError as error:
            problem = explain(error.errors())[0]
            raise FieldProblem(
                self._origin(case, problem.path), str(problem).split(": ", 1)[-1]
            ) from None
        names = [field_name(key) for varying in (*self.cases, swept) for key in varying]
        return Point(settings={name: _dig(full, name) for name in names}, setup=chosen)

    def _origin(self, case: int, path: tuple[str | int, ...]) -> list[str | int]:
        """Where in the file the setting at `path` of a link was given."""
        dotted = ".".join(field_name(step) for step in path if isinstance(step, str))
        places: list[tuple[list[str | int], Mapping[str, Any]]] = [
            (["sweep"], self.sweep),
            (["cases", case], self.cases[case]),
            (["link"], self.link),
        ]
        for place, settings in places:
            for key in settings:
                if f"{dotted}.".startswith(f"{field_name(key)}.") or field_name(key).startswith(
                    f"{dotted}."
                ):
                    return [*place, key, *path[key.count(".") + 1 :]]
        return ["link", *path]


class Experiment(Part):
    """Either a list of `parts`, or one part's settings at the top."""

    version: Annotated[Whole, Field(ge=1, le=1)] = 1
    description: Text = ""
    parts: tuple[Part, ...] = Field(default=(), max_length=20)

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if self.parts and (
            stray := self.model_fields_set - {"version", "title", "description", "parts"}
        ):
            raise FieldProblem([min(stray)], "belongs inside one of the `parts`")
        if len({part.name for part in self.parts}) < len(self.parts):
            raise FieldProblem(["parts"], "need different names")
        if not (self.parts or self.sweep or self.cases != ({},)):
            raise FieldProblem(["sweep"], "is missing; add one, as in `sweep: {auth: all}`")
        return self


def with_default_physics(link: Link) -> Link:
    return Link.model_validate(link.model_dump(include=_POOL_SETTINGS))


def built_in(name: str) -> SettingsFile:
    if name not in BUILT_IN:
        raise SettingsError(f"there is no experiment '{name[:80]}'; {suggest(name, BUILT_IN)}")
    return SettingsFile.read(BUILT_IN[name])


def plan(file: SettingsFile, link: Link, quick: bool) -> tuple[Experiment, list[PartResult]]:
    """Raises `SettingsError`, naming the line, if any point is impossible on this link."""
    experiment = file.validated(Experiment)
    parts = []
    for number, part in enumerate(experiment.parts or [experiment]):
        try:
            parts.append(part.planned(link, quick))
        except FieldProblem as problem:
            within = ("parts", number) if experiment.parts else ()
            raise file.error((*within, *problem.path), str(problem)) from None
    return experiment, parts


def _dig(settings: Any, dotted: str) -> Any:
    for step in dotted.split("."):
        settings = settings.get(step) if isinstance(settings, dict) else None
    return settings
