"""A node's Prometheus metrics about relay."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from qkdnet_node.mesh.relays import Relays


def relay_metrics(relays: Relays) -> Iterator[Metric]:
    pads = CounterMetricFamily("qkdnet_relay_pad_bits", "Link key spent on relay.", labels=["link"])
    for neighbour in relays.neighbours.values():
        for link_id, link in neighbour.links.items():
            pads.add_metric([link_id], link.relayed_bits)
    stock = GaugeMetricFamily(
        "qkdnet_route_available_bits", "Relayed key in stock.", labels=["peer"]
    )
    hops = GaugeMetricFamily(
        "qkdnet_route_hops", "Links in the route; 0 for none.", labels=["peer"]
    )
    for node, route in relays.routes().items():
        stock.add_metric([node], route.available_bits)
        hops.add_metric([node], len(route.path[1:]))
    yield from (pads, stock, hops)
