"""The sending end of a link: it decides when rounds run."""

import asyncio
import contextlib
import logging

import msgspec

from qkdnet._network.model import MAX_BLOCK_BITS, Link
from qkdnet._physics.plan import Plan
from qkdnet._physics.tuning import plan_for_exchange, tuned_plan
from qkdnet._protocol.record import RoundRecord
from qkdnet._protocol.transmission import NO_SIGNAL
from qkdnet._service.client import CallFailed
from qkdnet._service.control import Exchange, LinkState, SenderStatus
from qkdnet_kms.stores import StoreUnavailable
from qkdnet_node.link_end import LinkEnd
from qkdnet_node.outbox import Outbox
from qkdnet_node.peer_client import PeerClient
from qkdnet_node.sending_round import Laser, SendingRound

_IDLE_SECONDS = 1.0
_RETRY_SECONDS = 0.25
_SECONDS_AN_EXCHANGE_WAITS = 3.0


class SendingLink:
    def __init__(self, end: LinkEnd, peer: PeerClient, outbox: Outbox) -> None:
        self._end, self._peer, self._outbox = end, peer, outbox
        self._laser = Laser()
        self._turn = asyncio.Lock()
        self._changed = asyncio.Event()
        self._round: SendingRound | None = None
        self._plan: Plan | None = None
        self._state: LinkState = "starting"
        self._reason: str | None = None

    async def run(self) -> None:
        while True:
            self._changed.clear()
            async with self._turn:
                pause = await self._take_turn()
            if pause:
                self._laser.switch_off()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), pause)

    def change(self, link: Link) -> None:
        if link.auth != self._end.link.auth:
            self._peer.forget_session()
        self._end.pool.link, self._plan = link, None
        self._enter("starting")
        self._interrupt("the link's settings changed")
        self._changed.set()

    async def exchange(self, request: Exchange) -> RoundRecord:
        """One round, sized for the bits asked. A running round gets a moment to finish first."""
        impatience = asyncio.get_running_loop().call_later(
            _SECONDS_AN_EXCHANGE_WAITS, self._interrupt, "it gave way to a requested exchange"
        )
        async with self._turn:
            impatience.cancel()
            self._laser.switch_off()
            record = await self._run_exchange(request)
            self._outbox.add(record)
            self._changed.set()
            return record

    def status(self) -> SenderStatus:
        return SenderStatus(
            state=self._state,
            reason=self._reason,
            plan=msgspec.structs.asdict(self._plan) if self._plan else None,
            progress=self._round.progress() if self._round else None,
            handshakes=self._peer.handshakes,
        )

    async def _take_turn(self) -> float:
        """Returns how long to pause afterwards."""
        link = self._end.link
        plan = self._plan or await asyncio.to_thread(tuned_plan, link)
        problem = await self._sync()
        if link is not self._end.link:
            return 0.0
        self._plan = plan
        if problem:
            self._enter("unreachable", problem)
            return _RETRY_SECONDS
        if link.pace == "manual":
            self._enter("idle")
            return _IDLE_SECONDS
        if self._state in ("starting", "idle", "unreachable"):
            self._enter("running")

        record = await self._run(self._new_round(plan, link.auth, level=True))
        self._outbox.add(record)
        if link is not self._end.link:
            return 0.0
        self._enter(_state_after(record), record.reason)
        return 0.0 if record.outcome == "key" else _RETRY_SECONDS

    async def _run_exchange(self, request: Exchange) -> RoundRecord:
        link = self._end.link
        # The pool keeps whole bytes.
        plan = await asyncio.to_thread(plan_for_exchange, link, -(-request.bits // 8) * 8)
        usual_plan = plan or await asyncio.to_thread(tuned_plan, link)
        problem = await self._sync()
        round_ = self._new_round(usual_plan, request.auth or link.auth, level=False)
        if link is not self._end.link:
            return round_.aborted("the link's settings changed")
        if problem:
            return round_.aborted(problem)
        if plan is None:
            largest = MAX_BLOCK_BITS[link.backend]
            reason = f"no block of up to {largest:,} bits gives {request.bits:,} on this link"
            return round_.aborted(reason).model_copy(update={"outcome": "no-key"})
        record = await self._run(round_)
        await self._sync()  # confirms the deposit, so that the receiver can issue from it at once
        return record

    def _new_round(self, plan: Plan, method: str, *, level: bool) -> SendingRound:
        return SendingRound(self._end, self._peer, self._laser, plan, method, level=level)

    async def _run(self, round_: SendingRound) -> RoundRecord:
        self._round = round_
        try:
            return await round_.run()
        finally:
            self._round = None

    async def _sync(self) -> str | None:
        """Returns what went wrong, if anything did."""
        try:
            await self._peer.sync()
        except (CallFailed, StoreUnavailable) as problem:
            return str(problem)
        return None

    def _interrupt(self, reason: str) -> None:
        if self._round:
            self._round.interrupt(reason)

    def _enter(self, state: LinkState, reason: str | None = None) -> None:
        if state != self._state:
            logging.info("%s is %s%s", self._end.link.id, state, f": {reason}" if reason else "")
        self._state, self._reason = state, reason


def _state_after(record: RoundRecord) -> LinkState:
    if record.outcome == "key":
        return "running"
    return "no-signal" if (record.reason or "").startswith(NO_SIGNAL) else record.outcome
