"""What a network costs to start and to keep running."""

import contextlib
import re
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import mean, median

from measuring.networks import FAST_LINK, LAST_RELEASE, QKDNET, Bench, chain, pairs, running
from measuring.report import Report, table
from qkdnet import KeysUnavailable
from qkdnet.testing import RunningNetwork
from qkdnet_deploy.endpoints import ENDPOINTS_FILE

REST_SECONDS = 30
WARMING_MINUTES, SOAK_MINUTES, MINUTES_COMPARED = 3, 60, 5


def default_network(report: Report) -> None:
    with running(pairs()) as bench:
        time.sleep(3)
        bits, cpu = bench.stored_bits(), bench.cpu_seconds()
        time.sleep(REST_SECONDS)
        cores = (bench.cpu_seconds() - cpu) / REST_SECONDS
        rate, megabytes = (bench.stored_bits() - bits) / REST_SECONDS, bench.megabytes()
        factor = bench.links()[0]["real_time_factor"]
    with tempfile.TemporaryDirectory() as state:
        first, *later = (_seconds_to_first_key(Path(state)) for _ in range(4))
    print(f"\n{rate / 1000:.0f} kb/s at a real-time factor of {factor:.2f}, in {megabytes:.0f} MB.")
    print(f"A first start, with provisioning, serves a key after {first:.1f} s.")
    report.at_most("The default network's share of a core", cores, "{:.1%}", 0.15)
    report.at_most("First key of a second `qkdnet up`", median(later), "{:.1f} s", 5)
    report.at_most("`qkdnet --help`", median(_help_seconds() for _ in range(11)), "{:.2f} s", 0.3)


def largest_blocks(report: Report) -> None:
    peaks = {}
    for setting in ("fast", "efficient"):
        link = {**FAST_LINK, "block_bits": 10**8}
        with running(pairs(**link, reconciliation=setting, pace="max")) as bench:
            while bench.links()[0]["secret_bits"] < 100_000_000:
                time.sleep(1)
            peaks[setting] = max(map(_peak_megabytes, (p.pid for p in bench.processes)))
            rate = bench.links()[0]["key_rate_bps"] / 1e6
        print(f"\n`{setting}`: {rate:.1f} Mb/s, and at most {peaks[setting]:.0f} MB in a process.")
    report.at_most("A process's peak memory at 10⁸ bits", max(peaks.values()), "{:.0f} MB", 1000)


def chain_over_the_release(report: Report) -> None:
    """Default links in real time, while the two ends use a relayed key five times a second."""
    sizes: dict[str, list[float]] = {"The release": [], "Now": []}
    for _ in range(2):
        for found, program in zip(sizes.values(), (LAST_RELEASE, QKDNET), strict=True):
            with running(chain(7), program) as bench:
                _use(bench, ("app0", "app6"), 1, seconds=15)
                found.append(sum(_use(bench, ("app0", "app6"), 1, seconds=10).values()))
    table(("", "MB"), ((name, round(mean(found))) for name, found in sizes.items()))
    before, now = map(mean, sizes.values())
    report.at_most("Proportional set size of a seven-node chain", now / before, "{:.0%}", 0.6, 0.4)


def soak(report: Report) -> None:
    """At `pace: max`, while an application draws and fetches."""
    with running(pairs(length_km=10, block_bits=10**7, pace="max")) as bench:
        _use(bench, ("a0", "b0"), 1000, 60 * WARMING_MINUTES)
        spans = range(MINUTES_COMPARED, SOAK_MINUTES + 1, MINUTES_COMPARED)
        sizes = [_use(bench, ("a0", "b0"), 1000, 60 * MINUTES_COMPARED) for _ in spans]
    rows = [(name, [each[name] for each in sizes]) for name in sizes[0]]
    rows.append(("All", totals := [sum(each.values()) for each in sizes]))
    table(
        ("MB up to minute", *map(str, spans)),
        ((name, *(f"{size:.1f}" for size in row)) for name, row in rows),
    )
    growth = totals[-1] / totals[0] - 1
    report.at_most("Growth of memory in an hour at `pace: max`", growth, "{:+.1%}", 0.02, 0)


def _use(bench: Bench, saes: tuple[str, str], number: int, seconds: float) -> dict[str, float]:
    """Returns the mean memory of each process."""
    samples, deadline = [], time.monotonic() + seconds
    with bench.live.client(saes[0]) as master, bench.live.client(saes[1]) as slave:
        while time.monotonic() < deadline:
            with contextlib.suppress(KeysUnavailable):
                keys = master.get_keys(saes[1], number=number)
                if slave.fetch_keys(saes[0], [key.id for key in keys]) != keys:
                    raise SystemExit("the two ends' keys differ")
            samples.append(bench.megabytes_each())
            time.sleep(0.2)
    return {name: mean(sample[name] for sample in samples) for name in samples[0]}


def _peak_megabytes(pid: int) -> float:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def _help_seconds() -> float:
    started = time.monotonic()
    subprocess.run([QKDNET, "--help"], stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - started


def _seconds_to_first_key(state: Path) -> float:
    started, command = time.monotonic(), [str(QKDNET), "up", "--port", "0", "--state", str(state)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while not (state / ENDPOINTS_FILE).exists():
                if process.poll() is not None:
                    raise SystemExit("the network did not start")
                time.sleep(0.02)
            with RunningNetwork(state).client("alice-app") as client:
                client.get_keys("bob-app")
            return time.monotonic() - started
        finally:
            process.terminate()
