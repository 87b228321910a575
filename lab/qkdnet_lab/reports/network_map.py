"""Draws a network where it lies, with each link coloured by its use."""

import math
from collections import defaultdict
from typing import Any

import networkx
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import PercentFormatter

from qkdnet_core.settings.model import Network
from qkdnet_lab.capacity.results import NetworkPlan
from qkdnet_lab.reports import plots
from qkdnet_lab.reports.document import Plot

Place = tuple[float, float]

_BLUE, _ORANGE, _RED, _GREY = (plots.COLOURS[index] for index in (0, 1, 3, 6))
_BY_USE = LinearSegmentedColormap.from_list("use", [(0, _BLUE), (0.6, _ORANGE), (1, _RED)])
_LONGEST_NAME = 20
# Where a name may stand: its offset in points, and the corner of the text that is there.
_SIDES = [(0, 5, "center", "bottom"), (0, -6, "center", "top"), (6, 0, "left", "center")]
_SIDES += [(-6, 0, "right", "center")]


def network_map(network: Network, plan: NetworkPlan) -> Plot:
    places, is_on_earth = _places(network)
    width, height = np.ptp(list(places.values()), axis=0)
    inches = min(8.0, max(2.2, 0.8 + 7 * height / (width or 1e-9)))
    with plots.drawing(height=inches) as (axes, svg):
        scale = ScalarMappable(Normalize(0, 1), _BY_USE)
        _draw_links(axes, plan, places)
        axes.scatter(*zip(*places.values(), strict=True), s=22, color=plots.INK, zorder=3)
        axes.set_aspect("equal", adjustable="datalim")
        axes.margins(0.08)
        axes.set_axis_off()
        bar = axes.figure.colorbar(scale, ax=axes, shrink=min(1, 2.5 / inches), aspect=22)
        bar.set_label("Share of the link's key that is used")
        bar.formatter = PercentFormatter(1)
        bar.solids.set_rasterized(False)
        bar.solids.set_edgecolor("face")
        unnamed = _draw_names(axes, places)
    caption = "The network" + (", with north at the top" if is_on_earth else ", not to scale")
    caption += ". A thick link is a bottleneck, and a dashed one gives no key."
    caption += f" There is no room for {unnamed} of the names." * bool(unnamed)
    return Plot(caption, svg[0], plots.exporter(axes))


def _places(network: Network) -> tuple[dict[str, Place], bool]:
    """A node with no position lies among its neighbours. If few have one, none is used."""
    graph = networkx.Graph([link.between for link in network.links])
    graph.add_nodes_from(network.nodes)
    known = {name: node.position for name, node in network.nodes.items() if node.position}
    if 2 * len(known) <= len(graph) or len(set(known.values())) < 2:
        hops = dict(networkx.all_pairs_shortest_path_length(graph))
        apart = 1 + max(max(row.values()) for row in hops.values())
        distances = {a: {b: hops[a].get(b, apart) for b in graph} for a in graph}
        layout = networkx.kamada_kawai_layout(graph, dist=distances)
        points = np.array(list(layout.values()))
        axes = np.linalg.svd(points - points.mean(axis=0))[2]  # the longest goes across the page
        return {name: (x, y) for name, (x, y) in zip(layout, points @ axes.T, strict=True)}, False

    shrink = math.cos(math.radians(np.mean([position.lat for position in known.values()])))
    first = next(iter(known.values())).lon  # so that a network may cross the 180th meridian
    places = {n: (shrink * ((p.lon - first + 180) % 360), p.lat) for n, p in known.items()}
    size, centre = np.ptp(list(places.values()), axis=0).max(), np.mean(list(places.values()), 0)
    for turn, name in enumerate(name for name in network.nodes if name not in known):
        near = [places[other] for other in graph[name] if other in places]
        x, y = np.mean(near, axis=0) if near else centre
        places[name] = (
            x + 0.06 * size * math.cos(2.4 * turn),
            y + 0.06 * size * math.sin(2.4 * turn),
        )
    return places, True


def _draw_links(axes: Any, plan: NetworkPlan, places: dict[str, Place]) -> None:
    bundles = defaultdict(list)
    for link in plan.links:
        bundles[tuple(sorted(link.between))].append(link)
    for (near, far), links in bundles.items():
        for turn, link in enumerate(links):
            bend = 0.3 * (turn - (len(links) - 1) / 2) / max(1, len(links) / 3)
            line = FancyArrowPatch(
                places[near],
                places[far],
                arrowstyle="-",
                connectionstyle=f"arc3,rad={bend}",
                color=_BY_USE(link.share_used) if link.key_rate_bps else _GREY,
                linestyle="-" if link.key_rate_bps else "--",
                linewidth=5 if link.id in plan.bottlenecks else 1.8,
            )
            axes.add_patch(line)


def _draw_names(axes: Any, places: dict[str, Place]) -> int:
    """Each on the side where it hides least. Returns how many would have covered another."""
    axes.figure.draw_without_rendering()
    axes.figure.set_layout_engine("none")
    ends = (axes.transData.transform(patch.get_path().vertices) for patch in axes.patches)
    along = [np.linspace(points[0], points[-1], 40) for points in ends]
    on_links, dots = np.concatenate(along), axes.transData.transform(list(places.values()))
    taken: list[Any] = []
    for name, place in places.items():
        shown = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
        options = []
        for x, y, across, up in _SIDES:
            style = {"ha": across, "va": up, "fontsize": 8 if len(places) > 25 else 9.5}
            text = axes.annotate(shown, place, (x, y), textcoords="offset points", **style)
            box = text.get_window_extent()
            if not box.count_overlaps(taken) and axes.bbox.x0 < box.x0 < box.x1 < axes.bbox.x1:
                options.append(
                    (box.count_contains(on_links) + 9 * box.count_contains(dots), text, box)
                )
            text.remove()
        if options:
            _, text, box = min(options, key=lambda option: option[0])
            axes.add_artist(text).set_clip_on(False)
            taken.append(box)
    return len(places) - len(taken)
