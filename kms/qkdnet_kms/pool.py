"""One node's end of the key that it shares with a peer. docs/keys.md states its promises."""

import io
import logging
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec

from qkdnet_core.rounds.keys import SecretKey
from qkdnet_core.settings.model import PoolLimits
from qkdnet_core.wire import Malformed, decode
from qkdnet_kms.agreement import Placement, Report, divide, settle
from qkdnet_kms.claims import claim
from qkdnet_kms.errors import OutOfStep
from qkdnet_kms.expiry import Expiry
from qkdnet_kms.issuing import Hold, Issuer
from qkdnet_kms.key_id import ServedKey
from qkdnet_kms.ledger import Ledger, Transaction
from qkdnet_kms.masking import NewMask
from qkdnet_kms.reserve import Reserve
from qkdnet_kms.state import Epoch, Mask
from qkdnet_kms.stores import Damaged
from qkdnet_kms.stream import Span, Stream
from qkdnet_service.control import PoolStatus
from qkdnet_service.runtime import Clock

_MOST_RETIRED_EPOCHS = 8
_SECONDS_TO_FIRST_SYNC = 5.0


class NewEpoch(NamedTuple):
    id: bytes
    id_key: bytes
    reserve: bytes


class Half(NamedTuple):
    """One end's part of a pool, in bytes."""

    stock: int = 0
    issued: int = 0  # in this epoch
    unmet: int = 0  # the size of its last request, if the stock was too small for it


class Pool:
    """`lane` is its name among the ledger's pools, and keys expire by `clock`."""

    def __init__(self, ledger: Ledger, lane: str, limits: PoolLimits, clock: Clock) -> None:
        self.limits, self.runtime = limits, ledger.runtime
        self._ledger, self._clock = ledger, clock
        self.reserve = Reserve(ledger, lane)
        self.issuer = Issuer(ledger, lane, lambda: self.limits)
        self._lane = self.issuer.lane
        self._peers_unmet = self._used_bytes = 0
        self._first_sync_due = self.runtime.monotonic() + _SECONDS_TO_FIRST_SYNC

    # Serving applications

    async def issue(
        self, master: str, slave: str, count: int, size: int, hold: Hold | None = None
    ) -> list[ServedKey]:
        """`count` keys of `size` bytes, or `Shortage` and none."""
        keys = await self.issuer.issue(master, slave, count, size, hold)
        self._used_bytes += count * size
        return keys

    async def hold(self, size: int) -> tuple["Pool", Hold]:
        return self, await self.issuer.hold(size)

    async def claim(
        self, master: str, slave: str, ids: Sequence[str], neighbours: Collection[str]
    ) -> list[ServedKey]:
        """Every key, once, or none, from any of the pair's pools.

        `neighbours` are all the SAEs of this node.
        """
        return await self._ledger.transact(lambda t: claim(t, master, slave, ids, neighbours))

    def available_bytes(self) -> int:
        epoch = self._lane().epoch
        return self.issuer.issuable(epoch) if epoch and self.issuer.has_mask(epoch) else 0

    def status(self) -> PoolStatus:
        lane = self._lane()
        epoch = lane.epoch or Epoch(b"")
        return PoolStatus(
            available_bits=8 * self.available_bytes(),
            capacity_bits=8 * self.issuer.capacity,
            unclaimed_bits=8 * (self.issuer.issued(epoch) - epoch.out_cleared),
            deposited_bits=8 * lane.deposited,
            discarded_bits=8 * lane.discarded,
            expired_bits=8 * lane.expired,
            reserve_bits=min(8 * self.reserve.level, self.limits.auth_reserve_bits),
            issued_bits=8 * self._used_bytes,
        )

    # Being filled

    def stock(self) -> int:
        if not (epoch := self._lane().epoch):
            return 0
        return max(0, epoch.out_stored - self.issuer.issued(epoch) - self.issuer.held_bytes)

    def halves(self) -> tuple[Half, Half]:
        """This end's, and the peer's as of its last report."""
        if not (epoch := self._lane().epoch):
            return Half(), Half()
        return (
            Half(self.stock(), self.issuer.issued(epoch), self.issuer.unmet_bytes),
            Half(epoch.in_stored - epoch.in_issued, epoch.in_issued, self._peers_unmet),
        )

    def place(self, size: int, peer_stock: int, reserve_left: int, *, level: bool) -> bytes:
        """The sender's decision on a block of `size` bytes. The reserve is refilled first."""
        refill = min(size, max(0, self.limits.auth_reserve_bits // 8 - reserve_left))
        own, peers = divide(
            size - refill, (self.stock(), peer_stock), self.issuer.capacity, level=level
        )
        return self.placement(refill, own, peers)

    def placement(self, refill: int, own: int, peers: int) -> bytes:
        """For a block that has so many bytes for the reserve, this end and the other."""
        epoch = self._lane().epoch or Epoch(b"")
        starts = (epoch.reserve_stored, epoch.out_stored, epoch.in_stored)
        spans = (
            Span(at, at + share) for at, share in zip(starts, (refill, own, peers), strict=True)
        )
        return msgspec.msgpack.encode(
            Placement(epoch.id, epoch.block, self.runtime.randomness(8), *spans)
        )

    def place_all_here(self, size: int) -> bytes:
        return self.place(size, peer_stock=self.issuer.capacity, reserve_left=0, level=False)

    async def deposit(
        self,
        key: SecretKey,
        placement: bytes,
        *,
        as_sender: bool,
        is_new: bool = True,
        awaited: int = 0,
    ) -> int:
        """Returns the bytes kept for SAEs. The receiver stores first, so his deposit is pending.

        Key that only moves between the halves is not counted again. The bytes that requests have
        `awaited` are leased in the same commit.
        """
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
            epoch.block_is_new = is_new
            if as_sender:
                epoch.confirmed_block = epoch.block
                epoch.out_confirmed, epoch.in_confirmed = epoch.out_stored, epoch.in_stored
            self._lane(transaction).deposited += kept * is_new
            self._lane(transaction).discarded += surplus
            return kept

        if awaited:
            return await self.issuer.lease_after(store, awaited)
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
            newest = self.issuer.newest_mask
            if newest in peer.open_masks and newest != epoch.out_mask:
                epoch.out_mask, epoch.wants_mask = newest, False
            dropped = await settle(transaction, epoch, peer, self._expiry())
            lane = self._lane(transaction)
            lane.deposited = max(0, lane.deposited - dropped * epoch.block_is_new)
            self._peers_unmet = peer.out_unmet
            return True

        return await self._ledger.transact(apply)

    def _agrees(self, epoch: Epoch, own: Report, peer: Report) -> bool:
        if epoch.is_over:
            return False
        if own.is_behind(peer):
            logging.warning("%s: this node's store was rolled back", self.issuer.title)
            # Otherwise the keys since the copy are under masks that it does not have.
            if peer.out_mask in own.open_masks:
                epoch.disown_later_keys()
            return False
        if peer.is_behind(own) or (block := own.common_block(peer)) is None:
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

        self.issuer.keep_mask(new.outbound)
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

        self.issuer.keep_mask(Mask(new.id, new.id_key))
        await self._ledger.transact(begin)
        self.reserve.stream_key = b""

    async def sweep(self) -> None:
        """Also reports damage that a request has met, in rows that a sweep may never read."""
        await self._ledger.load_if_needed()
        while (expiry := self._expiry()).is_due(self._ledger.state):
            await self._ledger.transact(expiry.sweep)
        if self._ledger.damage:
            raise Damaged(self._ledger.damage)

    @property
    def has_epoch(self) -> bool:
        return self._lane().epoch is not None

    @property
    def epoch_id(self) -> bytes:
        """It changes when the pool starts anew, and is empty while there is none."""
        return epoch.id if (epoch := self._lane().epoch) else b""

    @property
    def live_epoch(self) -> bytes:
        """The epoch's ID while this end can issue from it."""
        epoch = self._lane().epoch
        return epoch.id if epoch and self.issuer.has_mask(epoch) else b""

    @property
    def needs_sync(self) -> bool:
        epoch = self._lane().epoch
        return not epoch or epoch.wants_mask or not self.issuer.has_mask(epoch)

    @property
    def awaits_first_sync(self) -> bool:
        """Just after a start, a request does better to wait than to be refused."""
        epoch = self._lane().epoch
        is_silent = epoch and not epoch.is_over and not self.issuer.has_mask(epoch)
        return bool(is_silent) and self.runtime.monotonic() < self._first_sync_due

    def bits_on_request(self) -> int:
        """With those that a request would wait for the first talk to have."""
        epoch = self._lane().epoch
        if epoch and self.awaits_first_sync:
            return 8 * self.issuer.issuable(epoch)
        return 8 * self.available_bytes()

    def _report(self, epoch: Epoch) -> Report:
        self.issuer.take_over(epoch)
        return Report.of(epoch, self.issuer.issued(epoch), self.issuer.unmet_bytes)

    def _expiry(self) -> Expiry:
        return Expiry(self._clock(), self.limits.key_ttl_s)
