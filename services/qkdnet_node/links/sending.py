"""The sending end of a link: it decides when rounds run."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Awaitable, Callable

import msgspec

from qkdnet_core.auth.methods import AuthenticationError
from qkdnet_core.auth.wegman_carter import RESERVE_DRY
from qkdnet_core.physics.plan import Plan
from qkdnet_core.physics.tuning import tuned_plan
from qkdnet_core.rounds.errors import (
    ForgedMessage,
    Interrupted,
    NoKey,
    OutOfPads,
    PluginError,
    RoundAborted,
    StoreFailed,
    aborted_with,
)
from qkdnet_core.rounds.record import RoundRecord
from qkdnet_core.rounds.sender import unrun_record
from qkdnet_core.rounds.timing import rounds_at_once
from qkdnet_core.settings.model import Link
from qkdnet_core.settings.model.usable import reserve_bytes_needed
from qkdnet_kms.errors import OutOfStep
from qkdnet_kms.stores import StoreUnavailable
from qkdnet_node.links.clock import LinkClock
from qkdnet_node.links.end import LinkEnd, RoundKeys
from qkdnet_node.links.laser import Laser
from qkdnet_node.links.metrics import count_round
from qkdnet_node.links.outbox import Outbox
from qkdnet_node.links.peer_client import PeerClient
from qkdnet_node.links.planning import next_plan, plan_for_order
from qkdnet_node.links.sending_round import SendingRound
from qkdnet_node.links.state import Event, LinkStatus
from qkdnet_node.mesh.messages import Congestion
from qkdnet_service.control import RoundOrder, SenderStatus
from qkdnet_service.errors import CallFailed
from qkdnet_service.waiting import wait_for_event

_IDLE_SECONDS = 1.0
_RETRY_SECONDS = 0.25
_SECONDS_AN_EXCHANGE_WAITS = 3.0


class SendingLink:
    def __init__(self, end: LinkEnd, peer: PeerClient, outbox: Outbox) -> None:
        self._end, self._peer, self._outbox = end, peer, outbox
        self._now = end.runtime.monotonic
        self._laser = Laser(end.link, self._now, lambda: peer.delay_seconds)
        self._clock = LinkClock(end.link, self._now())
        self._turn = asyncio.Lock()
        self._changed = asyncio.Event()
        self._round: SendingRound | None = None
        self._later_rounds: list[SendingRound] = []  # begun before their turn
        self._plan: Plan | None = None
        self._status = LinkStatus(end.link.id)

    async def run(self) -> None:
        while True:
            self._changed.clear()
            async with self._turn:
                try:
                    pause = await self._take_turn()
                except PluginError as error:
                    self._publish(self._unrun(self._end.link.auth, error))
                    self._status.on(Event.ROUND_ABORTED, str(error))
                    pause = _IDLE_SECONDS
                except Exception:
                    # One link's fault must not take the node's other links and its keys away.
                    logging.exception("%s failed", self._end.link.id)
                    self._status.on(
                        Event.ROUND_ABORTED, "internal error; the sender's log has the cause"
                    )
                    pause = _IDLE_SECONDS
            if pause:
                self._drop_later_rounds()
                self._laser.switch_off()
                await wait_for_event(self._changed, pause)

    def start_over(self, old: Link) -> None:
        """After the link's settings have changed."""
        link, self._plan = self._end.link, None
        if link.auth != old.auth:
            self._peer.leader.forget_session()
        self._clock.change(link, self._now())
        self._laser = self._laser.for_changed(link)
        self._drop_later_rounds()
        self._status.on(Event.SETTINGS_CHANGED)
        self._interrupt("the link's settings changed")
        self._changed.set()

    async def exchange(self, request: RoundOrder) -> RoundRecord:
        """One round, sized for the bits asked. A running round gets a moment to finish first."""
        if (link := self._end.link).orbit and link.pace == "realtime":
            kept = Interrupted(
                "a pass is one block, so no exchange runs on a satellite in real time"
            )
            return self._unrun(request.auth or link.auth, kept, self._plan)
        async with contextlib.AsyncExitStack() as held:
            impatience = asyncio.create_task(self._clear_the_way())
            try:
                await held.enter_async_context(self._turn)
            finally:
                impatience.cancel()
            self._drop_later_rounds()
            self._laser.switch_off()
            try:
                record = await self._run_exchange(request)
            except PluginError as error:
                record = self._unrun(request.auth or self._end.link.auth, error)
            self._publish(record)
            self._changed.set()
            return record

    def is_producing(self) -> bool:
        """A link that was failing counts as failing until it has made key again."""
        return self._status.is_producing

    def congestion(self) -> Congestion:
        return self._peer.traffic.congestion

    def status(self) -> SenderStatus:
        is_paced = self._end.link.pace == "realtime" and self._status.state == "running"
        return SenderStatus(
            state=self._status.state,
            reason=self._laser.complaint if is_paced else self._status.reason,
            real_time_factor=self._laser.real_time_factor if is_paced else None,
            lost_to_host_seconds=self._laser.lost.to_host,
            lost_to_delay_seconds=self._laser.lost.to_delay,
            plan=msgspec.structs.asdict(self._plan) if self._plan else None,
            link_seconds=self._clock.seconds(self._now()),
            progress=self._round.progress() if self._round else None,
            handshakes=self._peer.leader.handshakes,
        )

    async def _clear_the_way(self) -> None:
        await asyncio.sleep(_SECONDS_AN_EXCHANGE_WAITS)
        while True:  # the round may be only about to start
            self._interrupt("it gave way to a requested exchange")
            await asyncio.sleep(_RETRY_SECONDS)

    async def _take_turn(self) -> float:
        """Returns how long to pause afterwards."""
        link = self._end.link
        if self._later_rounds:
            plan, why_no_key = self._later_rounds[0].plan, None
        else:
            plan, why_no_key = await asyncio.to_thread(
                next_plan, link, self._clock.seconds(self._now())
            )
        keys = await self._prepare(link.auth)
        if link is not self._end.link:
            return 0.0
        self._plan = plan
        if isinstance(keys, PluginError):
            raise keys
        if isinstance(keys, RoundAborted):
            is_dry = isinstance(keys, OutOfPads)
            self._status.on(Event.RESERVE_DRY if is_dry else Event.PEER_UNREACHABLE, str(keys))
            return self._end.train_seconds / 2
        if link.pace == "manual":
            self._status.on(Event.AWAITING_ORDER)
            return _IDLE_SECONDS
        if why_no_key and link.pace == "realtime":
            self._status.on(Event.NO_KEY_EXPECTED, why_no_key)
            return _IDLE_SECONDS
        self._status.on(Event.ROUND_STARTED)

        later = self._later_rounds
        round_ = later.pop(0) if later else self._new_round(plan, keys, level=True)
        record = await self._run(round_, functools.partial(self._begin_later_rounds, round_))
        self._publish(record)
        self._peer.traffic.count_round(record.net_bits)
        if link is not self._end.link:
            return 0.0
        self._status.on_round(record)
        return 0.0 if record.outcome == "key" else _RETRY_SECONDS

    async def _begin_later_rounds(self, current: SendingRound) -> None:
        """Their light goes while the current block is distilled, if the link needs the time."""
        link = self._end.link
        while len(running := [current, *self._later_rounds]) < rounds_at_once(link):
            if not await current.outlasts_light_of(running[-1]):
                return
            is_pressed = link.pace == "max" or self._laser.has_slipped
            if not is_pressed or self._status.state != "running":
                return
            seconds = self._clock.seconds(self._now(), sum(each.light_seconds for each in running))
            plan, why_no_key = await asyncio.to_thread(next_plan, link, seconds)
            keys = await self._end.round_keys(link.auth)
            if why_no_key or not link is current.link is self._end.link:
                return
            self._later_rounds.append(
                later := self._new_round(plan, keys, level=True, seconds=seconds)
            )
            later.begin_behind(tuple(each.id for each in running))

    def _drop_later_rounds(self) -> None:
        """They leave no record, since they never had their turn."""
        while self._later_rounds:
            self._later_rounds.pop().interrupt("it was dropped")

    async def _run_exchange(self, request: RoundOrder) -> RoundRecord:
        link = self._end.link
        method = request.auth or link.auth
        keys = await self._prepare(method)
        now, reserve = self._clock.seconds(self._now()), self._end.pool.reserve.level
        plan = await asyncio.to_thread(plan_for_order, link, request, now, reserve)
        if plan and link is self._end.link and isinstance(keys, RoundKeys):
            round_ = self._new_round(plan, keys, level=False, order=request)
            record = await self._run(round_)
            with contextlib.suppress(CallFailed, OutOfStep, StoreUnavailable):
                await self._sync()  # confirms the deposit, so the receiver can issue it at once
            return record

        abort = (
            keys if isinstance(keys, RoundAborted) else Interrupted("the link's settings changed")
        )
        record = self._unrun(method, abort, plan or await asyncio.to_thread(tuned_plan, link))
        if plan is None:
            record.outcome, record.cause = "no-key", NoKey.code
            record.reason = f"no block that this link allows gives {request.bits:,} bits"
        return record

    def _unrun(self, method: str, abort: RoundAborted, plan: Plan | None = None) -> RoundRecord:
        """The record of a round that could not start."""
        runtime = self._end.runtime
        round_id, seconds = runtime.randomness(16).hex(), self._clock.seconds(self._now())
        record = unrun_record(self._end.link, round_id, method, plan, seconds, abort)
        return record.model_copy(update={"finished_at": runtime.time_of_day()})

    async def _prepare(self, method: str) -> RoundKeys | RoundAborted:
        """The keys for a round, or why none can run."""
        try:
            await self._sync()
            keys = await self._end.round_keys(method)
        except CallFailed as failure:
            return aborted_with(failure.refusal, str(failure))
        except (OutOfStep, StoreUnavailable) as error:
            return StoreFailed(str(error))
        except AuthenticationError as error:
            return ForgedMessage(str(error))
        link = self._end.link
        needed = reserve_bytes_needed(link)
        if keys.pads is None or len(keys.pads.data) >= needed:
            return keys
        if link.auth_reserve_bits < 8 * needed:
            remedy = f"raise auth_reserve_bits to {8 * needed} or more"
            return OutOfPads(f"the reserve is too small for {link.auth_schedule}; {remedy}")
        return OutOfPads(RESERVE_DRY)

    def _new_round(
        self,
        plan: Plan,
        keys: RoundKeys,
        *,
        level: bool,
        order: RoundOrder | None = None,
        seconds: float | None = None,
    ) -> SendingRound:
        laser = (
            self._laser if (order and order.paced) or self._end.link.pace == "realtime" else None
        )
        return SendingRound(
            self._end,
            self._peer,
            laser,
            plan,
            keys,
            level=level,
            link_seconds=self._clock.seconds(self._now()) if seconds is None else seconds,
            short_trains=bool(order and order.short_trains),
        )

    async def _run(
        self, round_: SendingRound, meanwhile: Callable[[], Awaitable[None]] | None = None
    ) -> RoundRecord:
        self._round = round_
        try:
            return await round_.run(meanwhile)
        finally:
            self._round = None

    async def _sync(self) -> None:
        await self._peer.sync(tuple(later.id for later in self._later_rounds))

    def _publish(self, record: RoundRecord) -> None:
        self._outbox.add(record)
        self._clock.count_light(record.modelled_seconds)
        count_round(record)

    def _interrupt(self, reason: str) -> None:
        if self._round:
            self._round.interrupt(reason)
