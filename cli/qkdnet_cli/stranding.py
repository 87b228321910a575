"""Stops a start from stranding keys unasked. A key is fetched through the nodes that it lies on."""

import asyncio
import contextlib
import itertools
import os
import sys
from pathlib import Path

import typer

from qkdnet._network.model import Network
from qkdnet._service.config import ManagerConfig, NodeConfig, NodeKeys, ServiceFolder, StateError
from qkdnet_cli.layout import node_folder
from qkdnet_kms.ledger import Ledger
from qkdnet_kms.state import PairState
from qkdnet_kms.stores import Store, StoreUnavailable

CONSENT = "QKDNET_STRAND_KEYS"
_MOST_NAMED = 5


def confirm_moves(network: Network, state: Path, *, can_read_stores: bool) -> None:
    try:
        nodes = [*ManagerConfig.load(ServiceFolder(state / "manager").config).node_urls]
        before = NodeConfig.load(node_folder(state, nodes[0]).config).homes.saes
    except StateError:  # no earlier start, or none that could have served a key
        return
    moves = [
        (sae, before[sae], name)
        for name, node in network.nodes.items()
        for sae in node.saes
        if before.get(sae, name) != name
    ]
    if not moves or os.environ.get(CONSENT) == "1":
        return
    amount = "Any keys"
    if can_read_stores:
        pairs = {frozenset((old, other)) for (_, old, _), other in itertools.product(moves, nodes)}
        with contextlib.suppress(StateError, StoreUnavailable):
            if not (waiting := asyncio.run(_waiting_bytes(state, pairs))):
                return
            amount = f"Up to {8 * waiting:,} bits of key"
    named = [f"SAE '{sae}' moves from node '{old}' to '{new}'" for sae, old, new in moves]
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED:] = [f"{len(named) - _MOST_NAMED} more move"]
    warning = f"{'; '.join(named)}. {amount}, issued and not yet fetched, would be stranded."
    if not (sys.stdin.isatty() and typer.confirm(f"{warning}\nStart anyway?", err=True)):
        raise StateError(
            f"{'Nothing was changed.' if sys.stdin.isatty() else warning} "
            f"Start with the earlier file and fetch them first, or set {CONSENT}=1 to go ahead."
        )


async def _waiting_bytes(state: Path, pairs: set[frozenset[str]]) -> int:
    """An upper bound, since a node stores how much it took to issue, and not how much it issued."""
    total = 0
    for pair in pairs:
        for near, far in {(min(pair), max(pair)), (max(pair), min(pair))}:
            holder, issuer = await _stored(state, near, far), await _stored(state, far, near)
            leased = {e.id: e.out_leased for e in (issuer.link.epoch, issuer.sent.epoch) if e}
            for epoch in (*holder.link.epochs, *holder.received.epochs):
                total += max(0, leased.get(epoch.id, epoch.in_issued) - epoch.in_cleared)
    return total


async def _stored(state: Path, node: str, peer: str) -> PairState:
    from qkdnet_kms.stores.redis import RedisStore  # slow to import, and seldom needed here
    from qkdnet_kms.stores.sqlite import SqliteStore

    folder = node_folder(state, node)
    url, keys = NodeConfig.load(folder.config).redis_url, NodeKeys.load(folder.node_keys)
    store: Store = RedisStore(url) if url else SqliteStore(folder.path / "pools.db")
    try:
        return await Ledger(store, keys.storage_key, peer).peek()
    finally:
        await store.close()
