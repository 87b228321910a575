"""How long the pytest fixture takes between two tests, by what the first has left behind."""

import contextlib
import statistics
import time
from collections.abc import Callable

from qkdnet import KeysUnavailable
from qkdnet.testing import RunningNetwork, local_network
from qkdnet_deploy.tidying import Tidier

_TURNS = 20


def nothing(network: RunningNetwork) -> None:
    pass


def faults_and_a_cut(network: RunningNetwork) -> None:
    for node in ("alice", "bob"):
        network.inject(node, "hang")
    network.cut_link()


def a_cut_and_an_empty_pool(network: RunningNetwork) -> None:
    network.cut_link()
    for master, slave in (("alice-app", "bob-app"), ("bob-app", "alice-app")):
        with network.client(master) as client, contextlib.suppress(KeysUnavailable):
            while stock := client.status(slave).stored_key_count:
                client.get_keys(slave, number=min(stock, 1024))


def seconds_between(network: RunningNetwork, test: Callable[[RunningNetwork], None]) -> float:
    found = (tidier := Tidier(network)).prepare()
    test(network)
    ended = time.perf_counter()
    tidier.restore(found)
    tidier.prepare()
    return time.perf_counter() - ended


if __name__ == "__main__":
    with local_network() as running:
        for each in (nothing, faults_and_a_cut, a_cut_and_an_empty_pool):
            seconds = [seconds_between(running, each) for _ in range(_TURNS)]
            median, name = statistics.median(seconds), each.__name__.replace("_", " ")
            print(f"After {name}: median {median:.2f} s, longest {max(seconds):.2f} s")
