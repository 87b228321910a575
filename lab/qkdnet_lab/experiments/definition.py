"""An experiment as its file describes it. docs/experiments.md explains each setting."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from qkdnet_core.auth.catalog import METHODS
from qkdnet_core.settings.fields import (
    Amount,
    AnyCase,
    FieldProblem,
    Name,
    Settings,
    Version,
    Whole,
    field_name,
    one_of,
    suggest,
)
from qkdnet_core.settings.model import Changes, Link
from qkdnet_core.settings.model.changes import each_once
from qkdnet_core.settings.model.hardware import IDENTITY
from qkdnet_core.settings.problems import SettingsError
from qkdnet_core.settings.reading import SettingsFile
from qkdnet_lab.experiments import measures
from qkdnet_lab.experiments.measures.signatures import EVERY_SCHEME
from qkdnet_service.settings_files import read_settings

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "built_in").glob("*.yaml"))}
WHAT_ALL_MEANS = {"auth": METHODS, "scheme": EVERY_SCHEME}

# An experiment that starts from the defaults still leaves the live pool's limits alone.
_POOL_SETTINGS = {
    *IDENTITY,
    "pool_max_bits",
    "unclaimed_max_bits",
    "key_ttl_s",
    "auth_reserve_bits",
}

Text = Annotated[str, Field(max_length=2000)]
Values = Annotated[tuple[Any, ...], Field(min_length=1)]


class Sweep(Settings):
    """What `quick` may replace."""

    link: Changes = Field(default_factory=dict, description="Settings for all points.")
    cases: tuple[Changes, ...] = Field(
        default=({},),
        min_length=1,
        description="Sets of settings that belong together. Each is combined with the whole sweep.",
    )
    sweep: Annotated[dict[str, Values], AfterValidator(each_once)] = Field(
        default_factory=dict,
        description="A list of values for each setting. Every combination is a point.",
    )
    repetitions: Whole = Field(default=10, ge=1, le=10_000, description="Samples for each point.")
    warmup: Whole = Field(
        default=1, ge=0, le=100, description="Unmeasured samples for each method, before a group."
    )
    seconds_per_point: Annotated[Amount, Field(gt=0)] | None = Field(
        default=None, description="A point that has taken this long gets no more samples."
    )

    @field_validator("sweep", mode="before", json_schema_input_type=dict[str, Any])
    @classmethod
    def _one_many_or_all(cls, sweep: Any) -> Any:
        if not isinstance(sweep, dict):
            return sweep
        lists = {}
        for key, given in sweep.items():
            values = given if isinstance(given, list | tuple) else [given]
            is_all = len(values) == 1 and field_name(values[0]) == "all"
            lists[key] = WHAT_ALL_MEANS.get(field_name(key), values) if is_all else values
        return lists


class Part(Sweep):
    """One sweep, and what it measures."""

    name: Name = Field(default="sweep", description="Its name in the results.")
    title: Text | None = Field(default=None, description="A heading for the report.")
    measure: Annotated[str, *one_of(measures.NAMES, "cannot be measured")] = Field(
        default=measures.ROUNDS,
        description="What a sample is. Other than rounds, each has settings of its own.",
    )
    start_from: Annotated[Literal["link", "defaults"], AnyCase] = Field(
        default="link", description="Where the settings that you leave out come from."
    )
    until_key: bool = Field(
        default=False, description="A sample is all the rounds that it takes to get a key."
    )
    quick: Sweep = Field(default=Sweep(), description="Replacements for a run with --quick.")

    @property
    def has_quick(self) -> bool:
        return bool(self.quick.model_fields_set & {"link", "cases", "sweep"})


class Experiment(Part):
    """Either a list of `parts`, or one part's settings at the top."""

    version: Version = 1
    description: Text = Field(default="", description="An introduction for the report.")
    parts: tuple[Part, ...] = Field(
        default=(), max_length=20, description="Several sweeps, in place of one at the top."
    )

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
    return read_settings(BUILT_IN[name])
