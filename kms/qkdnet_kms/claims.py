"""The slave's side: finds keys by their IDs, and takes them out of the store."""

import itertools
from collections.abc import Collection, Sequence

from qkdnet_kms.errors import NotYours, UnknownKey
from qkdnet_kms.key_id import ServedKey, key_ids
from qkdnet_kms.ledger import Transaction
from qkdnet_kms.masking import masked
from qkdnet_kms.state import Epoch, Mask, PairState
from qkdnet_kms.stream import Span, Stream

# A key's start and end, and its index in the request.
_Place = tuple[tuple[int, int], int]


async def claim(
    transaction: Transaction,
    master: str,
    slave: str,
    ids: Sequence[str],
    neighbours: Collection[str],
) -> list[ServedKey]:
    values, taken = [b""] * len(ids), []
    for epoch, mask, places in _locate(transaction.state, master, slave, ids, neighbours):
        stream, runs = Stream(transaction, epoch.inbound), _runs(places)
        if mask.end is not None and runs[-1].end > mask.end:
            raise UnknownKey
        if (found := await stream.read(runs)) is None:
            raise UnknownKey
        parts = [masked(mask.stream_key, r.start, d) for r, d in zip(runs, found, strict=True)]
        data, offset = b"".join(parts), 0
        for (start, end), index in places:
            values[index] = data[offset : (offset := offset + end - start)]
        taken.append((epoch, stream, runs))
    for epoch, stream, runs in taken:
        epoch.in_cleared += await stream.erase(runs)
        epoch.in_claimed = max(epoch.in_claimed, runs[-1].end)
    return list(map(ServedKey, ids, values))


def _runs(places: list[_Place]) -> list[Span]:
    """Keys that follow each other make one span, so that a batch costs little more than a key."""
    (run_start, run_end), _ = places[0]
    runs = []
    for (start, end), _ in places[1:]:
        if start < run_end:
            raise UnknownKey
        if start > run_end:
            runs.append(Span(run_start, run_end))
            run_start = start
        run_end = end
    return [*runs, Span(run_start, run_end)]


def _locate(
    state: PairState, master: str, slave: str, ids: Sequence[str], neighbours: Collection[str]
) -> list[tuple[Epoch, Mask, list[_Place]]]:
    """Each mask that has some of the keys, with their places in order."""
    unknown: Sequence[int] = range(len(ids))
    located = []
    for epoch in state.claimable_epochs:
        for mask in epoch.in_masks:
            spans = key_ids(mask, master, slave).locate(ids)
            if places := sorted([(span, index) for index in unknown if (span := spans[index])]):
                located.append((epoch, mask, places))
            if len(places) == len(unknown):
                return located
            unknown = [index for index in unknown if not spans[index]]
    strays = [ids[index] for index in unknown]
    masks = [mask for epoch in state.epochs for mask in epoch.in_masks]
    for mask, other in itertools.product(masks, neighbours):
        # The second case is a master that asks its own node for a key that it has drawn.
        for pair in ((master, other), (other, master)):
            if any(key_ids(mask, *pair).locate(strays)):
                raise NotYours
    raise UnknownKey
