"""The master's side: takes a stretch of its stream out of the store, and issues it from memory."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from qkdnet_core.settings.model import PoolLimits
from qkdnet_kms.errors import Backlog, Declined, Shortage, TooLarge
from qkdnet_kms.key_id import ServedKey, key_ids
from qkdnet_kms.ledger import Ledger, Transaction, Work
from qkdnet_kms.masking import masked
from qkdnet_kms.state import Epoch, Lane, Lifetime, Mask
from qkdnet_kms.stream import Span, Stream

T = TypeVar("T")

# A crash wastes what was leased beyond the need, so that is kept to a small part of the stock. It
# grows to the second figure only while leases run out in quick succession.
_SPARE_LEASE_BYTES, _MOST_SPARE_LEASE_BYTES = 32_768, 262_144
_SHORT_LEASE_SECONDS = 0.5
_UNMET_SECONDS = 20.0


@dataclass
class _Lease:
    """Outbound bytes that have left the store and are not yet issued."""

    epoch_id: bytes = b""
    position: int = 0
    data: bytearray = field(default_factory=bytearray, repr=False)

    def adjoins(self, epoch: Epoch) -> bool:
        return (epoch.id, epoch.out_leased) == (self.epoch_id, self.position + len(self.data))


class Hold:
    """Stock that no other request may have, while this one finds the rest of what it needs."""

    def __init__(self, issuer: "Issuer", size: int) -> None:
        self._issuer, self._size = issuer, size
        issuer.held_bytes += size

    def release(self) -> None:
        self._issuer.held_bytes -= self._size
        self._size = 0


class Issuer:
    """All that it holds dies with the process."""

    def __init__(self, ledger: Ledger, lane: str, limits: Callable[[], PoolLimits]) -> None:
        self._ledger, self._lane_name, self._limits = ledger, lane, limits
        self._clock = ledger.runtime.monotonic
        self.title = f"the '{lane}' pool with {ledger.peer}"
        self._masks: dict[bytes, Mask] = {}  # the one in use, and the next
        self._lease = _Lease()
        self._leasing = asyncio.Lock()
        self._spare_bytes, self._leased_at = _SPARE_LEASE_BYTES, -math.inf
        self._unmet_bytes, self._unmet_at = 0, -math.inf
        self.held_bytes = 0

    async def hold(self, needed: int) -> Hold:
        async with self._leasing:
            await self._ledger.load_if_needed()
            self._require_stock(self.lane().epoch, needed)
            return Hold(self, needed)

    async def issue(
        self, master: str, slave: str, count: int, size: int, hold: Hold | None = None
    ) -> list[ServedKey]:
        needed = count * size
        async with self._leasing:
            if hold:
                hold.release()
            if not self._ledger.is_loaded and len(self._lease.data) < needed:
                await self._ledger.load()
            epoch = self._require_stock(self.lane().epoch, needed)
            while not self._lease_serves(epoch, needed):
                leased = await self._ledger.transact(lambda t: self._extend_lease(t, needed))
                self._lease.data += leased
                epoch = self._require_stock(self.lane().epoch, needed)

            lease, mask = self._lease, self._masks[epoch.out_mask]
            ids = key_ids(mask, master, slave).name(lease.position, size, count)
            data = masked(mask.stream_key, lease.position, bytes(lease.data[:needed]))
            del lease.data[:needed]
            lease.position += needed
            self._unmet_bytes = 0
        return list(map(ServedKey, ids, [data[at : at + size] for at in range(0, needed, size)]))

    async def lease_after(self, deposit: Work[T], needed: int) -> T:
        """One commit serves both, so a request that awaits the deposit waits for no second."""

        async def both(transaction: Transaction) -> tuple[T, bytes]:
            outcome, leased = await deposit(transaction), b""
            with contextlib.suppress(Declined):  # the request itself will meet that
                leased = await self._extend_lease(transaction, needed)
            return outcome, leased

        async with self._leasing:
            outcome, leased = await self._ledger.transact(both)
            self._lease.data += leased
        return outcome

    async def return_lease(self) -> None:
        """Before a stop, so that it wastes nothing."""

        async def put_back(transaction: Transaction) -> None:
            epoch = self.lane(transaction).epoch
            if epoch and self.has_mask(epoch) and lease.adjoins(epoch):
                await Stream(transaction, epoch.outbound).refill(lease.position, bytes(lease.data))
                epoch.out_leased = lease.position

        async with self._leasing:
            lease = self._lease
            try:
                if lease.data:
                    await self._ledger.transact(put_back)
            finally:
                self._lease = _Lease()

    async def discard_stock_from_before(self, revocations: int, rewirings: int) -> None:
        """It counts as issued, so the peer's copy expires like a key that nobody fetched."""

        async def discard(transaction: Transaction) -> None:
            lane = self.lane(transaction)
            if epoch := lane.epoch:
                stock = Span(epoch.out_leased, epoch.out_confirmed)
                await Stream(transaction, epoch.outbound).erase([stock])
                epoch.out_leased = stock.end
            lane.revocations, lane.rewirings = max(lane.revocations, revocations), rewirings

        if self.lane().revocations < revocations or self.lane().rewirings != rewirings:
            async with self._leasing:
                self._lease = _Lease()
                await self._ledger.transact(discard)

    def lane(self, transaction: Transaction | None = None) -> Lane:
        """As last committed, or as the transaction has it."""
        return (transaction or self._ledger).state.lane(self._lane_name)

    # Masks

    def has_mask(self, epoch: Epoch) -> bool:
        return epoch.out_mask in self._masks and not epoch.is_over

    @property
    def newest_mask(self) -> bytes | None:
        return next(reversed(self._masks), None)

    def keep_mask(self, new: Mask) -> None:
        in_use = epoch.out_mask if (epoch := self.lane().epoch) else None
        self._masks = {m.id: m for m in self._masks.values() if m.id == in_use} | {new.id: new}

    def take_over(self, epoch: Epoch) -> None:
        """Within a transaction. It gives up another process's mask, which stops that one too."""
        if epoch.out_mask not in self._masks:
            epoch.out_mask, epoch.wants_mask = b"", True
            self._lease = _Lease()  # it may be from another history than the store's

    # Amounts

    @property
    def capacity(self) -> int:
        return self._limits().pool_max_bits // 16

    @property
    def unmet_bytes(self) -> int:
        """Of the last request, if the stock was too small for it and it may soon come again."""
        return self._unmet_bytes if self._clock() < self._unmet_at + _UNMET_SECONDS else 0

    def issued(self, epoch: Epoch) -> int:
        """Nothing below this will be issued again. After a crash it skips the lost lease."""
        return self._lease.position if self._lease.epoch_id == epoch.id else epoch.out_leased

    def issuable(self, epoch: Epoch) -> int:
        return min(self._available(epoch), self._room_for_unclaimed(epoch))

    def _available(self, epoch: Epoch) -> int:
        return max(0, epoch.out_confirmed - self.issued(epoch) - self.held_bytes)

    def _room_for_unclaimed(self, epoch: Epoch) -> int:
        unclaimed = self.issued(epoch) + self.held_bytes - epoch.out_cleared
        return max(0, self._limits().unclaimed_max_bits // 8 - unclaimed)

    def _require_stock(self, epoch: Epoch | None, needed: int) -> Epoch:
        available = self._available(epoch) if epoch else 0
        if needed > max(self.capacity, available) or 8 * needed > self._limits().unclaimed_max_bits:
            raise TooLarge(
                f"{8 * needed} bits are more than this end of the pool can ever issue at once; "
                "ask for fewer, or raise pool_max_bits or unclaimed_max_bits"
            )
        if epoch and needed > self._room_for_unclaimed(epoch):
            raise Backlog("too many issued keys await their slave; they must be fetched or expire")
        if epoch is None or needed > available:
            self._unmet_bytes, self._unmet_at = needed, self._clock()
            raise Shortage(f"not enough key: {8 * needed} bits asked, {8 * available} in the pool")
        if not self.has_mask(epoch):
            raise Shortage(
                "after a start or a restore, a node issues no stored key "
                "until it has talked to the node at the pool's other end"
            )
        return epoch

    # The lease

    def _lease_serves(self, epoch: Epoch, needed: int) -> bool:
        has_bytes = self._lease.epoch_id == epoch.id and len(self._lease.data) >= needed
        return has_bytes and self._knows_lifetime(epoch)

    def _knows_lifetime(self, epoch: Epoch) -> bool:
        return bool(epoch.out_lifetimes) and epoch.out_lifetimes[-1].ttl == self._limits().key_ttl_s

    async def _extend_lease(self, transaction: Transaction, needed: int) -> bytes:
        epoch, lease = self.lane(transaction).epoch, self._lease
        if epoch and not lease.adjoins(epoch):
            self._lease = lease = _Lease(epoch.id, epoch.out_leased)
        epoch = self._require_stock(epoch, needed)
        if not self._knows_lifetime(epoch):
            lifetime = Lifetime(lease.position, self._limits().key_ttl_s)
            epoch.out_lifetimes = [*epoch.out_lifetimes, lifetime]
        if len(lease.data) >= needed:
            return b""
        is_busy = self._clock() - self._leased_at < _SHORT_LEASE_SECONDS
        grown = min(2 * self._spare_bytes, _MOST_SPARE_LEASE_BYTES)
        self._spare_bytes, self._leased_at = grown if is_busy else _SPARE_LEASE_BYTES, self._clock()
        spare = min(self._spare_bytes, (self.issuable(epoch) - needed) // 8)
        span = Span(epoch.out_leased, lease.position + needed + spare)
        stream = Stream(transaction, epoch.outbound)
        if (found := await stream.read([span])) is None:
            logging.warning("%s: key is missing from the store; it starts anew", self.title)
            epoch.is_over = True
            return b""
        await stream.erase([span])
        epoch.out_leased = span.end
        return found[0]
