"""Keys through a gateway beside a relay of the same length, and what joining costs plain calls.

Run it with `./run benchmark joining [COMMIT]`. With a commit, it also compares the plain calls with
that commit's, turn by turn. It exits with 1 if a required figure is missed.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

from measuring import load
from measuring.load import request
from measuring.networks import FAST_LINK, Bench, pairs, running
from measuring.report import Report, table
from measuring.serving import BATCH_KEYS, USUAL_SAES, both_ends, draw, fetch, stock
from qkdnet import Network
from qkdnet_deploy.processes.preflight import reserve_port

ROOT = Path(__file__).resolve().parents[1]
TURNS, BATCHES, CONNECTIONS = 5, 32, 4
STARTS, PLAIN_TURNS, PLAIN_CALLS = 4, 40, 500
CALLS, CROWDED = ("`enc_keys`", "`dec_keys`"), "beside 98,000 keys by ID"
LINK: dict[str, Any] = FAST_LINK | {"pace": "manual"}

Turns = dict[str, list[list[float]]]  # by network, each turn's rate of each call


def chain(*names: str, **nodes: dict[str, Any]) -> dict[str, Any]:
    return {
        "nodes": {name: {"saes": [name], **nodes.get(name, {})} for name in names},
        "links": [{"between": names[at : at + 2], **LINK} for at in range(len(names) - 1)],
    }


@contextlib.contextmanager
def joined(folder: Path) -> Iterator[tuple[Bench, Bench]]:
    """Two networks of one link each, from a0 to g0 and from g1 to b0."""
    ports = {"g0": reserve_port(), "g1": reserve_port()}
    settings = {"g0": chain("a0", "g0"), "g1": chain("g1", "b0")}
    with contextlib.ExitStack() as stack:
        benches = {}
        for own, network in settings.items():
            network["nodes"][own]["port"] = ports[own]
            benches[own] = stack.enter_context(running(Network.model_validate(network)))
        for own, other, sae in (("g0", "g1", "b0"), ("g1", "g0", "a0")):
            ca = str(benches[other].live.state / "ca.pem")
            mode = "synchronous" if own == "g0" else "asynchronous"
            way = {"url": f"https://127.0.0.1:{ports[other]}", "ca": ca, "kme_name": other}
            settings[own]["nodes"][own]["gateways"] = {other: way | {"saes": sae, "mode": mode}}
            file = folder / f"{own}.json"
            file.write_text(
                Network.model_validate(settings[own]).model_dump_json(exclude_unset=True)
            )
            apply = [
                "-m",
                "qkdnet_cli",
                "apply",
                str(file),
                "--state",
                str(benches[own].live.state),
            ]
            subprocess.run([sys.executable, *apply], check=True, capture_output=True)
        yield benches["g0"], benches["g1"]


def hand_over(report: Report, folder: Path) -> None:
    rates: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
    with (
        running(Network.model_validate(chain("a0", "m", "b0"))) as relay,
        joined(folder) as (west, east),
    ):
        ways = {
            "A relay": (relay, relay, USUAL_SAES),
            "A gateway, synchronous": (west, east, USUAL_SAES),
            "A gateway, asynchronous": (east, west, USUAL_SAES[::-1]),
        }
        for bench in (relay, west, east):
            stock(bench, (TURNS + 2) * BATCHES * BATCH_KEYS)
        for _ in range(TURNS + 1):
            for name, (near, far, saes) in ways.items():
                drawn = draw(near, BATCHES, BATCH_KEYS, CONNECTIONS, saes)
                seconds = drawn.seconds + fetch(far, drawn, CONNECTIONS, saes).seconds
                fetch(far, singles := draw(near, 50, 1, 1, saes), 1, saes)
                keys = BATCHES * BATCH_KEYS
                rates[name].append(
                    (keys / drawn.seconds, keys / seconds, singles.milliseconds(0.5))
                )

    rates = {name: turns[1:] for name, turns in rates.items()}  # the first makes the sessions
    medians = {name: [*map(median, zip(*turns, strict=True))] for name, turns in rates.items()}
    table(
        ("Over two links", "Keys drawn a second", "Drawn and fetched", "One key, ms"),
        ((name, f"{m[0]:,.0f}", f"{m[1]:,.0f}", f"{m[2]:.1f}") for name, m in medians.items()),
    )
    for name in [*ways][1:]:
        share = median(a[0] / b[0] for a, b in zip(rates[name], rates["A relay"], strict=True))
        report.at_least(f"{name}, over a relay", share, "{:.0%}", 0.2, 0.6)


@contextlib.contextmanager
def at_commit(commit: str, folder: Path) -> Iterator[Bench]:
    """Its Python, on this checkout's compiled parts."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    roots = {path.parent for path in folder.glob("*/qkdnet*")} - {folder / "kernel"}
    with contextlib.ExitStack() as stack:
        with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(map(str, roots))):
            bench = stack.enter_context(running(pairs(**LINK)))
        yield bench


def plain_turns(folder: Path, commit: str | None) -> Turns:
    """On networks that start afresh. The turns are short, since the machine's speed drifts."""
    turns: Turns = defaultdict(list)
    with contextlib.ExitStack() as stack:
        crowded = Network.model_validate(chain("a0", "b0", b0={"saes": ["b0", "b1"]}))
        benches = {
            "alone": stack.enter_context(running(pairs(**LINK))),
            CROWDED: stack.enter_context(running(crowded)),
        }
        if commit:
            benches[f"at {commit}"] = stack.enter_context(at_commit(commit, folder))
        for bench in benches.values():
            stock(bench, PLAIN_TURNS * PLAIN_CALLS + 60 * BATCH_KEYS)
        multicast = b'{"number": %d, "additional_slave_SAE_IDs": ["b1"]}' % BATCH_KEYS
        waiting = [request("/api/v1/keys/b0/enc_keys", multicast)] * 48
        load.run(benches[CROWDED].live.connection("a0"), waiting, 1)
        for _ in range(PLAIN_TURNS):
            for name, bench in benches.items():
                turns[name].append([each.rate for each in both_ends(bench, PLAIN_CALLS)])
    return turns


def plain_calls(report: Report, folder: Path, commit: str | None) -> None:
    starts = [plain_turns(folder, commit) for _ in range(STARTS)]
    runs = {name: [turn for turns in starts for turn in turns[name]] for name in starts[0]}
    table(
        ("Plain calls a second", *CALLS),
        ((name, *(f"{median(r):,.0f}" for r in zip(*runs[name], strict=True))) for name in runs),
    )

    def share(turns: Turns, name: str, over: str, call: int) -> float:
        return median(a[call] / b[call] for a, b in zip(turns[name], turns[over], strict=True))

    alone, beside, *earlier = runs
    spreads = []
    for name, over in ((beside, alone), *((alone, each) for each in earlier)):
        for call, title in enumerate(f"{each} {name}, over {over}" for each in CALLS):
            report.at_least(title, share(runs, name, over, call), "{:.0%}", 0.95)
            spreads.append((title, *(f"{share(s, name, over, call):.0%}" for s in starts)))
    table(("In each start", *map(str, range(1, STARTS + 1))), spreads)


if __name__ == "__main__":
    targets = Report()
    with tempfile.TemporaryDirectory() as scratch:
        hand_over(targets, Path(scratch))
        plain_calls(targets, Path(scratch), sys.argv[1] if sys.argv[1:] else None)
    sys.exit(0 if targets.summarise() else "A required figure was missed.")
