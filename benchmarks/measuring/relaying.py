"""Keys between nodes that share no link. There is no stock, so each request waits for a relay."""

import contextlib
import random
import time
from collections import defaultdict
from statistics import median

from measuring.load import Load
from measuring.networks import Bench, beside_the_release, chain, ladder, running
from measuring.report import Report, table
from measuring.serving import draw, fetch
from qkdnet import KeysUnavailable

TURNS, REQUESTS, BATCH_KEYS = 5, 60, 256
MESH_NODES, MESH_PAIRS, MESH_SECONDS, PATIENCE_SECONDS = 200, 20, 90, 30


def relayed(bench: Bench, hops: int, number: int, requests: int = REQUESTS) -> Load:
    """One request at a time, from the first node. The keys are compared at the far end."""
    saes = "app0", f"app{hops}"
    fetch(bench, drawn := draw(bench, requests, number, 1, saes), 1, saes)
    return drawn


def over_the_release(report: Report) -> None:
    """A chain whose links are stocked, and then make no key."""
    cases = {"One key over 6 hops": (6, 1), "256 keys over 12 hops": (12, BATCH_KEYS)}
    runs: dict[tuple[str, str], list[Load]] = defaultdict(list)
    network = chain(
        13,
        {"stock_seconds": 0},
        length_km=10,
        block_bits=10**7,
        pace="manual",
        pool_max_bits=80_000_000,
    )
    with beside_the_release(network) as benches:
        for bench in benches.values():
            bench.fill(round(1.2 * 256 * BATCH_KEYS * REQUESTS * TURNS))
        time.sleep(3)  # the adverts spread
        for bench in benches.values():
            for hops, _ in cases.values():
                relayed(bench, hops, 1, requests=1)  # makes the session
        for _ in range(TURNS):
            for case, amount in cases.items():
                for name, bench in benches.items():
                    runs[case, name].append(relayed(bench, *amount))
    table(
        ("", "", "Median wait, ms", "Mb/s"),
        (
            (
                case,
                name,
                f"{median(turn.milliseconds(0.5) for turn in turns):.2f}",
                f"{256 * cases[case][1] * median(turn.rate for turn in turns) / 1e6:.2f}",
            )
            for (case, name), turns in runs.items()
        ),
    )
    singles, batches = (zip(*(runs[case, name] for name in benches), strict=True) for case in cases)
    wait = median(now.milliseconds(0.5) / before.milliseconds(0.5) for before, now in singles)
    gain = median(now.rate / before.rate for before, now in batches)
    report.at_most("Median wait for one key over six hops", wait, "{:.2f}×", 0.5, 0.2)
    report.at_least("Relayed bits a second over 12 hops, in batches", gain, "{:.1f}×", 5, 20)


def largest_mesh(report: Report) -> None:
    chance, began = random.Random(1), time.monotonic()
    with running(network := ladder(MESH_NODES)) as bench:
        ready = time.monotonic() - began
        while not all(link["secret_bits"] for link in bench.links()):
            time.sleep(10)
        stocked = time.monotonic() - began
        lost, cpu, since = _light_lost(bench), bench.cpu_seconds(), time.monotonic()
        pairs = [chance.sample(range(MESH_NODES), 2) for _ in range(MESH_PAIRS)]
        waits = [wait for pair in pairs if (wait := _wait_for_key(bench, *pair)) is not None]
        time.sleep(max(0.0, since + MESH_SECONDS - time.monotonic()))
        seconds = time.monotonic() - since
        cores = (bench.cpu_seconds() - cpu) / seconds
        factor = 1 - (_light_lost(bench) - lost) / len(network.links) / seconds
        megabytes = bench.megabytes()
    figures = (
        f"{ready:.0f} s",
        f"{stocked:.0f} s",
        f"{cores:.2f}",
        f"{megabytes:,.0f}",
        f"{median(waits):.2f} s, at most {max(waits):.2f} s" if waits else "none came",
    )
    table(("Ready in", "Key on every link", "Cores", "MB", "A pair's first key"), [figures])
    title = f"A mesh of {MESH_NODES} nodes"
    report.at_least(f"{title}: random pairs that got a key", len(waits), "{:.0f}", MESH_PAIRS)
    report.at_least(f"{title}: real-time factor", factor, "{:.2f}", None, 1)
    report.at_most(f"{title}: ready in", ready, "{:.0f} s", None, 60)


def _light_lost(bench: Bench) -> float:
    """In seconds, summed over the links."""
    while None in (lost := [link["lost_to_host_seconds"] for link in bench.links()]):
        time.sleep(1)  # the manager has missed a node's report
    return float(sum(lost))


def _wait_for_key(bench: Bench, near: int, far: int) -> float | None:
    """It asks again after a refusal, as an application would. None if no key comes."""
    master, slave, began = f"app{near}", f"app{far}", time.monotonic()
    with bench.live.client(master) as drawing, bench.live.client(slave) as fetching:
        while time.monotonic() < began + PATIENCE_SECONDS:
            with contextlib.suppress(KeysUnavailable):
                (key,) = drawing.get_keys(slave)
                waited = time.monotonic() - began
                if fetching.fetch_keys(master, [key.id]) != [key]:
                    raise SystemExit("the two ends' keys differ")
                return waited
            time.sleep(0.5)
    return None
