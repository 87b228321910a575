"""What the nodes deliver beside what the plan promises, and how fast a virtual run goes."""

import itertools
import json
import random
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from measuring.commands import Finished, succeeding
from measuring.report import Report, table

Settings = dict[str, Any]

_EXAMPLE = Path(__file__).parents[2] / "examples/operator"
_RATED = {"rated": {"key_rate_bps": 2000, "loss_db": 12}}
_SHARES = (0.85, 0.9, 0.95, 1.0)
_ALL_BUT_NONE = 0.999
_RING = ["ab", "bc", "cd", "de", "ef", "fa"]
_GRID = ["ab", "bc", "de", "ef", "gh", "hi", "ad", "dg", "be", "eh", "cf", "fi"]


def share_of_the_plan(report: Report) -> None:
    """From nearly empty pools. The second half of the run counts, when the prices have settled."""
    rows = []
    for title, network, seconds in _routing_cases():
        headroom = _plan(network)["headroom"]
        headroom *= _plan(_grown(network, headroom))["headroom"]  # its tags have shrunk by then
        served = []
        for share in _SHARES:
            results, _ = _run(_grown(network, share * headroom), {"duration_s": seconds})
            served.append(_share_served(results, since=seconds / 2))
        met = itertools.takewhile(
            lambda pair: pair[1] >= _ALL_BUT_NONE, zip(_SHARES, served, strict=True)
        )
        carried = max((share for share, _ in met), default=0.0)
        report.at_least(f"Share of the headroom carried: {title}", carried, "{:.0%}", 0.85)
        rows.append((title, *(f"{share:.1%}" for share in served)))
    table(("Requests served, at this share of the headroom", *(f"{s:.0%}" for s in _SHARES)), rows)


def virtual_speed(report: Report) -> None:
    rows, cut = [], {"at_s": 1800, "for_s": 28_800, "link": "west-3", "set": {"fault": "fibre-cut"}}
    for title, device, pools, hours in (
        ("2 kb/s at 12 dB", _RATED, "as-found", 24),
        ("2 kb/s at 12 dB", _RATED, "full", 6),
        ("2 kb/s at 12 dB", _RATED, "full", 24),
        ("the default", "metro", "as-found", 24),
    ):
        scenario = {"duration_s": 3600 * hours, "pools": pools, "events": [cut]}
        results, done = _run(_backbone(device), scenario)
        speed, totals = 3600 * hours / done.seconds, results["totals"]
        figures = f"{done.seconds:.0f} s", f"{speed:.0f}×", f"{done.megabytes:.0f} MB"
        rows.append(
            (title, pools, f"{hours} h", f"{totals['served']:,}", totals["refused"], *figures)
        )
        if pools == "as-found":
            report.at_least(
                f"Virtual over real time, devices: {title}", speed, "{:.0f}×", 100, 1440
            )
    table(("Devices", "Pools", "Length", "Served", "Refused", "Time", "Speed", "Memory"), rows)


def plan_virtual_and_live(report: Report) -> None:
    """A ring with a chord, asked for more than it can give, and cut for the second half."""
    seconds, links = 240, dict.fromkeys(["ab", "bc", "cd", "de", "ea", "bd"], 12.0)
    demands = {"ac": 16e3, "be": 12e3, "ad": 8e3, "cd": 12e3}
    network = _network(links, demands, {"rated": {"key_rate_bps": 15e3, "loss_db": 12}}, 2048)
    for link in network["links"]:
        link["pool_max_bits"] = 100_000  # so that stock counts for little
    plan = _plan(network)
    after_cut = next(f["served_bps"] for f in plan["failures"] if f.get("link") == "a-b")
    cut = {"at_s": seconds / 2, "link": "a-b", "set": {"fault": "fibre-cut"}}
    scenario = {"duration_s": seconds, "pools": "full", "events": [cut]}
    rates = {"Plan": [plan["served_bps"], after_cut]}
    for title, is_virtual in (("Virtual run", True), ("Live run", False)):
        results, _ = _run(network, scenario, is_virtual)
        served = _by_interval(results, "served")
        halves = served[: len(served) // 2], served[len(served) // 2 :]
        rates[title] = [2048 * sum(half) / (seconds / 2) for half in halves]
    print(
        f"\nThe demands are {plan['asked_bps']:,.0f} b/s, and the headroom is {plan['headroom']}."
    )
    rows = [(title, *(f"{rate:,.0f} b/s" for rate in pair)) for title, pair in rates.items()]
    table(("Key served", "Before the cut", "After it"), rows)
    gap = max(max(phase) / min(phase) - 1 for phase in zip(*rates.values(), strict=True))
    report.at_most("Widest gap between plan, virtual run and live run", gap, "{:.1%}", 0.15)


def _routing_cases() -> Iterator[tuple[str, Settings, int]]:
    chance, ring = random.Random(1), dict.fromkeys(_RING, 12.0)
    everyone = dict.fromkeys(map("".join, itertools.combinations("abcdef", 2)), 100.0)
    yield "ring of 6, one demand", _network(ring, {"ac": 1000}), 1800
    yield "ring of 6, all pairs", _network(ring, everyone), 1800
    grid = {ends: chance.uniform(9, 15) for ends in _GRID}
    some = {"".join(chance.sample("abcdefghi", 2)): chance.uniform(50, 300) for _ in range(12)}
    yield "grid of 9", _network(grid, some), 1800
    backbone = _backbone(_RATED)
    for demand in backbone["demands"]:
        demand |= {"every_s": None, "bits_per_second": 50, "key_bits": 1024}
    yield "backbone of 12", backbone, 7200  # its rounds take up to three minutes


def _network(
    losses: Mapping[str, float],
    demands: Mapping[str, float],
    device: object = _RATED,
    key_bits: int = 1024,
) -> Settings:
    return {
        "nodes": {name: {"saes": [name]} for name in sorted(set("".join(losses)))},
        "links": [
            {"between": [*ends], "loss_db": db, "device": device} for ends, db in losses.items()
        ],
        "demands": [
            {"master": ends[0], "slave": ends[1], "bits_per_second": rate, "key_bits": key_bits}
            for ends, rate in demands.items()
        ],
    }


def _backbone(device: object) -> Settings:
    with tempfile.TemporaryDirectory() as folder:
        tables = ("--nodes", _EXAMPLE / "sites.csv", "--demands", _EXAMPLE / "demands.csv")
        succeeding(
            "import", _EXAMPLE / "spans.csv", *tables, "--out", file := Path(folder, "n.json")
        )
        network: Settings = json.loads(file.read_text())
    return network | {"links": [link | {"device": device} for link in network["links"]]}


def _grown(network: Settings, factor: float) -> Settings:
    demands = [d | {"bits_per_second": d["bits_per_second"] * factor} for d in network["demands"]]
    return network | {"demands": demands}


def _plan(network: Settings) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "n.json")).write_text(json.dumps(network))
        return json.loads(succeeding("plan", file, "--json").printed)


def _run(network: Settings, scenario: Settings, is_virtual: bool = True) -> tuple[Any, Finished]:
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "n.json"), Path(folder, "s.json")
        for file, content in zip(files, (network, scenario), strict=True):
            file.write_text(json.dumps(content))
        options = ["--network", files[0], "--out", folder, *["--virtual"] * is_virtual]
        done = succeeding("scenario", files[1], *options)
        return json.loads(Path(folder, "results.json").read_text()), done


def _by_interval(results: Any, kind: str) -> list[int]:
    columns = (load[f"{kind}_by_interval"] for load in results["loads"].values())
    return [sum(counts) for counts in zip(*columns, strict=True)]


def _share_served(results: Any, since: float) -> float:
    first = round(since / results["interval_s"])
    served, refused = (sum(_by_interval(results, kind)[first:]) for kind in ("served", "refused"))
    return served / (served + refused)
