"""How fast key is made. What is compared takes turns, since a machine's speed drifts."""

import time
from collections import Counter
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from measuring import peers
from measuring.networks import FAST_LINK, Burst, beside_the_release, pairs, running
from measuring.report import Report, table
from qkdnet_core.physics.tuning import tuned_plan
from qkdnet_lab.planning.simulation import simulate

TURNS = 3
BURST_SECONDS = 25


@dataclass
class Work:
    """Rounds in this process."""

    cpu_seconds: float = 0.0
    clicks: int = 0
    sifted_bits: int = 0
    secret_bits: int = 0
    stage_seconds: Counter[str] = field(default_factory=Counter)

    def add(self, seconds: float, **settings: Any) -> "Work":
        (link,) = pairs(**settings).links
        tuned_plan(link)
        started = time.process_time()
        while time.process_time() - started < seconds:
            result = simulate(link, None)
            if not result.keys_match:
                raise SystemExit(f"a round gave no key: {result.record.reason}")
            self.clicks += result.record.detections
            self.sifted_bits += result.record.sifted_bits
            self.secret_bits += result.record.secret_bits
            self.stage_seconds.update(result.record.stage_seconds)
        self.cpu_seconds += time.process_time() - started
        return self

    @property
    def nanoseconds_a_click(self) -> float:
        return 1e9 * self.cpu_seconds / self.clicks


def rate(report: Report) -> None:
    alone, bursts, peer_rates = Work(), [], []
    Work().add(0.01, **FAST_LINK)
    with running(pairs(**FAST_LINK)) as bench:
        bench.burst(2)
        for _ in range(TURNS):
            bursts.append(bench.burst(BURST_SECONDS))
            alone.add(BURST_SECONDS / 4, **FAST_LINK)
            version, peer_rate = peers.sequence()
            peer_rates.append(peer_rate)
    bits, seconds, cpu_seconds = map(sum, zip(*bursts, strict=True))
    networked, in_process = bits / cpu_seconds, alone.secret_bits / alone.cpu_seconds
    peer = sum(peer_rates) / TURNS
    table(
        ("", "Bits per CPU-second"),
        [
            (f"SeQUeNCe {version}: corrected, not amplified", f"{peer:,.0f}"),
            ("qkdnet in one process", f"{in_process:,.0f}"),
            (f"qkdnet networked, in {cpu_seconds / seconds:.2f} cores", f"{networked:,.0f}"),
        ],
    )
    overhead = alone.nanoseconds_a_click * (in_process / networked - 1)
    print(f"\nProcesses, HTTP, TLS and the stores add {overhead:.1f} ns a click.")
    report.at_least(
        "Secret bits per CPU-second, over SeQUeNCe", networked / peer, "{:,.0f}×", 1e3, 3e3
    )
    report.at_least("Networked, over one process", networked / in_process, "{:.0%}", 0.6, 0.85)


def rate_over_the_release(report: Report) -> None:
    bursts: dict[str, list[Burst]] = {}
    with beside_the_release(pairs(**FAST_LINK, pace="manual")) as benches:
        for bench in benches.values():
            bench.burst(2)
        for _ in range(TURNS):
            for name, bench in benches.items():
                bursts.setdefault(name, []).append(bench.burst(BURST_SECONDS))
    totals = {name: Burst(*map(sum, zip(*each, strict=True))) for name, each in bursts.items()}
    table(
        ("", "Mb/s", "Each turn", "Cores", "Bits per CPU-second"),
        (
            (
                name,
                f"{bits / seconds / 1e6:.1f}",
                ", ".join(f"{turn.bits / turn.seconds / 1e6:.1f}" for turn in bursts[name]),
                f"{cpu_seconds / seconds:.2f}",
                f"{bits / cpu_seconds:,.0f}",
            )
            for name, (bits, seconds, cpu_seconds) in totals.items()
        ),
    )
    before, now = (total.bits / total.seconds for total in totals.values())
    report.at_least("Stored secret bits a second", now / before, "{:.2f}×", 1.8, 3)


def scaling(report: Report) -> None:
    cases = [(10, 10**6), (10, 10**7), (10, 10**8), (150, 10**7)]
    works = small, near, large, far = [Work() for _ in cases]
    for _ in range(TURNS):
        for (length_km, block_bits), work in zip(cases, works, strict=True):
            work.add(3, length_km=length_km, block_bits=block_bits)
    stages = ("transmit", "sift", "reconcile", "verify", "amplify", "authenticate")
    table(
        ("Nanoseconds a click", *(f"{km} km, {bits:.0e} bits" for km, bits in cases)),
        [
            *((s, *(f"{1e9 * w.stage_seconds[s] / w.clicks:.1f}" for w in works)) for s in stages),
            ("all", *(f"{work.nanoseconds_a_click:.1f}" for work in works)),
            ("Clicks a secret bit", *(f"{work.clicks / work.secret_bits:.2f}" for work in works)),
        ],
    )
    distance = far.nanoseconds_a_click / near.nanoseconds_a_click
    report.at_most("Cost of a click at 150 km, over 10 km", distance, "{:.2f}×", 2, 1)
    growth = large.cpu_seconds / large.sifted_bits / (small.cpu_seconds / small.sifted_bits)
    report.at_most("Time a sifted bit in blocks of 10⁸, over 10⁶", growth, "{:.2f}×", 3)


def several_links(report: Report) -> None:
    """Under Wegman–Carter a link runs one round at a time, and so leaves a core for another."""
    results = []
    for count in (1, 2):
        with running(pairs(count, **FAST_LINK, auth="wegman-carter")) as bench:
            bench.burst(2)
            bits, seconds, cpu_seconds = bench.burst(BURST_SECONDS)
        results.append((count, bits / seconds / 1e6, cpu_seconds / seconds))
    table(
        ("Links", "Mb/s", "Cores"), [(n, f"{rate:.1f}", f"{used:.2f}") for n, rate, used in results]
    )
    report.at_least("Cores that two links use", results[1][2], "{:.2f}", 1.1)
    report.at_least("Their rate, over one link's", results[1][1] / results[0][1], "{:.2f}×", 1)


def qiskit(report: Report) -> None:
    """Whole rounds, with unbiased bases as in the plain loop, against its sifting alone."""
    rates: dict[int | None, list[float]] = {None: [], 5: [], 1: []}
    settings = {"backend": "qiskit", "key_basis_probability": 0.5}
    Work().add(0.01, **settings, qubits_per_circuit=1)
    for _ in range(TURNS):
        for width, found in rates.items():
            if width is None:
                found.append(peers.aer_loop(2))
                continue
            work = Work().add(2, **settings, qubits_per_circuit=width)
            found.append(work.clicks / 2 / work.cpu_seconds)
    plain, usual, best = map(median, rates.values())
    names = ("The plain Aer loop", "`qubits_per_circuit: 5`", "`qubits_per_circuit: 1`")
    shown = [f"{found:,.0f}" for found in (plain, usual, best)]
    table(("", "Bits with agreeing bases per CPU-second"), zip(names, shown, strict=True))
    report.at_least("Qiskit back end, over the plain Aer loop", best / plain, "{:.1f}×", 2, 10)
