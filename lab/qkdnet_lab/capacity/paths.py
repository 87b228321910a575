"""Cheapest paths within a limit on hops, for all sources at once (Bellman and Ford)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Arcs = tuple[int, ...]


class Graph:
    """Link number n is the arcs 2n, from its sender, and 2n + 1, back."""

    def __init__(self, nodes: int, links: Sequence[tuple[int, int]], most_hops: int) -> None:
        self.tails = np.array(links).ravel()
        self.heads = np.array(links)[:, ::-1].ravel()
        self.nodes, self.most_hops = nodes, most_hops
        into = [np.flatnonzero(self.heads == node) for node in range(nodes)]
        # Each node's incoming arcs, padded with one that costs infinitely much.
        self.incoming = np.full((nodes, max(map(len, into))), len(self.tails))
        for node, arcs in enumerate(into):
            self.incoming[node, : len(arcs)] = arcs


class CheapestPaths:
    def __init__(self, graph: Graph, prices: Floats) -> None:
        self._tails = graph.tails.tolist()
        tails, prices = np.append(graph.tails, 0), np.append(prices, np.inf)
        starts, steps = tails[graph.incoming], prices[graph.incoming]
        self.costs: Floats = np.where(np.eye(graph.nodes, dtype=bool), 0.0, np.inf)
        self._last_arcs = []  # for each count of hops: the arc by which a path got cheaper, or −1
        for _ in range(graph.most_hops):
            offers = self.costs[:, starts] + steps
            best = offers.min(axis=2)
            if not (is_cheaper := best < self.costs).any():
                break
            arcs = graph.incoming[np.arange(graph.nodes), offers.argmin(axis=2)]
            self._last_arcs.append(np.where(is_cheaper, arcs, -1))
            self.costs = np.minimum(best, self.costs)

    def arcs(self, source: int, destination: int) -> Arcs:
        path, node = [], destination
        for last_arcs in reversed(self._last_arcs):
            if (arc := last_arcs.item(source, node)) >= 0:
                path.append(arc)
                node = self._tails[arc]
        return tuple(reversed(path))
