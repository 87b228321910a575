"""Networks of slow links, whose nodes are named by single letters."""

from qkdnet import Network

RATE = 2000
SPAN = {"loss_db": 10, "device": {"rated": {"key_rate_bps": RATE, "loss_db": 10}}}


def network_of(links, demands=(), key_bits=256, nodes=None, relay=None, **span):
    """`links` is as in "ab bc", or maps those to settings. `demands` is as in {"ac": 500}."""
    links = {ends: {} for ends in links.split()} if isinstance(links, str) else links
    names = sorted({end for ends in links for end in ends[:2]} | {*(nodes or ())})
    return Network(
        nodes={n: {"saes": [f"{n}-app", f"{n}-2"], **(nodes or {}).get(n, {})} for n in names},
        links=[
            {"between": [*ends[:2]], "name": ends if ends[2:] else None, **SPAN, **span, **own}
            for ends, own in links.items()
        ],
        demands=[
            {
                "master": f"{near}-app",
                "slave": f"{far}-2",
                "bits_per_second": rate,
                "key_bits": key_bits,
            }
            for (near, far), rate in dict(demands).items()
        ],
        relay=relay,
    )
