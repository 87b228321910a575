"""The network as the nodes' adverts describe it, and the best paths across it. No I/O."""

import itertools
from collections.abc import Callable, Collection, Sequence

import rustworkx

from qkdnet_node.mesh.messages import Advert, LinkOffer

Hop = tuple[str, str]
Path = tuple[str, ...]

# What a link costs beside the 1 of a healthy one. Any of them is still better than no route.
_SHORT_OF_KEY, _EMPTY, _NOT_PRODUCING = 4.0, 16.0, 256.0
# A price that grows exponentially with a link's backlog spreads traffic about as well as any plan
# can (Garg and Könemann 2007).
_PRICE_STEP = 1.5


def stock_class(stock_bytes: int) -> int:
    return 0 if stock_bytes < 64 else 1 << (stock_bytes.bit_length() - 1) // 2 * 2


def most_stock_in_class(stock_bytes: int) -> int:
    return max(64, 4 * stock_bytes)


class Topology:
    def __init__(self, own_name: str, is_admitted: Callable[[str], bool]) -> None:
        self._own_name, self._is_admitted = own_name, is_admitted
        self.adverts: dict[str, Advert] = {}
        # Adverts come far more often than nodes do, so only their edges are made again.
        self._graph: rustworkx.PyDiGraph[str, LinkOffer] = rustworkx.PyDiGraph(multigraph=False)
        self._places: dict[str, int] = {}
        self._changed: dict[str, None] = {}
        self._last_route: tuple[object, Path | None] = None, None  # what was asked, and found

    def enter(self, advert: Advert) -> None:
        self.adverts[advert.origin], self._changed[advert.origin] = advert, None
        self._last_route = None, None

    def reach(self, hop: Hop) -> LinkOffer | None:
        """A link counts only if both its ends say so, which disposes of a dead node's advert."""
        near, far = self.adverts.get(hop[0]), self.adverts.get(hop[1])
        if not (near and far and hop[1] in near.neighbours and hop[0] in far.neighbours):
            return None
        out, back = near.neighbours[hop[1]], far.neighbours[hop[0]]
        is_producing = out.is_producing and back.is_producing
        congestion = max(out.congestion, back.congestion)
        return LinkOffer(out.stock_bytes, is_producing, out.delay_seconds, congestion)

    def along(self, path: Sequence[str]) -> list[LinkOffer]:
        return [reach for hop in itertools.pairwise(path) if (reach := self.reach(hop))]

    def route(
        self, destination: str, wanted_bytes: int, most_hops: int, avoiding: Collection[Hop] = ()
    ) -> Path | None:
        """Never the direct link, whose own pool serves its two ends."""
        avoiding = [*avoiding, (self._own_name, destination)]
        asked, (last_asked, path) = (wanted_bytes, most_hops, avoiding), self._last_route
        if asked != last_asked or not path or not all(map(self._is_admitted, path)):
            path = self._cheapest(
                destination, lambda r: _cost(r, wanted_bytes), most_hops, avoiding
            )
            self._last_route = asked, path
        return path

    def way_for_messages(
        self, destination: str, most_hops: int, avoiding: Collection[Hop] = ()
    ) -> Path | None:
        """They need no key, so any link that answers will do."""
        return self._cheapest(destination, lambda r: 1 + r.delay_seconds, most_hops, avoiding)

    def kept_from(self, path: Path, most_hops: int, failed: Collection[Hop]) -> list[int]:
        """The stock that each link keeps for other traffic, if this path is a detour.

        Otherwise detours round empty links would empty more links, until the network carried far
        less than it can. Telephone networks have the same rule (Kelly 1991, trunk reservation).
        """
        reaches = self.along(path)
        kept = [reach.congestion.kept_bytes for reach in reaches]
        usual = self._cheapest(path[-1], _price, most_hops, failed) if any(kept) else None
        is_detour = usual and sum(map(_price, reaches)) > sum(map(_price, self.along(usual)))
        return kept if is_detour and len(kept) == len(path) - 1 else [0] * (len(path) - 1)

    def _cheapest(
        self,
        destination: str,
        cost: Callable[[LinkOffer], float],
        most_hops: int,
        avoiding: Collection[Hop],
    ) -> Path | None:
        if destination == self._own_name:
            return (destination,)
        graph, places = self._current_graph().copy(), self._places
        barred = [name for name in places if not self._is_admitted(name)]
        if not {self._own_name, destination} <= places.keys() - barred:
            return None
        for near, far in avoiding:
            if near in places and far in places and graph.has_edge(places[near], places[far]):
                graph.remove_edge(places[near], places[far])
        graph.remove_nodes_from([places[name] for name in barred])

        source, target = places[self._own_name], places[destination]
        # If the cheapest path is too long, the shortest may still do.
        for weight in (cost, lambda _: 1.0):
            paths = rustworkx.digraph_dijkstra_shortest_paths(graph, source, target, weight)
            if target not in paths:
                return None
            if len(paths[target]) <= most_hops + 1:
                return tuple(graph[place] for place in paths[target])
        return None

    def _current_graph(self) -> "rustworkx.PyDiGraph[str, LinkOffer]":
        graph, places = self._graph, self._places
        places |= {name: graph.add_node(name) for name in self._changed if name not in places}
        for name in self._changed:
            for edge in graph.incident_edges(places[name], all_edges=True):
                graph.remove_edge_from_index(edge)
            for other in self.adverts[name].neighbours:
                for hop in ((name, other), (other, name)):
                    if reach := self.reach(hop):
                        graph.add_edge(places[hop[0]], places[hop[1]], reach)
        self._changed = {}
        return graph


def _price(reach: LinkOffer) -> float:
    """In the long run, whatever its stock is now."""
    idle = 0.0 if reach.is_producing else _NOT_PRODUCING
    return float(_PRICE_STEP**reach.congestion.pressure + idle + reach.delay_seconds)


def _cost(reach: LinkOffer, wanted_bytes: int) -> float:
    shortage = _SHORT_OF_KEY * max(0.0, 1 - reach.stock_bytes / max(1, wanted_bytes))
    return _price(reach) + (shortage if reach.stock_bytes else _EMPTY)
