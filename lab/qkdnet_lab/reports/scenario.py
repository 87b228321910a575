"""A scenario's report: requests, routes and pools on one time axis."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator

from qkdnet_lab.reports import plots
from qkdnet_lab.reports.document import (
    NOTHING,
    Plot,
    Report,
    Section,
    Table,
    duration,
    listed,
    number,
)
from qkdnet_lab.scenarios.definition import Load
from qkdnet_lab.scenarios.host import links_slowed, unpaced_links
from qkdnet_lab.scenarios.recording import OTHER_REASONS
from qkdnet_lab.scenarios.results import NOT_SENT, VIOLATIONS, LoadResult, ScenarioRun

_MOST_POOLS_PLOTTED, _MOST_REASONS = 9, 8
_MOST_LOADS_PLOTTED, _WORST_LOADS_PLOTTED = 20, 3
_LABEL_INCHES, _LEGEND_INCHES, _LINE_INCHES = 2.3, 1.8, 0.17
_SERVED, _REFUSED = plots.COLOURS[0], plots.COLOURS[3]


def report(run: ScenarioRun) -> Report:
    return Report(run.title, summary(run), [], list(_sections(run)), notices(run))


def notices(run: ScenarioRun) -> list[str]:
    """Required shares that were missed, and what the figures leave out or owe to the host."""
    said = [f"Only {shortfall}." for shortfall in run.shortfalls[:_MOST_REASONS]]
    if more := run.shortfalls[_MOST_REASONS:]:
        said.append(f"{len(more):,} more loads missed their required share.")
    if run.left_out:
        said.append(f"A virtual run does not count {listed(run.left_out[:_MOST_REASONS])}.")
    if run.void:
        said.append(
            f"This run is void, because the host was too slow or too busy: {listed(run.void)}. "
            "Its refusals and pools are not those of the network. Run it again on a quieter "
            "machine, or with lower pulse rates."
        )
    elif slowed := links_slowed(run.samples):
        losses = [f"{link} {lost:.1f} s" for link, (lost, _) in slowed.items()]
        said.append(
            "Where a classical delay held a link back, this host's own work cost it more light: "
            f"{listed(losses)}."
        )
    reasons = sum((load.reasons for load in run.loads.values()), Counter())
    unsent = sum(count for reason, count in reasons.items() if reason.startswith(NOT_SENT))
    if unsent and not run.is_virtual:
        said.append(
            f"{unsent:,} of the refused requests were never sent, because too many others were "
            "waiting. How many depends on this host's speed."
        )
    if unpaced := unpaced_links(run.samples):
        said.append(
            f"With `pace: max`, the key of {listed(unpaced)} came as fast as the host allowed."
        )
    return said


def summary(run: ScenarioRun) -> str:
    keys = sum((load.keys for load in run.loads.values()), Counter())
    refused, clock = run.totals.refused, " on a virtual clock" * run.is_virtual
    others = "".join(f" {n:,}: {verdict}." for verdict, n in keys.items() if verdict != "equal")
    span = f"{'In' if run.complete else 'Interrupted after'} {_span(run.seconds)}{clock}"
    return (
        f"{span}, {keys.total():,} keys were issued and {refused:,} requests were refused. "
        f"{keys['equal']:,} keys were fetched once, equal at both ends.{others}"
    )


def _sections(run: ScenarioRun) -> Iterator[Section]:
    if run.events:
        rows = [
            [
                index,
                event.what,
                event.problem or "",
                f"{event.at_s:.1f}",
                f"{event.until_s:.1f}" if event.until_s else NOTHING,
            ]
            for index, event in enumerate(run.events, start=1)
        ]
        header = ["", "Event", "", "From, s", "Until, s"]
        yield Section("Events", [Table("The plots mark them by number", header, rows, 3)])
    yield Section("What applications felt", [*_requests_tables_and_plots(run)])
    if run.samples:
        if run.samples[0].routes:
            yield Section("Routes", [_routes(run), *_never_relayed(run)])
        yield _pools(run)


def _requests_tables_and_plots(run: ScenarioRun) -> Iterator[Table | Plot]:
    loads, is_many = run.loads, len(run.loads) > _MOST_LOADS_PLOTTED
    if is_many:
        loads = dict(sorted(loads.items(), key=lambda item: item[1].share_served))
        yield _requests(run, f"All {len(loads):,} loads together", [*loads.values()])
    header = ["Load", "Served", "Refused", "Longest outage, s", "Median wait, ms", "Longest, ms"]
    waits = (
        "Only a classical delay or a lack of key makes a request wait."
        if run.is_virtual
        else "The waits include this machine's own work, and grow with its load."
    )
    yield Table(
        f"Requests{', the least served first' * is_many}. "
        f"An outage runs from a refusal to the next key. {waits}",
        [*header, "Faulty keys"],
        [[name, *_figures(load)] for name, load in loads.items()],
    )
    for name, load in [*loads.items()][: _WORST_LOADS_PLOTTED if is_many else None]:
        if load.refused or not is_many:
            yield _requests(run, f"{name}: from {load.master} to {load.slave}", [load])
    by_load = {"all": sum((load.reasons for load in loads.values()), Counter())} if is_many else {}
    by_load = by_load or {name: load.reasons for name, load in loads.items()}
    rows = [[name, why, f"{n:,}"] for name, all_ in by_load.items() for why, n in _commonest(all_)]
    if rows:
        yield Table("Why they were refused", ["Load", "Reason", "Requests"], rows, 2)


def _commonest(reasons: Counter[str]) -> list[tuple[str, int]]:
    common = [pair for pair in reasons.most_common(_MOST_REASONS) if pair[0] != OTHER_REASONS]
    rest = reasons.total() - sum(count for _, count in common)
    return common + [(OTHER_REASONS, rest)] * bool(rest)


def _never_relayed(run: ScenarioRun) -> Iterator[str]:
    for name, load in run.loads.items():
        if load.refused and not any(sample.routes[name] for sample in run.samples):
            yield (
                f"No relayed route was seen for {name}, which had {load.served:,} of its "
                f"{load.served + load.refused:,} requests served."
            )


def _figures(load: LoadResult) -> list[str]:
    waits = (load.median_wait_s, load.longest_wait_s)
    return [
        f"{load.served:,}",
        f"{load.refused:,}",
        f"{load.longest_outage_s:,.1f}",
        *(NOTHING if wait is None else number(1e3 * wait) for wait in waits),
        f"{sum(load.keys[verdict] for verdict in VIOLATIONS):,}",
    ]


def _requests(run: ScenarioRun, caption: str, loads: Sequence[LoadResult]) -> Plot:
    served, refused = (
        np.sum([getattr(load, f"{kind}_by_interval") for load in loads], axis=0)
        for kind in ("served", "refused")
    )
    # Enough intervals go into a bar that a slow, regular load does not look like a comb.
    busy = max(1, math.ceil(run.seconds / run.interval_s))
    step = min(busy, math.ceil(4 * busy / max(1, served.sum() + refused.sum())))
    starts = np.arange(0, min(busy, len(served)), step)
    edges = np.append(starts * run.interval_s, max(run.seconds, 1e-3))
    is_slow = served.sum() + refused.sum() < run.seconds
    widths = np.maximum(np.diff(edges), run.interval_s) / (60 if is_slow else 1)
    with plots.drawing(height=2.2) as (axes, svg):
        below = 0 * widths
        for label, counts, colour in (("served", served, _SERVED), ("refused", refused, _REFUSED)):
            above = below + np.add.reduceat(counts, starts) / widths
            axes.stairs(above, edges, baseline=below, fill=True, color=colour, label=label)
            below = above
        axes.set_ylabel(f"Requests a {'minute' if is_slow else 'second'}")
        _finish(axes, run, legend=True)
    return Plot(caption, svg[0], plots.exporter(axes))


def _span(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 600 else duration(round(seconds))


def _routes(run: ScenarioRun) -> Plot | None:
    spells: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for name in run.loads:
        for sample, following in itertools.pairwise(run.samples):
            if path := sample.routes[name]:
                rows = spells.setdefault((name, " › ".join(path)), [])
                start = rows.pop()[0] if rows and rows[-1][1] == sample.at_s else sample.at_s
                rows.append((start, following.at_s))
    if not spells:
        return None
    labels = [plots.wrapped(f"{name}: {path}", _LABEL_INCHES) for name, path in spells]
    row_inches = 0.13 + _LINE_INCHES * max(label.count("\n") + 1 for label in labels)
    with plots.drawing(height=1.1 + row_inches * len(spells)) as (axes, svg):
        for row, ((name, _), spans) in enumerate(spells.items()):
            colour = plots.COLOURS[list(run.loads).index(name) % len(plots.COLOURS)]
            axes.broken_barh([(a, b - a) for a, b in spans], (row - 0.3, 0.6), color=colour)
        axes.set_yticks(range(len(spells)), labels)
        axes.yaxis.tick_right()
        axes.set_ylim(len(spells) - 0.5, -0.5)
        _finish(axes, run, legend=False)
    return Plot("The path of each load's latest relayed block", svg[0], plots.exporter(axes))


def _pools(run: ScenarioRun) -> Section:
    spent = {
        link: _rise([s.links[link].pad_bits for s in run.samples]) for link in run.samples[0].links
    }
    loads = map(Load.model_validate, run.scenario["load"].values())
    request = max(load.keys_per_request * load.key_bits for load in loads)
    dry = {link: _seconds_below(run, link, request) for link in spent}
    shown = sorted(spent, key=lambda link: (-dry[link], -spent[link]))[:_MOST_POOLS_PLOTTED]
    labels = {link: plots.wrapped(link, _LEGEND_INCHES) for link in sorted(shown)}
    legend_inches = sum(0.07 + _LINE_INCHES * (text.count("\n") + 1) for text in labels.values())
    with plots.drawing(height=max(3.4, 0.6 + legend_inches)) as (axes, svg):
        for (link, label), colour in zip(labels.items(), plots.COLOURS, strict=False):
            bits = [sample.links[link].pool_bits for sample in run.samples]
            levels = [math.nan if level is None else level / 1e3 for level in bits]
            axes.plot(
                [s.at_s for s in run.samples], levels, color=colour, label=label, linewidth=1.3
            )
        axes.set(ylabel="Key in stock, kb", ylim=(0, None))
        _finish(axes, run, legend=True)
    rows = [
        [
            link,
            ", ".join(dict.fromkeys(s.links[link].state for s in run.samples)),
            number(bits / 1e3),
            f"{dry[link]:.1f}",
        ]
        for link, bits in spent.items()
    ]
    which = (
        "each link" if len(spent) == len(shown) else f"the {len(shown)} emptiest or busiest links"
    )
    short = [
        f"{link} for {dry[link]:.1f} s"
        for link in sorted(dry, key=lambda link: -dry[link])
        if dry[link]
    ]
    return Section(
        "Pools",
        [
            f"Some pools held less than the largest request at one end: {listed(short)}."
            if short and run.totals.refused
            else None,
            Plot(f"The pool of {which}, at the end that has less", svg[0], plots.exporter(axes)),
            Table(
                "Links", ["Link", "States seen", "Spent on relay, kb", "Short of key, s"], rows, 2
            ),
        ],
    )


def _seconds_below(run: ScenarioRun, link: str, request: int) -> float:
    return sum(
        following.at_s - sample.at_s
        for sample, following in itertools.pairwise(run.samples)
        if (bits := sample.links[link].pool_bits) is not None and bits < request
    )


def _rise(counts: Sequence[int]) -> int:
    """A node's counters start again when it does, and fall while it is away."""
    return sum(max(0, later - earlier) for earlier, later in itertools.pairwise(counts))


def _finish(axes: Any, run: ScenarioRun, *, legend: bool) -> None:
    for index, event in enumerate(run.events, start=1):
        axes.axvline(event.at_s, color=plots.INK, linewidth=0.7, alpha=0.6)
        axes.axvspan(
            event.at_s, event.until_s or event.at_s, color=plots.INK, alpha=0.07, linewidth=0
        )
        axes.text(event.at_s, 1.02, index, transform=axes.get_xaxis_transform(), ha="center")
    axes.set(xlabel="Time, s", xlim=(0, run.seconds))
    if run.seconds >= 600:
        unit, size = ("min", 60) if run.seconds <= 7200 else ("h", 3600)
        ticks = MaxNLocator(8, steps=[1, 1.2, 2, 2.4, 3, 6, 10], integer=True)
        first, second, *_ = ticks.tick_values(0, run.seconds / size)
        axes.xaxis.set_major_locator(MultipleLocator((second - first) * size))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda at, _: f"{at / size:g}"))
        axes.set_xlabel(f"Time, {unit}")
    # The same margins everywhere, so that the plots' times line up.
    figure, height = axes.figure, axes.figure.get_figheight()
    figure.set_layout_engine(None)
    figure.subplots_adjust(left=0.08, right=0.7, bottom=0.5 / height, top=1 - 0.28 / height)
    if legend:
        axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1))
