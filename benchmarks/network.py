"""Measures the default link against a plain Aer loop, and the default network's footprint.

Run it with `./run benchmark network`. It exits with 1 if a target is missed.
"""

import argparse
import contextlib
import json
import platform
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator

from qkdnet._network.model import default_network

QUBITS_PER_CIRCUIT = 5


@dataclass
class RunningNetwork:
    supervisor: psutil.Process
    manager: httpx.Client
    seconds_to_start: float

    @property
    def processes(self) -> list[psutil.Process]:
        return [self.supervisor, *self.supervisor.children(recursive=True)]

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in self.processes)

    def megabytes(self) -> float:
        return sum(process.memory_info().rss for process in self.processes) / 1e6

    def stored_bits(self) -> int:
        """Each end's own half, counted only once it knows that the other end has stored it too."""
        (link,) = self.manager.get("/api/links").raise_for_status().json()
        return sum(pool["available_bits"] for pool in link["pools"].values())


@contextlib.contextmanager
def running(**settings: Any) -> Iterator[RunningNetwork]:
    network = default_network().model_dump(mode="json", exclude_unset=True)
    network["links"][0] |= settings
    with tempfile.TemporaryDirectory() as folder:
        file, endpoints = Path(folder, "network.json"), Path(folder, "endpoints.json")
        file.write_text(json.dumps(network))
        command = [str(Path(sys.executable).with_name("qkdnet")), "up", str(file), "--port", "0"]
        started = time.monotonic()
        with subprocess.Popen([*command, "--state", folder], stdout=subprocess.DEVNULL) as process:
            try:
                while not endpoints.exists():
                    if process.poll() is not None:
                        sys.exit("the network did not start")
                    time.sleep(0.05)
                seconds, manager = (
                    time.monotonic() - started,
                    json.loads(endpoints.read_text())["manager"],
                )
                headers = {"Authorization": f"Bearer {manager['token']}"}
                with httpx.Client(base_url=manager["url"], headers=headers, trust_env=False) as api:
                    yield RunningNetwork(psutil.Process(process.pid), api, seconds)
            finally:
                process.terminate()


def aer_sifted_bits_per_cpu_second(seconds: float) -> float:
    """BB84 as tutorials write it: a circuit per five qubits, one shot, no noise, sifting only."""
    simulator = AerSimulator()

    def sifted_bits() -> int:
        circuit, agreed = QuantumCircuit(QUBITS_PER_CIRCUIT, QUBITS_PER_CIRCUIT), 0
        for wire in range(QUBITS_PER_CIRCUIT):
            bit, sender_basis, receiver_basis = (random.getrandbits(1) for _ in range(3))
            for gate, applies in (
                (circuit.x, bit),
                (circuit.h, sender_basis),
                (circuit.h, receiver_basis),
            ):
                if applies:
                    gate(wire)
            circuit.measure(wire, wire)
            agreed += sender_basis == receiver_basis
        simulator.run(circuit, shots=1).result().get_counts()
        return agreed

    sifted_bits()
    total, started = 0, time.process_time()
    while (spent := time.process_time() - started) < seconds:
        total += sifted_bits()
    return total / spent


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30.0, help="length of each measurement")
    seconds = parser.parse_args().seconds
    print(f"{psutil.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")

    def measure(network: RunningNetwork) -> tuple[int, float]:
        bits, cpu = network.stored_bits(), network.cpu_seconds()
        time.sleep(seconds)
        return network.stored_bits() - bits, network.cpu_seconds() - cpu

    baseline = aer_sifted_bits_per_cpu_second(seconds / 3)
    print(f"Plain Aer loop: {baseline:,.0f} sifted bits per CPU-second")
    with running(pace="max", pool_max_bits=16_000_000_000) as network:
        bits, cpu = measure(network)
    ratio = bits / cpu / baseline
    print(f"Default link at pace max: {bits / seconds:,.0f} secret bits/s stored at both ends")
    print(f"  {bits / cpu:,.0f} per CPU-second: {ratio:.0f} times the Aer loop (target: 100)")

    with running(pool_max_bits=16_000_000_000 if seconds > 100 else None) as network:
        bits, cpu = measure(network)
        cores, megabytes = cpu / seconds, network.megabytes()
    print(f"Default network: {bits / seconds:,.0f} secret bits/s")
    print(f"  first key after {network.seconds_to_start:.1f} s (target: under 10)")
    print(f"  {cores:.2f} of a core (target: under 0.6), {megabytes:.0f} MB (target: under 600)")
    return ratio >= 100 and network.seconds_to_start < 10 and cores < 0.6 and megabytes < 600


if __name__ == "__main__":
    sys.exit(0 if main() else "A target was missed.")
