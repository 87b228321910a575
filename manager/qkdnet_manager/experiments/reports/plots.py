"""Plots as inline SVG, whose ink follows the page's light or dark text."""

import contextlib
import io
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from qkdnet_manager.experiments.reports.document import Plot
from qkdnet_manager.experiments.statistics import Estimate

# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#8a8a8a",
    "#9467bd",
    "#a8a22a",
)
_MARKERS = "osD^vP<X>"
INK = "#010203"
_STYLE: Any = {
    **dict.fromkeys(
        ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK
    ),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": INK,
    "grid.alpha": 0.12,
    "font.size": 9.5,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "text.parse_math": False,
}
_style_lock = threading.Lock()  # Matplotlib's style is global


@dataclass(frozen=True)
class Series:
    """Series of one `family` share a colour. `curve` replaces the line, or stands alone."""

    label: str
    points: Sequence[tuple[float, Estimate]]
    family: str | None = None
    line: str = "-"
    curve: Sequence[tuple[float, float]] = ()


def lines(
    caption: str, series: Sequence[Series], x_label: str, y_label: str, log: str = ""
) -> Plot | None:
    """`log` names the logarithmic axes: "x", "y" or "xy"."""
    if not (series := [one for one in series if one.points or one.curve]):
        return None
    families = list(dict.fromkeys(one.family or one.label for one in series))
    with drawing(height=max(3.5, 0.24 * len(series))) as (axes, svg):
        for one in series:
            index = families.index(one.family or one.label) % len(COLOURS)
            if not one.points:
                axes.plot(
                    *zip(*one.curve, strict=True), "--", color=COLOURS[index], label=one.label
                )
                continue
            xs, estimates = zip(*sorted(one.points, key=lambda point: point[0]), strict=True)
            axes.errorbar(
                xs,
                [estimate.mean for estimate in estimates],
                _whiskers(estimates, "y" in log),
                label=one.label,
                color=COLOURS[index],
                marker=_MARKERS[index],
                markersize=4.5,
                markerfacecolor="none" if one.line == "--" else None,
                linestyle="" if one.curve else one.line,
                linewidth=1.3,
                elinewidth=0.8,
                capsize=2,
            )
            if one.curve:
                axes.plot(*zip(*one.curve, strict=True), color=COLOURS[index], linewidth=1.1)
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid()
        _scale(axes, "x", "x" in log)
        _scale(axes, "y", "y" in log)
        if len(ticks := sorted({x for one in series for x, _ in one.points})) <= 6:
            axes.set_xticks(ticks)
            axes.set_xticks([], minor=True)
        if "y" not in log:
            axes.set_ylim(bottom=min(0, *(e.mean for one in series for _, e in one.points)))
        if len(series) > 1:
            axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1))
    return Plot(caption, svg[0])


def dots(
    caption: str, series: Mapping[str, Mapping[str, Estimate]], x_label: str, log: bool
) -> Plot | None:
    """A row for each label, with a dot for each series."""
    if not (rows := list(dict.fromkeys(label for values in series.values() for label in values))):
        return None
    with drawing(height=1.2 + 0.27 * len(rows)) as (axes, svg):
        for index, (name, values) in enumerate(series.items()):
            shift = 0.5 * (index + 0.5) / len(series) - 0.25
            axes.errorbar(
                [estimate.mean for estimate in values.values()],
                [rows.index(label) + shift for label in values],
                xerr=_whiskers(list(values.values()), log),
                label=name,
                color=COLOURS[index % len(COLOURS)],
                marker=_MARKERS[index % len(_MARKERS)],
                markersize=5,
                linestyle="",
            )
        axes.set(
            xlabel=x_label, yticks=range(len(rows)), yticklabels=rows, ylim=(len(rows) - 0.4, -0.6)
        )
        axes.grid()
        _scale(axes, "x", log)
        if not log:
            axes.set_xlim(
                left=min(0, *(e.mean for values in series.values() for e in values.values()))
            )
        if len(series) > 1:
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return Plot(caption, svg[0])


def _whiskers(estimates: Sequence[Estimate], log: bool) -> list[list[float]]:
    """An interval that reaches zero would run off a logarithmic axis, so it is cut at a tenth."""
    upward = [estimate.margin or 0.0 for estimate in estimates]
    pairs = zip(upward, estimates, strict=True)
    return [[min(margin, 0.9 * abs(e.mean)) if log else margin for margin, e in pairs], upward]


def _scale(axes: Any, name: str, log: bool) -> None:
    axis = getattr(axes, f"{name}axis")
    if log and axis.get_data_interval()[1] > 0:
        getattr(axes, f"set_{name}scale")("log")
        low, high = axis.get_view_interval()
        axis.set_major_locator(
            LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=12)
        )
        axis.set_minor_formatter(NullFormatter())
    axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))


def _tick(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size and value % (size / 10) == 0:
            return f"{value / size:g}{suffix}"
    return f"{value:.0e}".replace("e-0", "e-") if 0 < value < 1e-3 else f"{value:,.10g}"


@contextlib.contextmanager
def drawing(height: float) -> Iterator[tuple[Any, list[str]]]:
    """The list holds the SVG once the block has ended."""
    with _style_lock, matplotlib.rc_context(_STYLE):
        figure, text = Figure(figsize=(8.4, height), layout="constrained"), io.StringIO()
        svg: list[str] = []
        yield figure.subplots(), svg
        metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=metadata)
    image = text.getvalue()[text.getvalue().index("<svg") :].replace(INK, "currentColor")
    image = re.sub(
        r"font-family: [^;\"]*", "font-family: 'DejaVu Sans', system-ui, sans-serif", image
    )
    svg.append(re.sub(r"\s+", " ", re.sub(r"(\.\d\d)\d{4}\b(?![^<]*</text>)", r"\1", image)))
