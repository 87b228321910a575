"""The network as the nodes' adverts describe it, and the best path across it. No I/O."""

import itertools
from collections.abc import Callable, Collection, Sequence

import rustworkx

from qkdnet_node.mesh.messages import Advert, LinkOffer

Hop = tuple[str, str]

# What a link costs beside the 1 of a healthy one. Any of them is still better than no route.
_SHORT_OF_KEY, _EMPTY, _NOT_PRODUCING = 4.0, 16.0, 256.0
# A price that grows exponentially with a link's backlog spreads traffic about as well as any plan
# can (Garg and Könemann 2007).
_PRICE_STEP = 1.5


def stock_class(stock_bytes: int) -> int:
    return 0 if stock_bytes < 64 else 1 << (stock_bytes.bit_length() - 1) // 2 * 2


class Topology:
    def __init__(self, own_name: str, is_admitted: Callable[[str], bool]) -> None:
        self._own_name, self._is_admitted = own_name, is_admitted
        self.adverts: dict[str, Advert] = {}

    def reach(self, hop: Hop) -> LinkOffer | None:
        """A link counts only if both its ends say so, which disposes of a dead node's advert."""
        near, far = (self.adverts.get(end) for end in hop)
        if not (near and far and hop[1] in near.neighbours and hop[0] in far.neighbours):
            return None
        out, back = near.neighbours[hop[1]], far.neighbours[hop[0]]
        is_producing = out.is_producing and back.is_producing
        pressure = max(out.pressure, back.pressure)
        return LinkOffer(out.stock_bytes, is_producing, out.delay_seconds, pressure)

    def along(self, path: Sequence[str]) -> list[LinkOffer]:
        return [reach for hop in itertools.pairwise(path) if (reach := self.reach(hop))]

    def route(
        self, destination: str, wanted_bytes: int, most_hops: int, avoiding: Collection[Hop] = ()
    ) -> tuple[str, ...] | None:
        """Never the direct link, whose own pool serves its two ends."""
        if destination == self._own_name:
            return (destination,)
        graph: rustworkx.PyDiGraph[str, LinkOffer] = rustworkx.PyDiGraph()
        places = {name: graph.add_node(name) for name in self.adverts if self._is_admitted(name)}
        if not {self._own_name, destination} <= places.keys():
            return None
        for near in places:
            for far in filter(places.__contains__, self.adverts[near].neighbours):
                is_wanted = (near, far) != (self._own_name, destination)
                if is_wanted and (near, far) not in avoiding and (reach := self.reach((near, far))):
                    graph.add_edge(places[near], places[far], reach)

        source, target = places[self._own_name], places[destination]
        # If the cheapest path is too long, the shortest may still do.
        for cost in (lambda reach: _cost(reach, wanted_bytes), lambda _: 1.0):
            paths = rustworkx.digraph_dijkstra_shortest_paths(graph, source, target, cost)
            if target in paths and len(paths[target]) <= most_hops + 1:
                return tuple(graph[place] for place in paths[target])
        return None


def _cost(reach: LinkOffer, wanted_bytes: int) -> float:
    shortage = _SHORT_OF_KEY * max(0.0, 1 - reach.stock_bytes / max(1, wanted_bytes))
    idle = 0.0 if reach.is_producing else _NOT_PRODUCING
    return (
        _PRICE_STEP**reach.pressure
        + (shortage if reach.stock_bytes else _EMPTY)
        + idle
        + reach.delay_seconds
    )
