"""How the two ends of a pool stay in step: where a block goes, and what each reports."""

import msgspec

from qkdnet_core.wire import Count
from qkdnet_kms.expiry import Expiry
from qkdnet_kms.ledger import Transaction
from qkdnet_kms.masking import close_masks, forget_spent_masks
from qkdnet_kms.reserve import spend_up_to
from qkdnet_kms.state import Epoch, Lifetime
from qkdnet_kms.stream import Span, Stream


class Placement(msgspec.Struct, frozen=True, array_like=True):
    """The stretches of the streams that a block fills, in this order. The rest is discarded."""

    epoch: bytes
    follows: bytes
    block: bytes
    reserve: Span
    sender: Span
    receiver: Span


class Report(msgspec.Struct, frozen=True):
    """One end's figures, and those that it last had from the other."""

    epoch: bytes
    block: bytes
    confirmed_block: bytes
    out_mask: bytes
    open_masks: list[bytes]
    wants_mask: bool
    out_lifetimes: list[Lifetime]
    out_stored: Count
    in_stored: Count
    out_leased: Count
    out_issued: Count
    in_claimed: Count
    in_cleared: Count
    out_confirmed: Count
    in_confirmed: Count
    in_issued: Count
    out_cleared: Count
    reserve_stored: Count
    reserve_spent: Count
    out_unmet: Count = 0

    @classmethod
    def of(cls, epoch: Epoch, out_issued: int, out_unmet: int) -> "Report":
        shared = set(cls.__struct_fields__) & set(Epoch.__struct_fields__)
        return cls(
            epoch=epoch.id,
            open_masks=[mask.id for mask in epoch.open_masks],
            out_issued=out_issued,
            out_unmet=out_unmet,
            **{name: getattr(epoch, name) for name in shared},
        )

    def is_behind(self, peer: "Report") -> bool:
        """True if this end has less than it once told the peer: its store was rolled back."""
        return (
            self.out_stored < peer.in_confirmed
            or self.in_stored < peer.out_confirmed
            or self.out_leased < peer.in_issued
            or self.in_cleared < peer.out_cleared
            or peer.out_mask not in (b"", *self.open_masks)
            # With a mask it goes on issuing, so its report may be older than a claim.
            or (not self.out_mask and self.out_leased < peer.in_claimed)
        )

    def common_block(self, peer: "Report") -> bytes | None:
        """The last that both have. Only a pending one may follow it, or their histories differ."""
        if self.block in (peer.block, peer.confirmed_block):
            return self.block
        return peer.block if peer.block == self.confirmed_block else None


def divide(size: int, stocks: tuple[int, int], capacity: int, *, level: bool) -> tuple[int, int]:
    """The bytes that each end gets: so as to `level` the stocks, or all to the emptier first."""
    first_room, second_room = (max(0, capacity - stock) for stock in stocks)
    if level:
        wish = min(size, max(0, (size + stocks[1] - stocks[0] + 1) // 2))
    else:
        wish = size if stocks[0] <= stocks[1] else 0
    second = min(second_room, size - min(first_room, wish))
    return min(first_room, size - second), second


async def settle(transaction: Transaction, epoch: Epoch, peer: Report, expiry: Expiry) -> int:
    """Confirms a pending deposit that the peer has too, and drops one that it has not.

    Returns the bytes dropped.
    """
    dropped = 0
    for name, stored, common in (
        (epoch.outbound, epoch.out_stored, peer.in_stored),
        (epoch.inbound, epoch.in_stored, peer.out_stored),
    ):
        dropped += await Stream(transaction, name).erase([Span(common, stored)])
    epoch.out_stored = epoch.out_confirmed = min(epoch.out_stored, peer.in_stored)
    epoch.in_stored = epoch.in_confirmed = min(epoch.in_stored, peer.out_stored)
    await Stream(transaction, epoch.reserve).erase(
        [Span(peer.reserve_stored, epoch.reserve_stored)]
    )
    epoch.reserve_stored = min(epoch.reserve_stored, peer.reserve_stored)
    await spend_up_to(transaction, epoch, max(epoch.reserve_spent, peer.reserve_spent))
    epoch.out_cleared = peer.in_cleared
    expiry.schedule(epoch, min(peer.out_issued, epoch.in_stored), peer.out_lifetimes)
    applied = sum(later.start <= peer.in_issued for later in epoch.out_lifetimes[1:])
    epoch.out_lifetimes = epoch.out_lifetimes[applied:]
    close_masks(epoch, but=peer.out_mask, at=epoch.in_issued)
    forget_spent_masks(epoch)
    # Other bytes will take the dropped ones' places, and a copy with these must not honour them.
    epoch.wants_mask |= dropped > 0
    return dropped
