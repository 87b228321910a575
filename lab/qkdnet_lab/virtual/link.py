"""A link's sender in a virtual run. It keeps the real pools in step, and fills them by draws."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qkdnet_core.auth.methods import Mac, authenticate
from qkdnet_core.physics.conditions import steady_seconds
from qkdnet_core.physics.plan import Plan
from qkdnet_core.rounds.errors import NoKey, NoSignal
from qkdnet_core.rounds.keys import secret_key
from qkdnet_core.settings.model import Link
from qkdnet_kms.errors import OutOfStep
from qkdnet_kms.pool import Pool
from qkdnet_kms.stores import StoreUnavailable
from qkdnet_lab.virtual.drawing import RoundDrawer
from qkdnet_node.links.clock import LinkClock
from qkdnet_node.links.end import LinkEnd
from qkdnet_node.links.peer_client import PeerClient
from qkdnet_node.links.planning import next_plan
from qkdnet_node.links.state import Event, LinkStatus
from qkdnet_node.mesh.messages import Congestion
from qkdnet_service.errors import CallFailed

_IDLE_SECONDS, _LONGEST_IDLE_SECONDS = 1.0, 16.0
_MOST_SECONDS_HELD = 60.0
_SECONDS_TO_SEE_A_FAULT = 0.75
_MOST_BLOCK_BYTES = 1 << 20

_MAC = Mac(bytes(32))
_PROOF = authenticate(_MAC, b"drawn", _MAC.tag(b"drawn"))


@dataclass
class Surroundings:
    """What a real sender learns through the channel and the receiver."""

    true_link: Callable[[], Link]  # with the eavesdropper and the fault that nodes are not told of
    receivers_pool: Callable[[], Pool | None]  # None while he is down
    stir: Callable[[], None]  # tells both nodes that the link has news
    chance: np.random.Generator
    has_begun: asyncio.Event


class DrawnLink:
    def __init__(self, end: LinkEnd, peer: PeerClient, around: Surroundings) -> None:
        self._end, self._peer, self._around = end, peer, around
        self._now = end.runtime.monotonic
        self._clock = self._new_clock()
        self._turn: asyncio.Task[None] | None = None
        self._idle_seconds, self._halves = _IDLE_SECONDS, end.pool.halves()
        self.status = LinkStatus(end.link.id)
        self._take_up_settings()

    async def run(self) -> None:
        await self._around.has_begun.wait()
        self._clock = self._new_clock()
        while True:
            self._turn = asyncio.create_task(self._take_turns())
            try:
                await asyncio.wait([self._turn])
            finally:
                self._turn.cancel()
            if not self._turn.cancelled():
                self._turn.result()

    def start_over(self, old: Link) -> None:
        """Like any change of settings, it ends the round that is running."""
        if self._end.link.auth != old.auth:
            self._peer.leader.forget_session()
        self._clock.change(self._in_real_time(), self._now())
        self._take_up_settings()
        if self._turn:
            self._turn.cancel()

    def is_producing(self) -> bool:
        return self.status.is_producing

    def congestion(self) -> Congestion:
        return self._peer.traffic.congestion

    async def prime(self, is_full: bool) -> None:
        """Before the clock begins: a pool has one round's key, or all that it can hold."""
        link = self._end.link
        with contextlib.suppress(CallFailed):
            await self._peer.sync()
            if link.serves_keys and is_full:
                await self._deposit(link.pool_max_bits)
            elif link.serves_keys and link.pace != "manual" and not self._is_tampered():
                await self._deposit(self._drawer.first_bits(self._next_plan()[0]))
            await self._peer.sync()

    def _take_up_settings(self) -> None:
        self._drawer = RoundDrawer(self._around.true_link(), self._around.chance, self._seconds)
        self._is_steady = steady_seconds(self._end.link) == float("inf")
        self._plan: tuple[Plan, str | None] | None = None
        self._idle_seconds = _IDLE_SECONDS

    async def _take_turns(self) -> None:
        while True:
            try:
                await self._peer.sync()
                self._around.stir()
                event = await self._make_key()
            except (CallFailed, OutOfStep, StoreUnavailable):
                event = Event.PEER_UNREACHABLE
            self.status.on(event)
            if event is not Event.KEY_MADE:
                self._around.stir()
                await self._idle()

    async def _make_key(self) -> Event:
        """Several rounds' key goes in one deposit, for as long as the pool could not tell."""
        link, began, bits = self._end.link, self._now(), 0
        if link.pace == "manual":
            return Event.AWAITING_ORDER
        issued = self._issued()
        try:
            while not bits or self._may_hold(bits, began, self._issued() - issued):
                plan, why_no_key = self._next_plan()
                if why_no_key:
                    return Event.NO_KEY_EXPECTED
                if self._is_tampered():
                    return Event.ROUND_ABORTED
                self.status.on(Event.ROUND_STARTED)
                bits += await self._drawer.net_bits(plan)
            return Event.KEY_MADE
        except NoSignal:
            await asyncio.sleep(_SECONDS_TO_SEE_A_FAULT)
            return Event.NO_SIGNAL
        except NoKey:
            return Event.NO_KEY_MADE
        finally:
            # Its failure must not hide the cancellation that ends a turn.
            with contextlib.suppress(CallFailed, OutOfStep, StoreUnavailable):
                if bits and link.serves_keys:
                    await self._deposit(bits)
                    self._peer.traffic.count_round(bits)

    def _may_hold(self, bits: int, began: float, used_bytes: int) -> bool:
        own, theirs = self._end.pool, self._around.receivers_pool()
        if not theirs or self.congestion().pressure or self._now() > began + _MOST_SECONDS_HELD:
            return False
        stock = min(own.stock(), theirs.stock())
        is_ample = stock >= min(bits, 7 * own.issuer.capacity // 8)
        return is_ample and 16 * used_bytes <= min(bits, 2 * stock)

    async def _deposit(self, bits: int) -> None:
        own, theirs = self._end.pool, self._around.receivers_pool()
        if not theirs:
            return
        room = sum(max(0, own.issuer.capacity - pool.stock()) for pool in (own, theirs))
        left, full_reserve = min(bits // 8, room), own.limits.auth_reserve_bits // 8
        while size := min(left, _MOST_BLOCK_BYTES):
            key = secret_key(self._around.chance.bytes(size), 8 * size, _PROOF)
            placement = own.place(size, theirs.stock(), full_reserve, level=True)
            await theirs.deposit(key, placement, as_sender=False)
            await own.deposit(key, placement, as_sender=True)
            if left := left - size:
                await self._peer.sync()

    async def _idle(self) -> None:
        """A real sender looks again each second. With nobody at the pool, that finds nothing."""
        is_quiet, self._halves = self._halves == self._end.pool.halves(), self._end.pool.halves()
        longest = min(_LONGEST_IDLE_SECONDS, max(_IDLE_SECONDS, steady_seconds(self._end.link)))
        self._idle_seconds = min(2 * self._idle_seconds, longest) if is_quiet else _IDLE_SECONDS
        is_no_key = self.status.state == "no-key" and not self._next_plan()[1]
        await asyncio.sleep(0.25 if is_no_key else self._idle_seconds)

    def _next_plan(self) -> tuple[Plan, str | None]:
        if not (self._is_steady and self._plan):
            self._plan = next_plan(self._end.link, self._seconds())
        return self._plan

    def _is_tampered(self) -> bool:
        return self._end.link.fault == "tamper"

    def _issued(self) -> int:
        pools = (self._end.pool, self._around.receivers_pool())
        return sum(pool.halves()[0].issued for pool in pools if pool)

    def _in_real_time(self) -> Link:
        """No host sets the speed here, so `pace: max` keeps to the pulse rate too."""
        return self._end.link.model_copy(update={"pace": "realtime"})

    def _new_clock(self) -> LinkClock:
        return LinkClock(self._in_real_time(), self._now())

    def _seconds(self) -> float:
        return self._clock.seconds(self._now())
