"""What a scenario's run saw, as results.json holds it. Times are seconds from its start."""

from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

from qkdnet_lab.spreadsheets import csv_text

Verdict = Literal[
    "equal", "altered", "different", "repeated", "missing", "expired", "reply lost", "unreachable"
]
NOT_SENT = "not sent"
VIOLATIONS: tuple[Verdict, ...] = ("different", "repeated", "missing", "unreachable")


class LoadResult(BaseModel):
    """`keys` counts each issued key by what its slave got. `refusals` are (time, reason).

    The first three lists are empty in a run that does not keep every request.
    """

    master: str
    slave: str
    served_at: list[float] = []
    wait_seconds: list[float] = []
    refusals: list[tuple[float, str]] = []
    keys: Counter[Verdict] = Counter()
    served: int = Field(default_factory=lambda given: len(given["served_at"]))
    refused: int = Field(default_factory=lambda given: len(given["refusals"]))
    served_bits: int = 0
    served_by_interval: list[int] = []
    refused_by_interval: list[int] = []
    reasons: Counter[str] = Counter()
    longest_outage_s: float = 0.0  # from a refused request to the next one that was served
    median_wait_s: float | None = None
    longest_wait_s: float | None = None

    @property
    def share_served(self) -> float:
        return self.served / (self.served + self.refused) if self.refused else 1.0


class Totals(BaseModel):
    requests: int
    served: int
    refused: int
    served_bits: int


class LinkSample(BaseModel):
    state: str
    pool_bits: int | None  # at the end that has less
    pad_bits: int
    pace: str | None = None
    lost_to_host_s: float | None = None  # since its sender started
    lost_to_delay_s: float = 0.0


class Sample(BaseModel):
    """`routes` has each load's relayed path, or none while it needs no relay or has no route."""

    at_s: float
    links: dict[str, LinkSample]
    routes: dict[str, list[str]]
    late_s: float = 0.0  # how long the host kept the scenario's own process waiting


class PlayedEvent(BaseModel):
    at_s: float
    until_s: float | None = None
    what: str
    problem: str | None = None


class ScenarioRun(BaseModel):
    version: Literal[1] = 1
    title: str
    started_at: float | None  # None in a virtual run, whose results follow from its seed alone
    seed: int | None = None
    keeps_every_request: bool = True
    interval_s: float = 1.0
    shortfalls: list[str] = []  # of each required share that was not served
    left_out: list[str] = []  # what a virtual run did not count
    seconds: float = 0.0
    complete: bool = False
    void: list[str] = []  # the signs that the host was too slow for the figures to hold
    scenario: dict[str, Any]
    events: list[PlayedEvent] = []
    loads: dict[str, LoadResult]
    samples: list[Sample] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def totals(self) -> Totals:
        served, refused, bits = (
            sum(getattr(load, field) for load in self.loads.values())
            for field in ("served", "refused", "served_bits")
        )
        return Totals(requests=served + refused, served=served, refused=refused, served_bits=bits)

    @property
    def is_virtual(self) -> bool:
        return self.seed is not None

    @property
    def violations(self) -> int:
        return sum(load.keys[verdict] for load in self.loads.values() for verdict in VIOLATIONS)


def samples_csv(run: ScenarioRun) -> str:
    """A row for each link in each sample."""
    rows: list[list[Any]] = [["at_s", "link", *LinkSample.model_fields]]
    for sample in run.samples:
        rows += [[sample.at_s, name, *dict(link).values()] for name, link in sample.links.items()]
    return csv_text(rows)
