"""A linear programme over paths, which grows by the paths that its own prices call for.

That is column generation (Ford and Fulkerson 1958). It finds the optimum over all paths, and a
programme holds only a few for each commodity. HiGHS solves each.
"""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog
from scipy.sparse import csc_array

from qkdnet_lab.capacity.paths import Arcs, CheapestPaths, Floats, Graph

Flags = NDArray[np.bool_]
Path = tuple[int, Arcs]  # its commodity, and its way

_TOLERANCE = 1e-7
_TIE_BREAK = 1e-9


class Commodity(NamedTuple):
    """The demands from one node to another. On a relayed path, each bit costs a link `overhead`."""

    source: int
    destination: int
    rate: float
    overhead: float
    quota_row: int | None
    obstacle: str | None = None  # why none of its requests can be served


class Programme(NamedTuple):
    """Over a number t and each path's share of its commodity, it minimises cost·t + hop_cost·key.

    A commodity's shares add up to served + served_by_t·t.
    A row's use is at most room + room_by_t·t.
    """

    served: Floats
    room: Floats
    served_by_t: Floats | float = 0.0
    room_by_t: Floats | float = 0.0
    cost: float = 1.0
    most_t: float | None = None
    hop_cost: float = 0.0


@dataclass
class Solution:
    """The prices are what one more unit would do to the objective. None is negative."""

    t: float
    use: Floats
    shares: dict[Path, float]
    row_prices: Floats
    commodity_prices: Floats


class Flows:
    """A row is a limit: a link, one direction of it, or a quota. `units` has each one's usual size.

    `arc_rows` has the rows that each arc counts against, of which its link's is the first.
    """

    def __init__(
        self,
        graph: Graph,
        commodities: Sequence[Commodity],
        arc_rows: Sequence[Sequence[int]],
        units: Floats,
    ) -> None:
        self.graph, self.commodities = graph, commodities
        self._arc_rows, self._units = arc_rows, units
        self._sources, self._destinations = (
            np.array([each[end] for each in commodities], int) for end in (0, 1)
        )
        self._rates = np.array([each.rate for each in commodities])
        self._overheads = np.array([each.overhead for each in commodities])
        self._quota_rows = np.array(
            [-1 if each.quota_row is None else each.quota_row for each in commodities], int
        )
        self._arc_use = np.zeros((len(arc_rows), len(units)))
        for arc, rows in enumerate(arc_rows):
            self._arc_use[arc, rows] = 1
        self._columns: dict[Path, tuple[list[int], list[float]]] = {}
        self.is_open = np.ones(len(arc_rows), bool)
        self.has_route = np.ones(len(commodities), bool)

    def over(self, is_open: Flags, known: Sequence[Path] = ()) -> "Flows":
        """The same flows over these arcs alone, starting from those `known` paths that remain."""
        other = copy.copy(self)
        other.start_over(is_open, known)
        return other

    def start_over(self, is_open: Flags, known: Sequence[Path]) -> None:
        closed = set(np.flatnonzero(~is_open).tolist())
        self.is_open, self._columns = is_open, {}
        for path in known:
            if closed.isdisjoint(path[1]):
                self._add(path)
        shortest = CheapestPaths(self.graph, np.where(is_open, 1.0, np.inf))
        self.has_route = np.isfinite(shortest.costs[self._sources, self._destinations])
        self.has_route &= np.array([not each.obstacle for each in self.commodities], bool)
        direct: dict[tuple[int, int], list[Arcs]] = {}
        for arc in np.flatnonzero(is_open).tolist():
            ends = self.graph.tails.item(arc), self.graph.heads.item(arc)
            direct.setdefault(ends, []).append((arc,))
        for number in np.flatnonzero(self.has_route).tolist():
            ends = self.commodities[number][:2]
            # Pricing takes every path for a relayed one, so the direct ones are always there.
            for arcs in direct.get(ends) or [shortest.arcs(*ends)]:
                self._add((number, arcs))

    @property
    def paths(self) -> list[Path]:
        return list(self._columns)

    def solve(self, programme: Programme) -> Solution:
        is_wanted = (programme.served + programme.served_by_t) > 0
        while True:
            solution = self._solve_over_known_paths(programme)
            if not self._add_better_paths(solution, programme.hop_cost, is_wanted):
                return solution

    def _add(self, path: Path) -> bool:
        if is_new := path not in self._columns:
            commodity, arcs = self.commodities[path[0]], path[1]
            rows = [row for arc in arcs for row in self._arc_rows[arc]]
            amounts = [commodity.rate * (commodity.overhead if len(arcs) > 1 else 1)] * len(rows)
            if commodity.quota_row is not None:
                rows, amounts = [*rows, commodity.quota_row], [*amounts, commodity.rate]
            self._columns[path] = rows, amounts
        return is_new

    def _solve_over_known_paths(self, programme: Programme) -> Solution:
        paths, columns, units = self.paths, self._columns.values(), self._units
        count, kinds = len(paths), len(self.commodities)
        rows = np.fromiter(itertools.chain.from_iterable(rows for rows, _ in columns), int)
        amounts = np.fromiter(itertools.chain.from_iterable(each for _, each in columns), float)
        starts = np.cumsum([0, *(len(rows) for rows, _ in columns)])
        owners = np.array([number for number, _ in paths], int)
        limits = _with_t(amounts / units[rows], rows, starts, -programme.room_by_t / units)
        by_t = -programme.served_by_t * np.ones(kinds)
        totals = _with_t(np.ones(count), owners, np.arange(count + 1), by_t)
        key = (self._rates * self._overheads)[owners] * [len(arcs) for _, arcs in paths]
        found = linprog(  # type: ignore[call-overload]  # its stubs lack sparse matrices
            np.append(programme.hop_cost * key, programme.cost),
            limits,
            programme.room / units,
            totals,
            programme.served,
            np.array([*[(0, np.inf)] * count, (0, programme.most_t or np.inf)]),
        )
        if not found.success or found.x is None:
            raise ArithmeticError(f"HiGHS could not solve the flow problem: {found.message}")
        return Solution(
            t=float(found.x[-1]),
            use=(limits @ np.append(found.x[:-1], 0)) * units,
            shares={paths[i]: found.x[i] for i in np.flatnonzero(found.x[:-1] > 1e-9)},
            row_prices=np.maximum(0, -found.ineqlin.marginals) / units,
            commodity_prices=np.maximum(0, found.eqlin.marginals),
        )

    def _add_better_paths(self, solution: Solution, hop_cost: float, is_wanted: Flags) -> bool:
        prices = self._arc_use @ solution.row_prices + hop_cost
        # Most links are free at any one optimum. Favouring the idle ones saves many steps.
        crowding = 1 + (self._arc_use @ (solution.use / self._units)) ** 4
        tie_break = _TIE_BREAK * (prices.max() or 1) * crowding / crowding.max()
        cheapest = CheapestPaths(self.graph, np.where(self.is_open, prices + tie_break, np.inf))
        costs = cheapest.costs[self._sources, self._destinations] * self._overheads
        costs += np.append(solution.row_prices, 0)[self._quota_rows]
        is_better = self._rates * costs < solution.commodity_prices * (1 - _TOLERANCE)
        added = [
            self._add((number, cheapest.arcs(*self.commodities[number][:2])))
            for number in np.flatnonzero(is_better & is_wanted).tolist()
        ]
        return any(added)


def _with_t(
    values: Floats, rows: NDArray[np.int_], starts: NDArray[np.int_], t: Floats
) -> csc_array:
    """The paths' columns, and then that of t."""
    filled = np.flatnonzero(t)
    parts = np.append(values, t[filled]), np.append(rows, filled)
    ends = np.append(starts, starts[-1] + len(filled))
    return csc_array((*parts, ends), shape=(len(t), len(starts)))
