"""Frees what nobody will fetch: unclaimed keys past their time, and the rows of ended epochs."""

import math
from dataclasses import dataclass

from qkdnet_kms.ledger import Transaction
from qkdnet_kms.state import Epoch, Lane, PairState
from qkdnet_kms.stream import PAGE_BYTES, Span, Stream

# Deadlines are rounded up to this share of the TTL, which bounds how many are kept.
_GRAIN = 1 / 16
_MOST_BYTES_PER_SWEEP = 1024 * PAGE_BYTES


@dataclass(frozen=True)
class Expiry:
    now: float
    ttl: float

    def schedule(self, epoch: Epoch, position: int) -> None:
        """All below `position` was issued by now."""
        grain = self.ttl * _GRAIN
        deadline = math.ceil((self.now + self.ttl) / grain) * grain
        if epoch.expiries and epoch.expiries[-1][1] >= deadline:
            deadline = epoch.expiries.pop()[1]
        epoch.expiries.append((position, deadline))

    def is_due(self, state: PairState) -> bool:
        epochs = (epoch for lane in state.lanes for epoch in lane.epochs)
        return state.has_stale_rows or any(map(self._has_expired, epochs))

    async def sweep(self, transaction: Transaction) -> None:
        state = transaction.state
        for lane in state.lanes:
            await self._sweep_lane(transaction, lane)
        if state.has_stale_rows:
            live = {epoch.inbound for lane in state.lanes for epoch in lane.epochs}
            for epoch in filter(None, (lane.epoch for lane in state.lanes)):
                live |= {epoch.outbound, epoch.reserve}
            for name in await transaction.names():
                if name.rpartition("/")[0] not in live:
                    transaction.put(name, None)
            state.has_stale_rows = False

    async def _sweep_lane(self, transaction: Transaction, lane: Lane) -> None:
        for epoch in filter(self._has_expired, lane.epochs):
            position = epoch.expiries[0][0]
            span = Span(epoch.in_expired, min(position, epoch.in_expired + _MOST_BYTES_PER_SWEEP))
            erased = await Stream(transaction, epoch.inbound).erase([span])
            epoch.in_expired = span.end
            epoch.in_cleared += erased
            lane.expired += erased
            if span.end == position:
                del epoch.expiries[0]
        lane.retired = [epoch for epoch in lane.retired if epoch.expiries]

    def _has_expired(self, epoch: Epoch) -> bool:
        return bool(epoch.expiries) and epoch.expiries[0][1] <= self.now
