"""States a network as a flow problem: its limits as rows, and its demands as commodities."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from qkdnet_core.settings.model import Demand, Network
from qkdnet_kms.quota import largest_request_bits
from qkdnet_lab.capacity.flows import Commodity, Flags, Flows
from qkdnet_lab.capacity.paths import Arcs, Floats, Graph
from qkdnet_lab.capacity.supply import Supply
from qkdnet_node.mesh.messages import TAG_KEY_BYTES
from qkdnet_node.mesh.stocking import pad_bits_per_bit

_Kind = tuple[int, int, int | None, str | None]


class Problem:
    """The first rows are the links. Then come directions that a small pool limits, and quotas."""

    def __init__(self, network: Network, supplies: Sequence[Supply]) -> None:
        self.network, self.nodes = network, list(network.nodes)
        self.row_links = list(range(len(supplies)))
        room = [supply.rate_bps for supply in supplies]
        arc_rows = [[link] for link in self.row_links for _ in range(2)]
        for link, supply in enumerate(supplies):
            for arc in (2 * link, 2 * link + 1) if supply.one_way_bps < supply.rate_bps else ():
                arc_rows[arc].append(len(room))
                room.append(supply.one_way_bps)
                self.row_links.append(link)
        stock = [supplies[link].stock_bits for link in self.row_links]

        quotas = {
            sae: bps for node in network.nodes.values() for sae, bps in node.quota_bps.items()
        }
        self.quota_rows = dict(zip(quotas, itertools.count(len(room))))
        self.room: Floats = np.array([*room, *quotas.values()], float)
        self.stock = np.array([*stock, *[0] * len(quotas)], float)

        place = {name: number for number, name in enumerate(self.nodes)}
        ends = [(place[link.sender], place[link.receiver]) for link in network.links]
        self.graph = Graph(len(place), ends, network.relay.max_hops)
        commodities, self.commodity_of = self._commodities(place)
        self.flows = Flows(self.graph, commodities, arc_rows, np.where(self.room, self.room, 1.0))

    def rows_of(self, links: Sequence[int]) -> Flags:
        is_theirs = np.zeros(len(self.room), bool)
        is_theirs[: len(self.row_links)] = np.isin(self.row_links, links)
        return is_theirs

    def arcs_of(self, rows: Flags) -> Flags:
        return np.repeat(rows[: len(self.network.links)], 2)

    def names_along(self, source: int, arcs: Arcs) -> list[str]:
        return [self.nodes[node] for node in (source, *self.graph.heads[list(arcs)])]

    def _commodities(self, place: dict[str, int]) -> tuple[list[Commodity], list[int]]:
        """Demands between the same nodes share a relayed pool, and so its transfers' tags."""
        homes, demands = self.network.homes, self.network.demands

        @functools.cache
        def kind(demand: Demand) -> _Kind:
            near, far = homes[demand.master], homes[demand.slave]
            obstacle = _why_too_large(demand, near, far, self.network)
            return place[near], place[far], self.quota_rows.get(demand.master), obstacle

        rates = defaultdict[_Kind, float](float)
        pair_rates, pair_requests = (defaultdict[tuple[int, int], float](float) for _ in range(2))
        for demand in demands:
            rates[key := kind(demand)] += demand.rate_bps
            pair_rates[key[:2]] += demand.rate_bps
            pair_requests[key[:2]] += demand.rate_bps / demand.key_bits
        commodities = []
        for (near, far, quota_row, obstacle), rate in rates.items():
            total = pair_rates[near, far]
            overhead = pad_bits_per_bit(total, total / pair_requests[near, far], self.network.relay)
            commodities.append(Commodity(near, far, rate, overhead, quota_row, obstacle))
        numbers = dict(zip(rates, itertools.count()))
        return commodities, [numbers[kind(demand)] for demand in demands]


def _why_too_large(demand: Demand, near: str, far: str, network: Network) -> str | None:
    """However low its rate, a key is issued whole."""
    bits, quota = demand.key_bits, network.nodes[near].quota_bps.get(demand.master)
    if quota and bits > largest_request_bits(quota, network.nodes[near].kme.usual_key_size):
        return "its key_bits are more than its master's quota allows at once"
    halves = [(link.between, link.pool_max_bits // 2) for link in network.links]
    if any({*ends} == {near, far} and half >= bits for ends, half in halves):
        return None
    if bits > network.relay.stock_max_bits:
        return "its key_bits are more than relay.stock_max_bits"
    if near == far or min(half for _, half in halves) >= bits + 8 * TAG_KEY_BYTES:
        return None
    import networkx  # slow to import, and pools are seldom so small

    graph: networkx.Graph[str] = networkx.Graph()
    graph.add_nodes_from(network.nodes)
    for ends, half in halves:
        if {*ends} != {near, far}:
            widest = graph.edges.get(ends, {}).get("capacity", 0)
            graph.add_edge(*ends, capacity=max(widest, half - 8 * TAG_KEY_BYTES))
    if networkx.maximum_flow_value(graph, near, far) < bits:
        return "its key_bits are more than the pools on its way hold; raise pool_max_bits"
    return None
