"""The slave's side: finds keys by their IDs, and takes them out of the store."""

import itertools
from collections.abc import Collection, Sequence

from qkdnet import Key
from qkdnet_kms.key_id import KeyIds
from qkdnet_kms.ledger import Declined, Transaction
from qkdnet_kms.state import Epoch, PairState
from qkdnet_kms.stream import Span, Stream


class NotFound(Declined):
    """A key is unknown, already fetched or expired."""


class NotYours(Declined):
    """A key was issued for another slave."""


async def claim(
    transaction: Transaction,
    master: str,
    slave: str,
    key_ids: Sequence[str],
    neighbours: Collection[str],
) -> list[Key]:
    wanted = _locate(transaction.state, master, slave, key_ids, neighbours)
    values: dict[int, bytes] = {}
    for epoch, spans in wanted:
        found = await Stream(transaction, epoch.inbound).read(list(spans.values()))
        ordered = itertools.pairwise(sorted(spans.values()))
        if found is None or any(left.end > right.start for left, right in ordered):
            raise NotFound
        values.update(zip(spans, found, strict=True))
    for epoch, spans in wanted:
        stream = Stream(transaction, epoch.inbound)
        epoch.in_cleared += await stream.erase(list(spans.values()))
    return [Key(key_id, values[index]) for index, key_id in enumerate(key_ids)]


def _locate(
    state: PairState,
    master: str,
    slave: str,
    key_ids: Sequence[str],
    neighbours: Collection[str],
) -> list[tuple[Epoch, dict[int, Span]]]:
    """For each epoch that has some of the keys: their spans, by their index in `key_ids`."""
    unknown, located = dict(enumerate(key_ids)), []
    for epoch in (*state.link.epochs, *state.received.epochs):
        ids = KeyIds(epoch, master, slave)
        if spans := {i: span for i, key_id in unknown.items() if (span := ids.locate(key_id))}:
            located.append((epoch, spans))
            unknown = {i: key_id for i, key_id in unknown.items() if i not in spans}
    if not unknown:
        return located
    epochs = [epoch for lane in state.lanes for epoch in lane.epochs]
    for epoch, other in itertools.product(epochs, neighbours):
        # The second case is a master that asks its own node for a key that it has drawn.
        for ids in (KeyIds(epoch, master, other), KeyIds(epoch, other, master)):
            if any(map(ids.locate, unknown.values())):
                raise NotYours
    raise NotFound
