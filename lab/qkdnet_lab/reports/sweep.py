"""The report of any sweep, and the comparison of several runs."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from qkdnet_core.settings.model.hardware import IDENTITY
from qkdnet_lab.experiments.measures import ROUNDS, measure
from qkdnet_lab.experiments.results import PartResult, Point, Run
from qkdnet_lab.experiments.statistics import Estimate
from qkdnet_lab.reports.axis_labels import axis_label
from qkdnet_lab.reports.document import NOTHING, Plot, Section, Table, figure
from qkdnet_lab.reports.plots import Series, dots, lines

# As a `Measure`'s columns.
_ROUND_COLUMNS = {
    "link_rate_bps": ("Link rate, kb/s", 1e-3),
    "key_rate_bps": ("Throughput on this host, kb/s", 1e-3),
    "authenticate_seconds": ("Authenticating, ms", 1e3),
    "key_bits": ("Net bits", 1.0),
    "qber": ("QBER, %", 100.0),
    "signatures": ("Tags", 1.0),
    "classical_bytes": ("Traffic, kB", 1e-3),
}
_MOST_LINES, _MOST_ROWS = 12, 80


def sections(run: Run) -> Iterator[Section]:
    return map(section, run.parts)


def comparison(runs: list[Run]) -> Iterator[Section]:
    alike: defaultdict[tuple[str, str], dict[int, PartResult]] = defaultdict(dict)
    for number, run in enumerate(runs, start=1):
        for part in filter(PartResult.measured, run.parts):
            alike[part.name, part.measure][number] = part
    for (name, _), parts in alike.items():
        setups = {number: _shared_setup(part) for number, part in parts.items()}
        points = []
        for number, part in parts.items():
            own = [
                f"{key} {_text(value)}"
                for key, value in setups[number].items()
                if any(other.get(key) != value for other in setups.values())
            ]
            label = ", ".join([f"run {number}", *own])
            points += [
                p.model_copy(update={"settings": p.settings | {"run": label}})
                for p in part.measured()
            ]
        yield section(part.model_copy(update={"points": points, "title": f"Part: {name}"}))


def section(part: PartResult) -> Section:
    if not part.measured():
        return Section(part.title, ["Nothing was measured."])
    plots = [plot(part, metric) for metric in list(_columns(part))[:3]]
    return Section(part.title, [describe_setup(part), *plots, table(part), *_troubles(part)])


def describe_setup(part: PartResult) -> str | None:
    if part.measure != "rounds":
        return None
    settings = ", ".join(f"{key} {_text(value)}" for key, value in _shared_setup(part).items())
    distilling = "the classical delay and the processor time of both ends"
    if not all(point.values("cpu_seconds") for point in part.measured()):
        distilling = "wall time in a run that recorded no processor time, so load lowers that rate"
    return (
        f"Apart from what varies, the link had the default settings and: {settings}. The link rate "
        "is what the link would deliver in real time, where it collects light while it distils, so "
        f"the slower of the two sets it. Distilling is counted as {distilling}. "
        "Throughput is key over this emulator's wall time, and falls when the machine is busy. "
        "Both are net of key that the tags used up."
    )


def _shared_setup(part: PartResult) -> dict[str, Any]:
    first, *others = (point.setup for point in part.measured())
    return {
        k: v for k, v in first.items() if k not in IDENTITY and all(o.get(k) == v for o in others)
    }


def table(part: PartResult) -> Table:
    names, columns = _setting_names(part), _columns(part)
    rows = [
        [
            *(_text(point.settings.get(name, NOTHING)) for name in names),
            len(point.samples),
            *(figure(point.metrics.get(metric), scale) for metric, (_, scale) in columns.items()),
        ]
        for point in sorted(part.measured(), key=lambda point: _order(part, point))
    ]
    header = [*names, "Samples", *(heading for heading, _ in columns.values())]
    return Table("Every point", header, rows, labels=len(names))


def plot(part: PartResult, metric: str) -> Plot | None:
    """Lines over the first numeric setting, if they are few enough; otherwise rows of dots."""
    heading, scale = _columns(part)[metric]
    points = [(p.settings, p.metrics[metric].times(scale)) for p in part.measured()]
    log = _spans_decades([estimate.mean for _, estimate in points])
    varied = [name for name in _setting_names(part) if len(part.levels(name)) > 1]
    numeric = (n for n in varied if all(isinstance(v, int | float) for v in part.levels(n)))
    if x := next(numeric, None):
        curves = defaultdict(list)
        for settings, estimate in points:
            curves[_label(settings, varied, x)].append((settings[x], estimate))
        if len(curves) <= _MOST_LINES:
            axes = "x" * _spans_decades(part.levels(x)) + "y" * log
            drawn = [Series(*curve) for curve in curves.items()]
            return lines(f"{heading}, by {x}", drawn, axis_label(x), heading, axes)

    colour = varied[-1] if len(varied) > 1 and len(part.levels(varied[-1])) <= 6 else ""
    series: defaultdict[str, dict[str, Estimate]] = defaultdict(dict)
    for settings, estimate in points:
        series[_label(settings, [colour])][_label(settings, varied, colour)] = estimate
    return (
        dots(heading, series, heading, log)
        if max(map(len, series.values())) <= _MOST_ROWS
        else None
    )


def _columns(part: PartResult) -> dict[str, tuple[str, float]]:
    return _ROUND_COLUMNS if part.measure == ROUNDS else measure(part.measure).columns


def _troubles(part: PartResult) -> Iterator[Table]:
    names = _setting_names(part)
    rows = [[_label(p.settings, names), p.reason] for p in part.measured() if p.reason]
    if rows and not part.until_key:
        yield Table("Points with rounds that gave no key", ["Point", "The last reason"], rows, 2)


def _setting_names(part: PartResult) -> list[str]:
    return list(dict.fromkeys(name for point in part.measured() for name in point.settings))


def _order(part: PartResult, point: Point) -> int:
    """In a comparison, each point stands beside its counterparts."""
    if "run" not in point.settings:
        return 0
    own = point.settings | {"run": None}
    return next(i for i, other in enumerate(part.points) if other.settings | {"run": None} == own)


def _label(settings: Mapping[str, Any], names: list[str], without: str = "") -> str:
    shown = [(name, settings[name]) for name in names if name != without and name in settings]
    return ", ".join(v if isinstance(v, str) else f"{name} {_text(v)}" for name, v in shown)


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return value if isinstance(value, str) else json.dumps(value).replace('"', "")


def _spans_decades(values: list[float]) -> bool:
    return min(values) > 0 and max(values) > 30 * min(values)
