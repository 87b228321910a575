"""The manager's Prometheus metrics about the links."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from qkdnet_manager.links import Links
from qkdnet_service.control import LinkState

_FIELDS = (
    (GaugeMetricFamily, "key_rate_bps", "Net secret bits a second."),
    (GaugeMetricFamily, "used_bps", "Bits a second that go to applications and to relay."),
    (GaugeMetricFamily, "qber", "The last completed round's error rate."),
    (GaugeMetricFamily, "qber_limit", "The error rate at which the key's length reaches zero."),
    (GaugeMetricFamily, "real_time_factor", "The share of its pulse rate that it reaches."),
    (GaugeMetricFamily, "rate_depends_on_host", "1 if the key rate is not that of real time."),
    (CounterMetricFamily, "lost_to_host_seconds", "Light that the host was too slow to send."),
    (CounterMetricFamily, "secret_bits", "Secret bits made, before tags use any up."),
    (CounterMetricFamily, "rounds", "Rounds recorded."),
)


def link_metrics(links: Links) -> Iterator[Metric]:
    views = links.views()
    for kind, field, meaning in _FIELDS:
        family = kind(f"qkdnet_link_{field}", meaning, labels=["link"])
        for view in views:
            if view[field] is not None:
                family.add_metric([view["id"]], view[field])
        yield family
    states = GaugeMetricFamily(
        "qkdnet_link_state", "1 for the link's state.", labels=["link", "state"]
    )
    for view in views:
        for state in get_args(LinkState):
            states.add_metric([view["id"], state], view["state"] == state)
    yield states
