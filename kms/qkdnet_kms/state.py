"""A pool's bookkeeping, as stored. All positions and counts are in bytes.

A pool is two byte streams. A node issues from its outbound stream, which is its peer's inbound one.
"""

from typing import Literal

import msgspec

FORMAT_VERSION = 1


class Epoch(msgspec.Struct):
    """The life of a pool between two losses of a store."""

    id: bytes
    id_key: bytes

    out_stored: int = 0
    out_confirmed: int = 0  # the peer is known to have stored this much; the rest is pending
    out_leased: int = 0  # has left the store, to be issued from memory
    out_cleared: int = 0  # claimed or expired at the peer, by its last report

    in_stored: int = 0
    in_confirmed: int = 0
    in_issued: int = 0  # the peer will issue nothing more below this, by its last report
    in_cleared: int = 0
    in_expired: int = 0  # nothing is left below this
    expiries: list[tuple[int, float]] = []  # (position, time from which all below it may go)

    reserve_stored: int = 0
    reserve_spent: int = 0

    def __repr__(self) -> str:
        return f"Epoch({self.id.hex()})"

    @property
    def outbound(self) -> str:
        return f"{self.id.hex()}/out"

    @property
    def inbound(self) -> str:
        return f"{self.id.hex()}/in"

    @property
    def reserve(self) -> str:
        return f"{self.id.hex()}/reserve"


class Lane(msgspec.Struct):
    """One pool."""

    epoch: Epoch | None = None
    retired: list[Epoch] = []  # kept while keys that the peer issued in them may still be fetched
    deposited: int = 0
    discarded: int = 0
    expired: int = 0
    revocations: int = 0  # all of its stock is from after this many nodes were revoked

    @property
    def epochs(self) -> list[Epoch]:
        return [self.epoch, *self.retired] if self.epoch else self.retired


LaneName = Literal["link", "sent", "received"]


class PairState(msgspec.Struct):
    """The pools shared with one node: their link's, and one for each direction of relay."""

    commits: int = 0  # only rises, so a running node notices a store that went back in time
    has_stale_rows: bool = False
    link: Lane = msgspec.field(default_factory=Lane)
    sent: Lane = msgspec.field(default_factory=Lane)
    received: Lane = msgspec.field(default_factory=Lane)

    @property
    def lanes(self) -> tuple[Lane, ...]:
        return self.link, self.sent, self.received

    def forget_keys(self) -> None:
        self.has_stale_rows = True
        for lane in self.lanes:
            lane.epoch, lane.retired = None, []
