"""Plans a network whole, and then without each of its links and nodes in turn."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qkdnet_core.settings.model import Network
from qkdnet_lab.capacity import questions
from qkdnet_lab.capacity.flows import Flags, Flows, Path, Solution
from qkdnet_lab.capacity.paths import CheapestPaths, Floats
from qkdnet_lab.capacity.problem import Problem
from qkdnet_lab.capacity.results import DemandMet, Failure, LinkUse, NetworkPlan, Route
from qkdnet_lab.capacity.supply import supply_of
from qkdnet_lab.planning.progress import in_turn

_NO_ROUTE = "it has no route of links with key, within max_hops"


@dataclass
class _Outcome:
    """`routable_headroom` and `peak` leave out the commodities that have no route at all."""

    flows: Flows
    headroom: float
    routable_headroom: float
    peak: Solution | None
    shares: Floats
    lasts_s: float = math.inf


def plan_network(network: Network, *, with_failures: bool = True) -> NetworkPlan:
    supplies = [supply_of(link) for link in in_turn("Modelling links", network.links)]
    problem = Problem(network, supplies)
    whole = _outcome(problem)
    use, routes, full = 0 * problem.room, dict[Path, float](), problem.rows_of([])
    if whole.peak:
        # Demands that can grow are routed as they would be when grown, so no link is full early.
        growth = max(1.0, whole.routable_headroom)
        thrifty = questions.thriftiest(whole.flows, growth * whole.shares, problem.room)
        use, routes = thrifty.use / growth, thrifty.shares
        at_peak = whole.routable_headroom * whole.flows.has_route
        full = questions.always_full(whole.flows, at_peak, problem.room, whole.peak.use)
    limiting = {link for row, link in enumerate(problem.row_links) if full[row]}
    if not whole.headroom:
        limiting, full = _dead_links_in_the_way(problem, whole), problem.rows_of([])

    parts = [("link", link.id) for link in network.links] + [("node", n) for n in network.nodes]
    parts = parts if with_failures and network.demands else []
    demands = _demands(problem, whole.shares, routes)
    return NetworkPlan(
        headroom=_figure(whole.headroom),
        lasts_s=_figure(whole.lasts_s),
        asked_bps=sum(demand.asked_bps for demand in demands),
        served_bps=sum(demand.served_bps for demand in demands),
        bottlenecks=[network.links[link].id for link in sorted(limiting)],
        limiting_quotas=[sae for sae, row in problem.quota_rows.items() if full[row]],
        links=[
            LinkUse(
                id=link.id,
                between=link.between,
                key_rate_bps=supply.rate_bps,
                used_bps=min(supply.rate_bps, _rounded(max(0.0, used))),
                reason=supply.reason,
                left_out=supply.left_out,
            )
            for link, supply, used in zip(network.links, supplies, use, strict=False)
        ],
        demands=demands,
        failures=[_failure(problem, whole, *part) for part in in_turn("Trying failures", parts)],
    )


def _outcome(
    problem: Problem,
    cut: Sequence[int] = (),
    gone: Sequence[int] = (),
    is_lost: Flags | None = None,
    whole: _Outcome | None = None,
) -> _Outcome:
    """A link that is `cut` keeps its stock, and one that is `gone` does not."""
    room = np.where(problem.rows_of([*cut, *gone]), 0.0, problem.room)
    stock = np.where(problem.rows_of(gone), 0.0, problem.stock)
    known = list(whole.peak.shares) if whole and whole.peak else []
    flows = problem.flows.over(problem.arcs_of(room > 0), known)
    is_asked = np.ones(len(flows.commodities), bool) if is_lost is None else ~is_lost
    is_served = is_asked & flows.has_route

    routable, peak = math.inf, None
    if is_served.any():
        guess = whole.routable_headroom if whole and whole.peak else _guess(problem)
        routable, peak = questions.headroom(flows, is_served, room, guess)
    shares = questions.fair_shares(flows, is_served, room) if routable < 1 else 1.0 * is_served
    has_gap = (is_asked & ~is_served).any() or (len(is_asked) and not is_asked.any())
    outcome = _Outcome(
        flows, 0.0 if has_gap else routable, routable, peak if routable < math.inf else None, shares
    )
    if outcome.headroom < 1:
        on_stock = problem.flows.over(problem.arcs_of(stock > 0), flows.paths)
        is_possible = is_asked.any() and on_stock.has_route[is_asked].all()
        outcome.lasts_s = 0.0
        if is_possible and _keeps_to_quotas(problem, is_asked):
            outcome.lasts_s = questions.seconds_on_stock(on_stock, is_asked, room, stock)
    return outcome


def _guess(problem: Problem) -> float:
    rates = problem.room[problem.room > 0]
    total = sum(commodity.rate for commodity in problem.flows.commodities)
    return float(rates.max() / total) if len(rates) else 1.0


def _keeps_to_quotas(problem: Problem, is_asked: Flags) -> bool:
    asked = dict.fromkeys(problem.quota_rows.values(), 0.0)
    for commodity, counts in zip(problem.flows.commodities, is_asked, strict=True):
        if counts and commodity.quota_row is not None:
            asked[commodity.quota_row] += commodity.rate
    return all(rate <= problem.room[row] for row, rate in asked.items())


def _failure(problem: Problem, whole: _Outcome, kind: str, name: str) -> Failure:
    links, commodities = problem.network.links, problem.flows.commodities
    is_lost = np.zeros(len(commodities), bool)
    if kind == "link":
        cut = [number for number, link in enumerate(links) if link.id == name]
        outcome = _outcome(problem, cut=cut, whole=whole)
    else:
        gone = [number for number, link in enumerate(links) if name in link.between]
        node = problem.nodes.index(name)
        is_lost = np.array([node in commodity[:2] for commodity in commodities])
        outcome = _outcome(problem, gone=gone, is_lost=is_lost, whole=whole)
    shares, lost = outcome.shares[problem.commodity_of], is_lost[problem.commodity_of]
    return Failure(
        link=name if kind == "link" else None,
        node=name if kind == "node" else None,
        headroom=_figure(outcome.headroom),
        lasts_s=_figure(outcome.lasts_s),
        served_bps=_rounded(
            np.dot(shares, [demand.rate_bps for demand in problem.network.demands])
        ),
        unmet=np.flatnonzero((shares < 1) & ~lost).tolist(),
        lost=np.flatnonzero(lost).tolist(),
    )


def _dead_links_in_the_way(problem: Problem, whole: _Outcome) -> set[int]:
    """Mending these would give a route to each demand that any mending can."""
    is_dead = ~whole.flows.is_open
    cheapest = CheapestPaths(problem.graph, np.where(is_dead, 1.0, 1e-6))
    routeless = itertools.compress(problem.flows.commodities, ~whole.flows.has_route)
    arcs = (arc for commodity in routeless for arc in cheapest.arcs(*commodity[:2]))
    return {arc // 2 for arc in arcs if is_dead[arc]}


def _demands(problem: Problem, shares: Floats, flows: dict[Path, float]) -> list[DemandMet]:
    ways: dict[int, dict[tuple[int, ...], float]] = {}
    for (number, arcs), share in sorted(flows.items(), key=lambda item: -item[1]):
        ways.setdefault(number, {})[arcs] = share
    demands = []
    for demand, number in zip(problem.network.demands, problem.commodity_of, strict=True):
        served, own = demand.rate_bps * shares[number], ways.get(number, {})
        total, commodity = sum(own.values()), problem.flows.commodities[number]
        source, reason = commodity.source, commodity.obstacle or _NO_ROUTE
        routes = [
            Route(
                nodes=problem.names_along(source, arcs),
                links=[problem.network.links[arc // 2].id for arc in arcs],
                bps=_rounded(served * share / total),
            )
            for arcs, share in own.items()
            if share > 1e-4 * total
        ]
        demands.append(
            DemandMet(
                master=demand.master,
                slave=demand.slave,
                asked_bps=demand.rate_bps,
                served_bps=served if shares[number] == 1 else _rounded(served),
                routes=routes,
                reason=None if served else reason,
            )
        )
    return demands


def _figure(value: float) -> float | None:
    return None if value == math.inf else _rounded(value)


def _rounded(value: float) -> float:
    """The solver's last digits mean nothing."""
    return float(f"{value:.5g}")
