"""50 nodes and 75 links as local processes: start-up, cost at rest, and relay by hop count.

Run it with `./run benchmark relay`. A smaller mesh of the same kind shows how the cost grows.
"""

import time

from measuring.networks import Bench, ladder, running
from measuring.relaying import BATCH_KEYS, relayed
from measuring.report import table

REST_SECONDS = 60  # about one round of every link
REQUESTS = 30


def stock(bench: Bench, hops: int, bits: int) -> None:
    """Unpaced rounds fill the links along one ring first, so that the relay is what is measured."""
    for near in range(hops):
        link, manager = f"links/n{near}-n{near + 1}", bench.manager
        manager.patch(link, json={"pace": "manual"}).raise_for_status()
        while manager.get(link).json()["pools"][f"n{near}"]["available_bits"] < bits:
            manager.post(f"{link}/exchanges", json={"bits": bits}).raise_for_status()


def over(bench: Bench, hops: int) -> tuple[object, ...]:
    stock(bench, hops, round(1.2 * 256 * BATCH_KEYS * REQUESTS))
    time.sleep(5)  # the adverts spread
    first, single = (relayed(bench, hops, 1, count).milliseconds(0.5) for count in (1, 20))
    rate = 256 * BATCH_KEYS * relayed(bench, hops, BATCH_KEYS, REQUESTS).rate
    return hops, f"{first:.0f} ms", f"{single:.1f} ms", f"{rate / 1e6:.1f} Mb/s"


if __name__ == "__main__":
    for nodes in (10, 50):
        mesh, started = ladder(nodes), time.monotonic()
        with running(mesh) as live:
            ready = time.monotonic() - started
            time.sleep(5)
            used = live.cpu_seconds()
            time.sleep(REST_SECONDS)
            cores, links = (live.cpu_seconds() - used) / REST_SECONDS, len(mesh.links)
            costs = f"{ready:.0f} s", f"{live.megabytes():,.0f}", f"{cores:.2f}"
            table(("Nodes", "Links", "Ready in", "MB", "Cores at rest"), [(nodes, links, *costs)])
            if nodes == 50:
                head = "Hops", "First key", "One key", "Batches of 256 keys"
                table(head, (over(live, hops) for hops in (1, 2, 4, 8, 12)))
