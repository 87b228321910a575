"""How fast keys are served. Each figure is the median of several turns."""

import contextlib
import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from measuring import load
from measuring.load import Load, request
from measuring.networks import FAST_LINK, Bench, beside_the_release, pairs, running
from measuring.report import Report, table
from qkdnet_deploy.layout import node_folder
from qkdnet_deploy.processes.preflight import reserve_port

TURNS = 5
SINGLES, BATCHES, BATCH_KEYS = 12_000, 96, 1024
USUAL_SAES = "a0", "b0"  # the master and the slave
REPEATABLE = {
    "`dec_keys` with `Idempotency-Key`": (SINGLES, 1),
    "`dec_keys` with `Idempotency-Key`, 1,024 keys": (BATCHES, BATCH_KEYS),
}
BUSY = {
    "`enc_keys` at `pace: max`, blocks of 10⁶": 10**6,
    "`enc_keys` at `pace: max`, blocks of 2·10⁷": FAST_LINK["block_bits"],
}


def serving(report: Report) -> None:
    runs: dict[str, list[Load]] = defaultdict(list)
    link_rates: dict[str, list[float]] = defaultdict(list)
    with running(pairs(**FAST_LINK)) as bench, _bare_route(bench) as bare:
        stock(bench, TURNS * (6 * SINGLES + 2 * BATCHES * BATCH_KEYS))
        bench.restart("a0")
        for _ in range(TURNS):
            bench.rest()
            turn = {"A bare FastAPI route": load.run(bare, [request("/")] * SINGLES)}
            turn["`enc_keys`"], turn["`dec_keys`"] = both_ends(bench, SINGLES)
            turn["`enc_keys`, 1,024 keys"], turn["`dec_keys`, 1,024 keys"] = both_ends(
                bench, BATCHES, BATCH_KEYS
            )
            turn["`enc_keys`, one connection"], turn["`dec_keys`, one connection"] = both_ends(
                bench, SINGLES // 10, connections=1
            )
            for name, amount in REPEATABLE.items():
                turn[name] = fetch(bench, draw(bench, *amount), repeatable=True)
            for name, block_bits in BUSY.items():
                bench.set_pace("max", block_bits=block_bits)
                time.sleep(2)
                made = bench.links()[0]["secret_bits"]
                turn[name] = draw(bench, 2 * SINGLES)
                made = bench.links()[0]["secret_bits"] - made
                link_rates[name].append(made / turn[name].seconds / 1e6)
            for name, result in turn.items():
                result.bodies = [b""] * len(result.bodies)
                runs[name].append(result)
    _show(runs)

    def ratio(name: str, over: str, share: float | None = None) -> float:
        turns = zip(runs[name], runs[over], strict=True)
        if share:
            return median(a.milliseconds(share) / b.milliseconds(share) for a, b in turns)
        return median(a.rate / b.rate for a, b in turns)

    for call, must, aim in (("`enc_keys`", 0.6, 0.85), ("`dec_keys`", 0.35, 0.6)):
        share, gain = ratio(call, "A bare FastAPI route"), ratio(f"{call}, 1,024 keys", call)
        report.at_least(f"{call}, over a bare route", share, "{:.0%}", must, aim)
        report.at_least(
            f"{call} in batches, over single keys", BATCH_KEYS * gain, "{:.0f}×", 30, 100
        )
    rates = " and ".join(f"{median(found):.1f}" for found in link_rates.values())
    print(f"\nUnder that load the link still made {rates} Mb/s.")
    slowdown = max(ratio(name, "`enc_keys`", 0.99) for name in BUSY)
    report.at_most("p99 of `enc_keys` at `pace: max`, over idle", slowdown, "{:.1f}×", 5, 2)


def repeatable_fetches(report: Report) -> None:
    runs: dict[str, list[Load]] = defaultdict(list)
    with (
        beside_the_release(pairs(**FAST_LINK, pace="manual")) as benches,
        _bare_route(current := benches["Now"]) as bare,
    ):
        for bench in benches.values():
            stock(bench, TURNS * SINGLES)
        current.restart("a0")
        for _ in range(TURNS):
            for name, bench in benches.items():
                runs[name].append(fetch(bench, draw(bench, SINGLES), repeatable=True))
            runs["A bare FastAPI route"].append(load.run(bare, [request("/")] * SINGLES))
    _show(runs)
    print("\nThe release ignores the header, and so keeps no receipt.")
    turns = zip(runs["Now"], runs["A bare FastAPI route"], strict=True)
    share = median(a.rate / b.rate for a, b in turns)
    title = "`dec_keys` with `Idempotency-Key`, over a bare FastAPI route"
    report.at_least(title, share, "{:.0%}", 0.65, 0.9)


def workers(report: Report) -> None:
    runs: dict[str, list[Load]] = defaultdict(list)
    cores: dict[int, list[float]] = defaultdict(list)
    with (
        running(pairs(**FAST_LINK, pace="manual")) as one,
        running(pairs(workers=2, **FAST_LINK, pace="manual")) as two,
    ):
        for bench in (one, two):
            stock(bench, TURNS * SINGLES)
        for _ in range(TURNS):
            for count, bench in ((1, one), (2, two)):
                before = bench.cpu_seconds()
                drawn = draw(bench, SINGLES)
                cores[count].append((bench.cpu_seconds() - before) / drawn.seconds)
                runs[f"`enc_keys`, `workers: {count}`"].append(drawn)
                runs[f"`dec_keys`, `workers: {count}`"].append(fetch(bench, drawn))
    _show(runs)
    print(
        f"\nOne worker uses {median(cores[1]):.2f} cores for `enc_keys`. The client has the rest."
    )
    report.at_least("Cores that two workers use", median(cores[2]), "{:.2f}", 1.1)
    turns = zip(runs["`enc_keys`, `workers: 2`"], runs["`enc_keys`, `workers: 1`"], strict=True)
    report.at_least(
        "Their rate, over one worker's", median(a.rate / b.rate for a, b in turns), "{:.2f}×", 1
    )


def _show(runs: dict[str, list[Load]]) -> None:
    rows = (
        (
            name,
            f"{median(turn.rate for turn in turns):,.0f}",
            *(f"{median(t.milliseconds(share) for t in turns):.2f}" for share in (0.5, 0.99)),
        )
        for name, turns in runs.items()
    )
    table(("", "Requests a second", "Median, ms", "p99, ms"), rows)


def stock(bench: Bench, keys: int) -> None:
    bench.fill(round(1.1 * 256 * keys))


def both_ends(
    bench: Bench, requests: int, number: int = 1, connections: int = load.CONNECTIONS
) -> tuple[Load, Load]:
    drawn = draw(bench, requests, number, connections)
    return drawn, fetch(bench, drawn, connections)


def draw(
    bench: Bench,
    requests: int,
    number: int = 1,
    connections: int = load.CONNECTIONS,
    saes: tuple[str, str] = USUAL_SAES,
) -> Load:
    path = f"/api/v1/keys/{saes[1]}/enc_keys"
    text = request(path if number == 1 else f"{path}?number={number}")
    return load.run(bench.live.connection(saes[0]), [text] * requests, connections)


def fetch(
    bench: Bench,
    drawn: Load,
    connections: int = load.CONNECTIONS,
    saes: tuple[str, str] = USUAL_SAES,
    *,
    repeatable: bool = False,
) -> Load:
    path = f"/api/v1/keys/{saes[0]}/dec_keys"

    def asking(body: bytes) -> bytes:
        ids = [key["key_ID"] for key in json.loads(body)["keys"]]
        if len(ids) == 1:
            return request(f"{path}?key_ID={ids[0]}", repeatable=repeatable)
        wanted = json.dumps({"key_IDs": [{"key_ID": i} for i in ids]}).encode()
        return request(path, wanted, repeatable=repeatable)

    fetched = load.run(bench.live.connection(saes[1]), [*map(asking, drawn.bodies)], connections)
    if sorted(fetched.bodies) != sorted(drawn.bodies):
        raise SystemExit("the two ends' keys differ")
    return fetched


@contextlib.contextmanager
def _bare_route(bench: Bench) -> Iterator[dict[str, Any]]:
    port, folder = reserve_port(), node_folder(bench.live.state, "a0").path
    command = [
        sys.executable,
        str(Path(__file__).with_name("bare_route.py")),
        str(folder),
        str(port),
    ]
    with subprocess.Popen(command) as server:
        try:
            yield bench.live.connection("a0") | {"url": f"https://127.0.0.1:{port}"}
        finally:
            server.terminate()
