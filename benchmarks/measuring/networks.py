"""Networks to measure, as `qkdnet up` runs them."""

import contextlib
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import psutil

from qkdnet import Network
from qkdnet.testing import RunningNetwork
from qkdnet_deploy.running import started

QKDNET = Path(sys.executable).with_name("qkdnet")
LAST_RELEASE = Path(sys.prefix, "last-release/bin/qkdnet")  # `./run benchmark release` installs it
# About 1 kb/s.
SLOW_LINK: dict[str, Any] = {
    "length_km": 10,
    "block_bits": 200_000,
    "device": {"pulse_rate_hz": 2e5},
}
# The default device, 2 dB away, with a pool that never fills.
FAST_LINK: dict[str, Any] = {
    "length_km": 10,
    "block_bits": 20_000_000,
    "pool_max_bits": 16_000_000_000,
}


class Burst(NamedTuple):
    bits: int
    seconds: float
    cpu_seconds: float


def pairs(count: int = 1, workers: int = 1, **link: Any) -> Network:
    """Links that share no node. The first is between the SAEs a0 and b0."""
    names = [(f"a{number}", f"b{number}") for number in range(count)]
    nodes = {name: {"saes": [name], "workers": workers} for pair in names for name in pair}
    links = [{"between": pair, **link} for pair in names]
    return Network.model_validate({"nodes": nodes, "links": links})


def chain(size: int, relay: dict[str, Any] | None = None, **link: Any) -> Network:
    return _numbered(size, [(n, n + 1) for n in range(size - 1)], link, relay=relay or {})


def ladder(size: int) -> Network:
    """Two rings joined by rungs: three slow links at every node. Each request waits for a relay."""
    half = size // 2
    ends = [(n + ring, (n + 1) % half + ring) for ring in (0, half) for n in range(half)]
    ends += [(n, n + half) for n in range(half)]
    relay = {"stock_seconds": 0, "max_hops": 64}
    return _numbered(size, ends, SLOW_LINK, relay=relay, pre_shared_keys=False)


def _numbered(size: int, ends: list[tuple[int, int]], link: dict[str, Any], **more: Any) -> Network:
    """The node n0 has the SAE app0, and so on."""
    nodes = {f"n{n}": {"saes": [f"app{n}"]} for n in range(size)}
    links = [{"between": [f"n{a}", f"n{b}"], **link} for a, b in ends]
    return Network.model_validate({"nodes": nodes, "links": links, **more})


class Bench:
    def __init__(self, live: RunningNetwork, manager: httpx.Client) -> None:
        self.live, self.manager = live, manager
        (self._supervisor,) = (
            child for child in psutil.Process().children() if str(live.state) in child.cmdline()
        )

    @property
    def processes(self) -> list[psutil.Process]:
        return [self._supervisor, *self._supervisor.children(recursive=True)]

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in self.processes)

    def megabytes(self) -> float:
        return sum(self.megabytes_each().values())

    def megabytes_each(self) -> dict[str, float]:
        """Proportional set sizes, in which a page that processes share counts once."""
        return {_title(each): each.memory_full_info().pss / 1e6 for each in self.processes}

    def links(self) -> list[dict[str, Any]]:
        return list(self.manager.get("/links").raise_for_status().json())

    def fill(self, bits: int) -> None:
        """Until each end of each link has this much, and then it rests."""
        self.set_pace("max")
        while any(
            not pool or pool["available_bits"] < bits
            for link in self.links()
            for pool in link["pools"].values()
        ):
            time.sleep(0.5)
        self.rest()

    def stored_bits(self) -> int:
        """What both ends have stored. A pool's available bits would stop at its limits."""
        ends = (link["pools"].values() for link in self.links())
        return sum(min(pool["deposited_bits"] for pool in pools) for pools in ends)

    def set_pace(self, pace: str, **settings: Any) -> None:
        for link in self.links():
            self.manager.patch(
                f"/links/{link['id']}", json={"pace": pace, **settings}
            ).raise_for_status()

    def rest(self) -> None:
        self.set_pace("manual")
        while any(link["state"] != "idle" for link in self.links()):
            time.sleep(0.2)
        time.sleep(0.7)  # for the manager's next poll

    def restart(self, node: str) -> None:
        """At rest. Only after a restart are its keys masked, which costs a little."""
        self.manager.post(f"/nodes/{node}/outage", json={"seconds": 1}).raise_for_status()
        time.sleep(2)
        while not all(s["up"] for s in self.manager.get("/services").raise_for_status().json()):
            time.sleep(0.2)
        self.rest()

    def burst(self, seconds: float) -> Burst:
        """From rest to rest, so the rounds that are cut short count against it."""
        bits, cpu, started = self.stored_bits(), self.cpu_seconds(), time.monotonic()
        self.set_pace("max")
        time.sleep(seconds)
        elapsed = time.monotonic() - started
        self.rest()
        return Burst(self.stored_bits() - bits, elapsed, self.cpu_seconds() - cpu)


@contextlib.contextmanager
def running(network: Network, program: Path = QKDNET) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="qkdnet-") as folder:
        file, state = Path(folder, "network.json"), Path(folder, "state")
        file.write_text(network.model_dump_json(exclude_unset=True))
        command = [str(program), "up", str(file), "--port", "0", "--state", str(state)]
        with started(command, state) as live, _manager_of(live) as manager:
            yield Bench(live, manager)


@contextlib.contextmanager
def beside_the_release(network: Network) -> Iterator[dict[str, Bench]]:
    with running(network, LAST_RELEASE) as release, running(network) as current:
        yield {"The release": release, "Now": current}


def _title(process: psutil.Process) -> str:
    program = process.name().partition(" ")[0]
    return f"{program} {Path(' '.join(process.cmdline()).strip()).name} ({process.pid})"


def _manager_of(live: RunningNetwork) -> httpx.Client:
    headers = {"Authorization": f"Bearer {live.manager_token}"}
    url = f"{live.manager_url}/api"
    return httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60)
