"""A node's Prometheus metrics about its pools and its applications."""

import functools
from collections.abc import Iterator, Mapping

from prometheus_client import Counter, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from qkdnet_kms.pool import Pool
from qkdnet_service.control import SaeCounts

_KEYS_SERVED = Counter("qkdnet_keys_served", "Keys handed to applications.", ["peer", "call"])
keys_served = functools.cache(_KEYS_SERVED.labels)
FAULTS_INJECTED = Counter(
    "qkdnet_faults_injected", "Calls that met a fault that was ordered.", ["call", "answer"]
)
_REQUEST_SECONDS = Histogram(
    "qkdnet_key_request_seconds",
    "From a key request's arrival to its keys or its refusal.",
    ["call"],
    buckets=(0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10),
)
DRAW_SECONDS, FETCH_SECONDS = map(_REQUEST_SECONDS.labels, ("enc_keys", "dec_keys"))

_GAUGES = {
    "available_bits": "Key that this end can issue now.",
    "capacity_bits": "The most that this end keeps.",
    "unclaimed_bits": "Issued here, and not known to be fetched or expired.",
    "reserve_bits": "Key set aside for Wegman-Carter tags.",
}
_COUNTERS = {
    "deposited_bits": "Key stored for applications, at both ends together.",
    "discarded_bits": "Key thrown away because the pool was full.",
    "expired_bits": "Key that waited here in vain for its slave.",
}


def pool_metrics(pools_by_link: Mapping[str, Pool]) -> Iterator[Metric]:
    statuses = {link_id: pool.status() for link_id, pool in pools_by_link.items()}
    for kind, fields in ((GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS)):
        for field, meaning in fields.items():
            family = kind(f"qkdnet_pool_{field}", meaning, labels=["link"])
            for link_id, status in statuses.items():
                family.add_metric([link_id], getattr(status, field))
            yield family


def sae_metrics(counts_by_sae: Mapping[str, SaeCounts]) -> Iterator[Metric]:
    labels = ["sae", "call"]
    keys = CounterMetricFamily("qkdnet_sae_keys", "Keys handed to this SAE.", labels=labels)
    refusals = CounterMetricFamily("qkdnet_sae_refusals", "Its refused requests.", labels=labels)
    for sae, counts in counts_by_sae.items():
        keys.add_metric([sae, "enc_keys"], counts.keys_issued)
        keys.add_metric([sae, "dec_keys"], counts.keys_fetched)
        refusals.add_metric([sae, "enc_keys"], counts.draws_refused)
        refusals.add_metric([sae, "dec_keys"], counts.fetches_refused)
    yield from (keys, refusals)
