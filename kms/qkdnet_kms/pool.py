"""One node's end of the key that it shares with a peer. docs/keys.md states its promises."""

import asyncio
import io
import logging
import math
import os
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

import msgspec

from qkdnet._protocol.keys import SecretKey
from qkdnet._service.control import PoolStatus
from qkdnet._wire import Malformed, decode
from qkdnet_kms.agreement import Placement, Report, divide, settle
from qkdnet_kms.claims import claim
from qkdnet_kms.expiry import Expiry
from qkdnet_kms.key_id import ServedKey, key_ids
from qkdnet_kms.ledger import Declined, Ledger, Transaction
from qkdnet_kms.masking import NewMask, masked
from qkdnet_kms.reserve import OutOfStep, Reserve
from qkdnet_kms.state import Epoch, Lane, LaneName, Mask
from qkdnet_kms.stores import Damaged
from qkdnet_kms.stream import Span, Stream

# A crash wastes what was leased beyond the need, so that is kept to a small part of the stock. It
# grows to the second figure only while leases run out in quick succession.
_SPARE_LEASE_BYTES, _MOST_SPARE_LEASE_BYTES = 32_768, 262_144
_SHORT_LEASE_SECONDS = 0.5
_MOST_RETIRED_EPOCHS = 8
_SECONDS_TO_FIRST_TALK = 5.0


class Shortage(Declined):
    """The keys cannot be issued now."""


class TooLarge(Shortage):
    """Nor will waiting help."""


class Backlog(Shortage):
    """Nor will more key help."""


@dataclass
class _Lease:
    """Outbound bytes that have left the store and are not yet issued."""

    epoch_id: bytes = b""
    position: int = 0
    data: bytearray = field(default_factory=bytearray, repr=False)


class NewEpoch(NamedTuple):
    id: bytes
    id_key: bytes
    reserve: bytes


class Limits(Protocol):
    """A link's settings, or the relay's."""

    @property
    def id(self) -> str: ...
    @property
    def pool_max_bits(self) -> int: ...
    @property
    def unclaimed_max_bits(self) -> int: ...
    @property
    def auth_reserve_bits(self) -> int: ...
    @property
    def key_ttl_s(self) -> float: ...


L = TypeVar("L", bound=Limits)


class Pool(Generic[L]):
    def __init__(
        self,
        ledger: Ledger,
        link: L,
        clock: Callable[[], float] = time.time,
        lane: LaneName = "link",
    ) -> None:
        self.link, self._lane_name = link, lane
        self._ledger, self._clock = ledger, clock
        self.reserve = Reserve(ledger)
        self._masks: dict[bytes, Mask] = {}  # the one in use, and the next
        self._talk_due = clock() + _SECONDS_TO_FIRST_TALK
        self._lease = _Lease()
        self._leasing = asyncio.Lock()
        self._spare_bytes, self._leased_at = _SPARE_LEASE_BYTES, -math.inf

    # Serving applications

    async def issue(self, master: str, slave: str, count: int, size: int) -> list[ServedKey]:
        """`count` keys of `size` bytes, or `Shortage` and none."""
        needed = count * size
        async with self._leasing:
            if not self._ledger.is_loaded and len(self._lease.data) < needed:
                await self.report()
            epoch = self._require_stock(self._lane().epoch, needed)
            while self._lease.epoch_id != epoch.id or len(self._lease.data) < needed:
                leased = await self._ledger.transact(lambda t: self._extend_lease(t, needed))
                self._lease.data += leased
                epoch = self._require_stock(self._lane().epoch, needed)

            lease, mask = self._lease, self._masks[epoch.out_mask]
            ids = key_ids(mask, master, slave).name(lease.position, size, count)
            data = masked(mask.stream_key, lease.position, bytes(lease.data[:needed]))
            del lease.data[:needed]
            lease.position += needed
        return list(map(ServedKey, ids, [data[at : at + size] for at in range(0, needed, size)]))

    async def claim(
        self, master: str, slave: str, ids: Sequence[str], neighbours: Collection[str]
    ) -> list[ServedKey]:
        """Every key, once, or none, from any of the pair's pools.

        `neighbours` are all the SAEs of this node.
        """
        return await self._ledger.transact(lambda t: claim(t, master, slave, ids, neighbours))

    def status(self) -> PoolStatus:
        lane = self._lane()
        epoch = lane.epoch or Epoch(b"")
        return PoolStatus(
            available_bits=8 * self._issuable(epoch) if self._has_mask(epoch) else 0,
            capacity_bits=8 * self._capacity,
            unclaimed_bits=8 * (self._issued(epoch) - epoch.out_cleared),
            deposited_bits=8 * lane.deposited,
            discarded_bits=8 * lane.discarded,
            expired_bits=8 * lane.expired,
            reserve_bits=min(8 * self.reserve.level, self.link.auth_reserve_bits),
        )

    # Being filled

    def stock(self) -> int:
        epoch = self._lane().epoch
        return epoch.out_stored - self._issued(epoch) if epoch else 0

    def place(self, size: int, peer_stock: int, reserve_left: int, *, level: bool) -> bytes:
        """The sender's decision on a block of `size` bytes. The reserve is refilled first."""
        epoch = self._lane().epoch or Epoch(b"")
        refill = min(size, max(0, self.link.auth_reserve_bits // 8 - reserve_left))
        own, peers = divide(size - refill, (self.stock(), peer_stock), self._capacity, level=level)
        starts = (epoch.reserve_stored, epoch.out_stored, epoch.in_stored)
        spans = (
            Span(at, at + share) for at, share in zip(starts, (refill, own, peers), strict=True)
        )
        return msgspec.msgpack.encode(Placement(epoch.id, epoch.block, os.urandom(8), *spans))

    def place_all_here(self, size: int) -> bytes:
        return self.place(size, peer_stock=self._capacity, reserve_left=0, level=False)

    async def deposit(self, key: SecretKey, placement: bytes, *, as_sender: bool) -> int:
        """Returns the bytes kept for SAEs. The receiver stores first, so his deposit is pending."""
        if not isinstance(key, SecretKey):
            raise TypeError("a pool accepts only an amplified key")
        try:
            plan, block = decode(placement, Placement), io.BytesIO(key.whole_bytes)
        except Malformed:
            raise OutOfStep from None
        reserve, *ends = (
            (s, block.read(s.size)) for s in (plan.reserve, plan.sender, plan.receiver)
        )
        parts = (reserve, *(ends if as_sender else ends[::-1]))
        kept, surplus = plan.sender.size + plan.receiver.size, len(block.read())

        async def store(transaction: Transaction) -> int:
            epoch = self._lane(transaction).epoch
            if not epoch or epoch.is_over or (epoch.id, epoch.block) != (plan.epoch, plan.follows):
                raise OutOfStep
            starts = (epoch.reserve_stored, epoch.out_stored, epoch.in_stored)
            if any(
                span != (at, at + len(data)) for at, (span, data) in zip(starts, parts, strict=True)
            ):
                raise OutOfStep
            for name, (span, data) in zip(
                (epoch.reserve, epoch.outbound, epoch.inbound), parts, strict=True
            ):
                await Stream(transaction, name).write(span.start, data)
            epoch.reserve_stored, epoch.out_stored, epoch.in_stored = (
                span.end for span, _ in parts
            )
            epoch.block, epoch.confirmed_block = plan.block, plan.follows
            if as_sender:
                epoch.confirmed_block = epoch.block
                epoch.out_confirmed, epoch.in_confirmed = epoch.out_stored, epoch.in_stored
            self._lane(transaction).deposited += kept
            self._lane(transaction).discarded += surplus
            return kept

        return await self._ledger.transact(store)

    # Keeping in step with the peer

    async def report(self) -> Report | None:
        async def read(transaction: Transaction) -> Report | None:
            epoch = self._lane(transaction).epoch
            return self._report(epoch) if epoch else None

        return await self._ledger.transact(read)

    async def hear(self, peer: Report | None) -> bool:
        """Applies a report made between rounds. False means that a new epoch is needed."""

        async def apply(transaction: Transaction) -> bool:
            if (epoch := self._lane(transaction).epoch) is None:
                return False
            own = self._report(epoch)
            if peer is None or peer.epoch != epoch.id or not self._agrees(epoch, own, peer):
                epoch.is_over = True
                return False
            # The peer has stored the next mask, so it will honour keys that are issued under it.
            newest = next(reversed(self._masks), None)
            if newest in peer.open_masks and newest != epoch.out_mask:
                epoch.out_mask, epoch.wants_mask = newest, False
            dropped = await settle(transaction, epoch, peer, self._expiry())
            self._lane(transaction).deposited -= dropped
            return True

        return await self._ledger.transact(apply)

    def _agrees(self, epoch: Epoch, own: Report, peer: Report) -> bool:
        if own.is_behind(peer) and not epoch.is_over:
            logging.warning("%s: this node's store was rolled back", self.link.id)
            # Otherwise the keys since the copy are under masks that it does not have.
            if peer.out_mask in own.open_masks:
                epoch.disown_later_keys()
        block = own.common_block(peer)
        if epoch.is_over or block is None or own.is_behind(peer) or peer.is_behind(own):
            return False
        epoch.block = epoch.confirmed_block = block
        return True

    async def renew(self, new: NewMask, *, peer_has_it: bool) -> None:
        """Straight after `hear`. If the peer may lack the mask, a later `hear` puts it to use."""

        async def store(transaction: Transaction) -> None:
            if (epoch := self._lane(transaction).epoch) is None:
                raise OutOfStep
            epoch.in_masks.insert(0, msgspec.structs.replace(new.inbound, start=epoch.in_issued))
            epoch.wants_mask = not peer_has_it
            if peer_has_it:
                epoch.out_mask = new.outbound.id

        self._keep_mask(new.outbound)
        await self._ledger.transact(store)
        self.reserve.stream_key = new.reserve_key

    async def begin_epoch(self, new: NewEpoch) -> None:
        """Its first mask changes no byte, since no copy can hold one of them yet."""

        async def begin(transaction: Transaction) -> None:
            lane = self._lane(transaction)
            if (old := lane.epoch) and old.in_stored > old.in_cleared:
                self._expiry().schedule(old, old.in_stored)
                lane.retired = [old, *lane.retired][:_MOST_RETIRED_EPOCHS]
            lane.epoch = Epoch(
                new.id,
                out_mask=new.id,
                in_masks=[Mask(new.id, new.id_key)],
                reserve_stored=len(new.reserve),
            )
            transaction.state.has_stale_rows = True
            await Stream(transaction, lane.epoch.reserve).write(0, new.reserve)

        self._keep_mask(Mask(new.id, new.id_key))
        await self._ledger.transact(begin)
        self.reserve.stream_key = b""

    async def sweep(self) -> None:
        """Also reports damage that a request has met, in rows that a sweep may never read."""
        if not self._ledger.is_loaded:
            await self.report()
        while (expiry := self._expiry()).is_due(self._ledger.state):
            await self._ledger.transact(expiry.sweep)
        if self._ledger.damage:
            raise Damaged(self._ledger.damage)

    async def discard_stock_from_before(self, revocations: int) -> None:
        """It counts as issued, so the peer's copy expires like a key that nobody fetched."""

        async def discard(transaction: Transaction) -> None:
            lane = self._lane(transaction)
            if epoch := lane.epoch:
                stock = Span(epoch.out_leased, epoch.out_confirmed)
                await Stream(transaction, epoch.outbound).erase([stock])
                epoch.out_leased = stock.end
            lane.revocations = revocations

        if self._lane().revocations < revocations:
            async with self._leasing:
                self._lease = _Lease()
                await self._ledger.transact(discard)

    @property
    def has_epoch(self) -> bool:
        return self._lane().epoch is not None

    @property
    def expects_talk(self) -> bool:
        """Just after a start, a request does better to wait than to be refused."""
        epoch = self._lane().epoch
        return bool(epoch and epoch.out_mask not in self._masks and self._clock() < self._talk_due)

    def _has_mask(self, epoch: Epoch) -> bool:
        return epoch.out_mask in self._masks and not epoch.is_over

    def _report(self, epoch: Epoch) -> Report:
        """Within a transaction. It gives up another process's mask, which stops that one too."""
        if epoch.out_mask not in self._masks:
            epoch.out_mask, epoch.wants_mask = b"", True
            self._lease = _Lease()  # it may be from another history than the store's
        return Report.of(epoch, self._issued(epoch))

    def _keep_mask(self, new: Mask) -> None:
        in_use = epoch.out_mask if (epoch := self._lane().epoch) else None
        self._masks = {m.id: m for m in self._masks.values() if m.id == in_use} | {new.id: new}

    def _lane(self, transaction: Transaction | None = None) -> Lane:
        """As last committed, or as the transaction has it."""
        lane: Lane = getattr((transaction or self._ledger).state, self._lane_name)
        return lane

    @property
    def _capacity(self) -> int:
        return self.link.pool_max_bits // 16

    def _expiry(self) -> Expiry:
        return Expiry(self._clock(), self.link.key_ttl_s)

    def _issued(self, epoch: Epoch) -> int:
        """Nothing below this will be issued again. After a restart it skips the lost lease."""
        return self._lease.position if self._lease.epoch_id == epoch.id else epoch.out_leased

    def _available(self, epoch: Epoch) -> int:
        return epoch.out_confirmed - self._issued(epoch)

    def _room_for_unclaimed(self, epoch: Epoch) -> int:
        return max(0, self.link.unclaimed_max_bits // 8 - self._issued(epoch) + epoch.out_cleared)

    def _issuable(self, epoch: Epoch) -> int:
        return min(self._available(epoch), self._room_for_unclaimed(epoch))

    def _require_stock(self, epoch: Epoch | None, needed: int) -> Epoch:
        available = self._available(epoch) if epoch else 0
        if needed > max(self._capacity, available) or 8 * needed > self.link.unclaimed_max_bits:
            raise TooLarge(
                f"{8 * needed} bits are more than this end of the pool can ever issue at once; "
                "ask for fewer, or raise pool_max_bits or unclaimed_max_bits"
            )
        if epoch and needed > self._room_for_unclaimed(epoch):
            raise Backlog("too many issued keys await their slave; they must be fetched or expire")
        if epoch is None or needed > available:
            raise Shortage(f"not enough key: {8 * needed} bits asked, {8 * available} in the pool")
        if not self._has_mask(epoch):
            raise Shortage(
                "after a start or a restore, a node issues no stored key "
                "until it has talked to the node at the pool's other end"
            )
        return epoch

    async def _extend_lease(self, transaction: Transaction, needed: int) -> bytes:
        epoch, lease = self._lane(transaction).epoch, self._lease
        if epoch and (epoch.id, epoch.out_leased) != (
            lease.epoch_id,
            lease.position + len(lease.data),
        ):
            self._lease = lease = _Lease(epoch.id, epoch.out_leased)
        epoch = self._require_stock(epoch, needed)
        is_busy = self._clock() - self._leased_at < _SHORT_LEASE_SECONDS
        grown = min(2 * self._spare_bytes, _MOST_SPARE_LEASE_BYTES)
        self._spare_bytes, self._leased_at = grown if is_busy else _SPARE_LEASE_BYTES, self._clock()
        spare = min(self._spare_bytes, (self._issuable(epoch) - needed) // 8)
        span = Span(epoch.out_leased, lease.position + needed + spare)
        stream = Stream(transaction, epoch.outbound)
        if (found := await stream.read([span])) is None:
            logging.warning("%s: key is missing from the store; the pool starts anew", self.link.id)
            epoch.is_over = True
            return b""
        await stream.erase([span])
        epoch.out_leased = span.end
        return found[0]
