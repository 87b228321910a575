"""States a network as a flow problem: its limits as rows, and its demands as commodities."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from qkdnet_core.settings.model import Demand, Network
from qkdnet_lab.capacity.flows import Commodity, Flags, Flows
from qkdnet_lab.capacity.paths import Arcs, Floats, Graph
from qkdnet_lab.capacity.supply import Supply
from qkdnet_node.mesh.stocking import pad_bits_per_bit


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

        def kind(demand: Demand) -> tuple[int, int, int | None]:
            near, far = place[homes[demand.master]], place[homes[demand.slave]]
            return near, far, self.quota_rows.get(demand.master)

        rates = defaultdict[tuple[int, int, int | None], float](float)
        pair_rates, pair_requests = (defaultdict[tuple[int, int], float](float) for _ in range(2))
        for demand in demands:
            rates[key := kind(demand)] += demand.rate_bps
            pair_rates[key[:2]] += demand.rate_bps
            pair_requests[key[:2]] += demand.rate_bps / demand.key_bits
        commodities = []
        for (near, far, quota_row), rate in rates.items():
            total = pair_rates[near, far]
            overhead = pad_bits_per_bit(total, total / pair_requests[near, far], self.network.relay)
            commodities.append(Commodity(near, far, rate, overhead, quota_row))
        numbers = dict(zip(rates, itertools.count()))
        return commodities, [numbers[kind(demand)] for demand in demands]
