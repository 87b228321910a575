"""Shares a network's links among its channel services."""

from collections import Counter, defaultdict

from qkdnet_core.settings.model import Link, Network
from qkdnet_service.config import ManagerConfig

Pair = frozenset[str]


def share_links(network: Network, earlier: ManagerConfig | None) -> dict[Pair, str]:
    """The channel of each pair of nodes that has a link. A new pair gets the least busy one.

    A pair keeps its channel while their number stays, so that a change disturbs no other link.
    """
    by_pair: defaultdict[Pair, list[Link]] = defaultdict(list)
    for link in network.links:
        by_pair[frozenset(link.between)].append(link)
    names, shares, load = network.channel_names, dict[Pair, str](), Counter[str]()
    kept = earlier.link_channels if earlier and [*earlier.channel_urls] == names else {}

    def earlier_channel(pair: Pair) -> str | None:
        return next((kept[link.id] for link in by_pair[pair] if link.id in kept), None)

    for pair in sorted(by_pair, key=lambda pair: not earlier_channel(pair)):
        shares[pair] = earlier_channel(pair) or min(names, key=load.__getitem__)
        load[shares[pair]] += sum(not link.outside for link in by_pair[pair])
    return shares
