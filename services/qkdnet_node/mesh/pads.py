"""One-time pads for relay. Both ends of a link take them out of their stores ahead of need.

The sender draws a *lease* from the link's pool, as an application draws keys, and its neighbour
claims it. Each then has it in memory alone, and uses each byte once. So a busy hop waits for no
durable write, and a restart can waste a lease but never repeat it.
"""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from qkdnet_kms.errors import Declined, Shortage
from qkdnet_kms.key_id import keys_for
from qkdnet_kms.pool import Pool
from qkdnet_kms.stores import StoreUnavailable
from qkdnet_node.mesh.messages import MOST_BLOCK_BYTES, MOST_LEASES, PadPiece, Pads
from qkdnet_node.mesh.topology import Hop
from qkdnet_service.tasks import Chores

PAD_USER_PREFIX = "~relay/"  # no SAE's name can start so

# Nothing is leased ahead until blocks come in a burst. Then it is a few times what the burst has
# used, and a small part of the stock, since the link's own applications cannot have it.
_BURST_GAP_SECONDS, _BURST_BLOCKS = 0.25, 4
_TIMES_USED, _SHARE_OF_STOCK = 4, 1 / 8


def _users(hop: Hop) -> tuple[str, str]:
    """The pads' master and slave. They differ, or an ID would be good in both directions."""
    return PAD_USER_PREFIX + hop[0], PAD_USER_PREFIX + hop[1]


@dataclass(eq=False)
class _Lease:
    ids: list[str]
    rest: bytearray = field(repr=False)
    position: int = 0
    is_claimed: bool = False


class OutgoingPads:
    """Those that this node spends on one link."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._now = pool, pool.runtime.monotonic
        self._leases: deque[_Lease] = deque()
        self._held, self._epoch = 0, pool.live_epoch
        self._leasing = asyncio.Lock()
        self._ahead: asyncio.Task[None] | None = None
        self._used_at, self._burst_blocks, self._burst_bytes = -math.inf, 0, 0
        self._share_to_renew_at = 1 / 2

    @property
    def held_bytes(self) -> int:
        """Those of a pool that has since been reset do not count, and are never used."""
        return self._held if self._held and self._epoch == self._pool.live_epoch else 0

    async def take(self, hop: Hop, size: int) -> tuple[bytes, Pads]:
        """Raises `Declined` or `StoreUnavailable`, and then takes nothing."""
        if self.held_bytes < size:
            async with self._leasing:
                while (missing := size - self.held_bytes) > 0:
                    await self._lease(hop, missing)
        new_leases = [lease.ids for lease in self._leases if not lease.is_claimed]
        pad, pieces = bytearray(), []
        while missing := size - len(pad):
            lease = self._leases[0]
            pad += (part := lease.rest[:missing])
            del lease.rest[:missing]
            pieces.append(PadPiece(lease.ids[0], lease.position, lease.position + len(part)))
            lease.position += len(part)
            if not lease.rest:
                self._leases.popleft()
        self._held -= size
        self._keep_ahead(hop, size)
        return bytes(pad), Pads(pieces, new_leases)

    def confirm(self, pads: Pads) -> None:
        """The neighbour has heard of these leases."""
        for lease in self._leases if pads.new_leases else ():
            lease.is_claimed |= lease.ids in pads.new_leases

    def drop(self) -> None:
        self._leases.clear()
        self._held = 0

    def _keep_ahead(self, hop: Hop, used: int) -> None:
        if (now := self._now()) > self._used_at + _BURST_GAP_SECONDS:
            self._burst_blocks = self._burst_bytes = 0
        self._used_at = now
        self._burst_blocks += 1
        self._burst_bytes += used
        if self._burst_blocks < _BURST_BLOCKS or (self._ahead and not self._ahead.done()):
            return
        size = min(_TIMES_USED * self._burst_bytes, MOST_BLOCK_BYTES)
        if self._held < self._share_to_renew_at * size and len(self._leases) < MOST_LEASES // 2:
            size = min(size, int(_SHARE_OF_STOCK * self._pool.available_bytes()) - self._held)
            if size >= max(2 * used, self._held):
                self._ahead = asyncio.create_task(self._lease_ahead(hop, size))
                # Or all the links of a path would write at once, and leave no core for the block.
                self._share_to_renew_at = (1 + self._pool.runtime.randomness(1)[0] % 7) / 8

    async def _lease_ahead(self, hop: Hop, size: int) -> None:
        with contextlib.suppress(Declined, StoreUnavailable):  # the next block will meet it too
            async with self._leasing:
                await self._lease(hop, size)

    async def _lease(self, hop: Hop, size: int) -> None:
        keys = await self._pool.issue(*_users(hop), *keys_for(size))
        if (epoch := self._pool.live_epoch) != self._epoch:
            self.drop()
            self._epoch = epoch
        if not epoch:
            raise Shortage("the link's pool is starting anew")
        lease = _Lease([key.id for key in keys], bytearray().join(key.value for key in keys))
        self._leases.append(lease)
        self._held += len(lease.rest)


@dataclass
class _Claimed:
    data: bytearray = field(repr=False)
    unspent: list[tuple[int, int]]  # blocks can overtake one another
    epochs: set[bytes]  # of the pair's pools, when it was claimed

    def spend(self, start: int, end: int) -> bytearray:
        for index, (first, last) in enumerate(self.unspent):
            if first <= start < end <= last:
                rests = (first, start), (end, last)
                self.unspent[index : index + 1] = [rest for rest in rests if rest[0] < rest[1]]
                pad, self.data[start:end] = self.data[start:end], bytes(end - start)
                return pad
        raise ValueError("these pads are spent")


class IncomingPads:
    """Those that one neighbour spends towards this node, on any of their links."""

    def __init__(self) -> None:
        self._leases: dict[str, asyncio.Task[_Claimed]] = {}
        self._claiming = Chores()

    async def take(self, hop: Hop, pools: Collection[Pool], pads: Pads) -> bytes:
        """Raises `Declined`, `StoreUnavailable` or `ValueError`."""
        for ids in pads.new_leases:
            if ids[0] not in self._leases:
                self._leases[ids[0]] = self._claiming.start(_claim(hop, pools, ids))
        leases = [self._leases.get(piece.lease) for piece in pads.pieces]
        while len(self._leases) > MOST_LEASES:  # a lost block leaves a lease that never ends
            del self._leases[next(iter(self._leases))]
        pad = bytearray()
        for piece, claiming in zip(pads.pieces, leases, strict=True):
            if not claiming:
                raise ValueError("there is no such lease")
            lease = claiming.result() if claiming.done() else await asyncio.shield(claiming)
            if not lease.epochs <= {pool.epoch_id for pool in pools}:
                raise ValueError("the pool has been reset")
            pad += lease.spend(piece.start, piece.end)
            if not lease.unspent:
                self._leases.pop(piece.lease, None)
        return bytes(pad)


async def _claim(hop: Hop, pools: Collection[Pool], ids: list[str]) -> _Claimed:
    keys = await next(iter(pools)).claim(*_users(hop), ids, ())  # it searches all of them
    data = bytearray().join(key.value for key in keys)
    return _Claimed(data, [(0, len(data))], {pool.epoch_id for pool in pools} - {b""})
