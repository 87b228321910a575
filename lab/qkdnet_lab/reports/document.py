"""The pieces of a report, and how numbers are written in it."""

import datetime
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from qkdnet_lab.experiments.results import Run
from qkdnet_lab.experiments.statistics import Estimate

NOTHING = "–"
_LONGEST_NAME = 64


@dataclass(frozen=True)
class Table:
    """The first `labels` columns are words, and the rest are figures."""

    caption: str
    header: Sequence[object]
    rows: Sequence[Sequence[object]]
    labels: int = 1


@dataclass(frozen=True)
class Plot:
    """`svg` goes into the page, and `export` gives a file of the format that it is told."""

    caption: str
    svg: str
    export: Callable[[str], bytes]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | Table | Plot | None]


@dataclass(frozen=True)
class Report:
    title: str
    description: str
    runs: Sequence[Run]
    sections: Sequence[Section]
    notices: Sequence[str] = ()
    papers: Sequence[str] = ()

    def html(self) -> str:
        templates = Environment(
            loader=FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=StrictUndefined,
        )
        templates.tests |= {
            "table": lambda b: isinstance(b, Table),
            "plot": lambda b: isinstance(b, Plot),
        }
        templates.filters["utc"] = lambda t: (
            f"{datetime.datetime.fromtimestamp(t, datetime.UTC):%Y-%m-%d %H:%M} UTC"
        )
        return templates.get_template("report.html").render(vars(self))

    def figures(self) -> Iterator[tuple[str, bytes]]:
        """Each plot as SVG and as PDF, named by its place in the page and its caption."""
        blocks = (block for section in self.sections for block in section.blocks)
        for place, plot in enumerate((b for b in blocks if isinstance(b, Plot)), start=1):
            words = re.findall(r"[a-z0-9]+", plot.caption.lower().replace("'", ""))
            name = "-".join([f"{place:02}", *words])[:_LONGEST_NAME].rstrip("-")
            for kind in ("svg", "pdf"):
                yield f"{name}.{kind}", plot.export(kind)


def number(value: float) -> str:
    """Three significant digits, and no exponent."""
    if value == round(value) or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.{2 - math.floor(math.log10(abs(value)))}f}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{number(seconds / size)} {unit}"
    return f"{number(seconds)} s"


def figure(estimate: Estimate | None, scale: float = 1.0, unit: str = "") -> str:
    """As in `12.3 ± 0.4`, or `2.3 (0.0 to 5.1)` if the interval is lopsided."""
    if estimate is None:
        return NOTHING
    text = number(scale * estimate.mean)
    if estimate.margin and estimate.margin > 1e-9 * abs(estimate.mean):
        if (
            "." not in text
            and (size := abs(scale * estimate.mean) or scale * estimate.margin) < 100
        ):
            text = (
                f"{scale * estimate.mean:.{2 - math.floor(math.log10(size))}f}"  # whole by chance
            )
        form, (low, high) = f",.{len(text.partition('.')[2])}f", estimate.times(scale).ends
        if math.isclose(low + high, 2 * scale * estimate.mean, abs_tol=1e-6 * (high - low)):
            text += f" ± {scale * estimate.margin:{form}}"
        elif 0 < high < 0.01:  # a row of zeros would widen its table
            text = f"{scale * estimate.mean:.2g} ({low:.2g} to {high:.2g})"
        else:
            text += f" ({low:{form}} to {high:{form}})"
    return text + unit


def listed(things: Iterable[object]) -> str:
    """As in `a, b and c`."""
    *others, last = map(str, things)
    return f"{', '.join(others)} and {last}" if others else last


def span(values: Iterable[float]) -> str:
    """As in `2 to 3.5`, or one number if they are alike."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys((number(ordered[0]), number(ordered[-1]))))
