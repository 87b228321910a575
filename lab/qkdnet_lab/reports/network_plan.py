"""A plan in words, and as a report."""

from collections.abc import Iterator, Sequence
from typing import Any

from qkdnet_core.settings.model import Network
from qkdnet_lab.capacity.results import DemandMet, Failure, LinkUse, NetworkPlan
from qkdnet_lab.reports.document import NOTHING, Report, Section, Table, duration, listed, number

_MOST_NAMED = 6


def report(title: str, network: Network, plan: NetworkPlan) -> Report:
    return Report(title, summary(plan), [], list(_sections(network, plan)), notices(plan))


def summary(plan: NetworkPlan) -> str:
    if not plan.demands:
        return "The file has no `demands`, so there is nothing to meet."
    if plan.headroom is None:
        return "Every demand is within one node, so none needs a link."
    asked = f"{number(plan.asked_bps)} b/s"
    if plan.headroom >= 1:
        said = f"Every demand is met, {asked} in all. The headroom is {_factor(plan.headroom)}: "
        said += "all could grow by that factor."
    else:
        short = sum(not demand.is_met for demand in plan.demands)
        said = (
            f"Demands that are not met: {short:,} of {len(plan.demands):,}. The network serves "
            f"{number(plan.served_bps)} of {asked}, and the headroom is {_factor(plan.headroom)}."
        )
        if plan.lasts_s:
            said += f" Full pools would meet them all for {duration(plan.lasts_s)}."
    limits = [*plan.bottlenecks, *(f"the quota of {sae}" for sae in plan.limiting_quotas)]
    if limits:
        said += f" The {'bottlenecks are' if limits[1:] else 'bottleneck is'} {_some(limits)}."
    if plan.failures and plan.headroom >= 1:
        harmful = sum(bool(failure.unmet) for failure in plan.failures)
        said += (
            f" Single failures that leave a demand short: {harmful} of {len(plan.failures)}, "
            "not counting a failed node's own demands."
        )
    return said


def notices(plan: NetworkPlan) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for demand in (demand for demand in plan.demands if demand.reason):
        by_reason.setdefault(f"Nothing is served for {{}}: {demand.reason}.", []).append(
            _pair(demand)
        )
    for link in plan.links:
        if link.reason:
            by_reason.setdefault(f"No key comes from {{}}: {link.reason}.", []).append(link.id)
        for setting in link.left_out:
            by_reason.setdefault(f"The rate of {{}} leaves out `{setting}`.", []).append(link.id)
    return [text.replace("{}", _some(ids), 1) for text, ids in by_reason.items()]


def links_table(plan: NetworkPlan) -> Table:
    def row(link: LinkUse) -> list[str]:
        role = "bottleneck" if link.id in plan.bottlenecks else "no key" * (not link.key_rate_bps)
        share = f"{link.share_used:.0%}" if link.key_rate_bps else NOTHING
        return [link.id, role, number(link.key_rate_bps), number(link.used_bps), share]

    links = sorted(plan.links, key=lambda k: (k.id not in plan.bottlenecks, -k.share_used))
    header = ["Link", "", "Key, b/s", "Used, b/s", "Use"]
    return Table("Links, the busiest first", header, [*map(row, links)], 2)


def failures_table(plan: NetworkPlan) -> Table:
    def row(failure: Failure) -> list[str]:
        lasts = failure.lasts_s
        if len(failure.lost) == len(plan.demands):
            return [failure.title, NOTHING, NOTHING, f"{len(failure.lost):,}", "0", NOTHING]
        return [
            failure.title,
            "no limit" if failure.headroom is None else _factor(failure.headroom),
            f"{len(failure.unmet):,}",
            f"{len(failure.lost):,}" if failure.node else NOTHING,
            number(failure.served_bps),
            "no limit" if lasts is None else duration(lasts),
        ]

    header = ["Loss of", "Headroom", "Demands short", "Lost with it", "Served, b/s", "Stock lasts"]
    return Table("Single failures, the worst first", header, [*map(row, plan.worst_failures())])


def rows_for_csv(plan: NetworkPlan) -> dict[str, list[list[Any]]]:
    def rows(items: Sequence[Any], *fields: str) -> list[list[Any]]:
        return [[*fields], *([getattr(item, field) for field in fields] for item in items)]

    return {
        "plan-links.csv": rows(plan.links, "id", "key_rate_bps", "used_bps", "reason"),
        "plan-demands.csv": rows(plan.demands, "master", "slave", "asked_bps", "served_bps"),
        "plan-failures.csv": rows(
            plan.failures, "link", "node", "headroom", "lasts_s", "served_bps"
        ),
    }


def _sections(network: Network, plan: NetworkPlan) -> Iterator[Section]:
    from qkdnet_lab.reports.network_map import network_map  # Matplotlib is slow to import

    yield Section(
        "Links",
        [
            network_map(network, plan),
            "A link's key is net of what its authentication spends. Its use counts the tags of "
            "relayed key too.",
            links_table(plan),
        ],
    )
    if plan.failures:
        yield Section(
            "Failures",
            [
                "A lost link makes no key, and its stock can still be drawn. A lost node takes its "
                "links and its own demands with it, and the figures are for the other demands. "
                "The stock is that of full pools.",
                failures_table(plan),
            ],
        )
    if plan.demands:
        demands = sorted(plan.demands, key=lambda demand: demand.served_bps / demand.asked_bps)
        rows = [[_pair(d), _ways(d), number(d.asked_bps), number(d.served_bps)] for d in demands]
        header = ["Demand", "Routes", "Asked, b/s", "Served, b/s"]
        yield Section("Demands", [Table("Demands, the least served first", header, rows, 2)])


def _ways(demand: DemandMet) -> str:
    shares: dict[str, float] = {}
    for route in demand.routes:  # parallel links make one way
        way = " › ".join(route.nodes)
        shares[way] = shares.get(way, 0.0) + route.bps / demand.served_bps
    if len(shares) == 1:
        return next(iter(shares))
    return "; ".join(f"{way} ({share:.0%})" for way, share in shares.items()) or NOTHING


def _pair(demand: DemandMet) -> str:
    return f"{demand.master} to {demand.slave}"


def _factor(headroom: float) -> str:
    """Never rounded up to 1."""
    return number(min(headroom, 0.999) if headroom < 1 else headroom)


def _some(names: Sequence[str]) -> str:
    more = [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED + 1)
    return listed([*names[:_MOST_NAMED], *more] if more else names)
