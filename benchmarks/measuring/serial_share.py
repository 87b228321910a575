"""What further cores could not speed up in one link, and so the most that the link could make."""

import os
from statistics import median

import psutil

from measuring.networks import FAST_LINK, Bench, pairs, running
from measuring.report import Report, table
from qkdnet_core.rounds.record import STAGES
from qkdnet_core.rounds.timing import MOST_ROUNDS_AT_ONCE

RECORD_BPS = 115.8e6  # Li et al., Nature Photonics 17, 416 (2023)
ORDERED_BITS = 6_800_000  # takes a block of about 2·10⁷
TURNS, ROUNDS_A_TURN, BURST_SECONDS = 4, 12, 15
# The stages in each part of a round, and how many rounds can be in that part at once.
PARTS = {
    "Light": (("transmit",), 1),
    "From verifying to storing": (("verify", "amplify", "deposit"), 1),
    "The whole round": (STAGES, MOST_ROUNDS_AT_ONCE),
}


def serial_share(_: Report) -> None:
    """By Amdahl's law, from single rounds on one core and on two."""
    network, cores = pairs(**FAST_LINK, pace="manual"), sorted(os.sched_getaffinity(0))
    seconds: list[dict[str, list[float]]] = [{part: [] for part in PARTS} for _ in range(2)]
    try:
        os.sched_setaffinity(0, cores[:1])  # a network inherits it
        with running(network) as on_one:
            os.sched_setaffinity(0, cores[:2])
            with running(network) as on_two:
                for _turn in range(TURNS):
                    for bench, found in zip((on_one, on_two), seconds, strict=True):
                        _time_rounds(bench, found)
                bits_a_cpu_second, bits_a_loop_second = _at_full_pace(on_two)
    finally:
        os.sched_setaffinity(0, cores)

    rows = []
    for part, (_stages, at_once) in PARTS.items():
        one, two = (median(found[part]) for found in seconds)
        serial = min(one, 2 * two - one)
        times = (f"{1e9 * time:.1f}" for time in (one, two))
        rows.append((part, *times, f"{serial / one:.0%}", at_once, f"{at_once / serial / 1e6:.0f}"))
    table(("ns a secret bit", "One core", "Two", "Serial", "At once", "Limit, Mb/s"), rows)
    print(f"\nThe busiest event loop would be full at {bits_a_loop_second / 1e6:.0f} Mb/s.")
    print(
        f"{RECORD_BPS / 1e6} Mb/s takes the CPU time of {RECORD_BPS / bits_a_cpu_second:.1f} cores."
    )


def _time_rounds(bench: Bench, seconds_a_bit: dict[str, list[float]]) -> None:
    (link,) = bench.links()
    for _ in range(ROUNDS_A_TURN):
        answer = bench.manager.post(f"/links/{link['id']}/exchanges", json={"bits": ORDERED_BITS})
        record = answer.raise_for_status().json()
        for part, (stages, _at_once) in PARTS.items():
            seconds = sum(record["stage_seconds"][stage] for stage in stages)
            seconds_a_bit[part].append(seconds / record["secret_bits"])


def _at_full_pace(bench: Bench) -> tuple[float, float]:
    """Bits for each CPU-second of all processes, and for each of the busiest main thread."""
    processes = bench.processes
    before = list(map(_main_thread_seconds, processes))
    bits, _, cpu_seconds = bench.burst(BURST_SECONDS)
    used = (_main_thread_seconds(p) - was for p, was in zip(processes, before, strict=True))
    return bits / cpu_seconds, bits / max(used)


def _main_thread_seconds(process: psutil.Process) -> float:
    (main,) = (thread for thread in process.threads() if thread.id == process.pid)
    return float(main.user_time + main.system_time)
