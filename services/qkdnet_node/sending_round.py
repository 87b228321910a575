"""Drives the sender's state machine through one round, over the network."""

import asyncio
import os
import time

import msgspec

from qkdnet._network.model import fingerprint
from qkdnet._physics.plan import Plan
from qkdnet._protocol.faults import FaultyWire
from qkdnet._protocol.messages import size_limit
from qkdnet._protocol.profiles import new_sender
from qkdnet._protocol.quantum import Train
from qkdnet._protocol.record import RoundRecord
from qkdnet._protocol.sender_base import Collect
from qkdnet._protocol.transcript import RoundAborted, RoundContext
from qkdnet._service.client import CallFailed
from qkdnet._service.control import Progress
from qkdnet_kms.reserve import OutOfStep
from qkdnet_kms.stores import StoreUnavailable
from qkdnet_node.link_end import LinkEnd, RoundKeys
from qkdnet_node.peer_client import PeerClient
from qkdnet_node.peer_messages import OpenRound, train_path


class Laser:
    """Holds a `realtime` link to its pulse rate.

    A real source keeps firing while the last block is distilled, so it may run a little behind.
    """

    _MOST_SECONDS_BEHIND = 1.0

    def __init__(self) -> None:
        self._fired_until: float | None = None

    def switch_off(self) -> None:
        self._fired_until = None

    async def fire(self, seconds: float) -> None:
        now = time.monotonic()
        start = max(self._fired_until or now, now - self._MOST_SECONDS_BEHIND)
        self._fired_until = start + seconds
        await asyncio.sleep(max(0.0, self._fired_until - now))


class SendingRound:
    """Without a laser it is unpaced. `level` divides the key between the ends, as `Pool.place`."""

    def __init__(
        self,
        end: LinkEnd,
        peer: PeerClient,
        laser: Laser | None,
        plan: Plan,
        keys: RoundKeys,
        *,
        level: bool,
        link_seconds: float,
    ) -> None:
        self._end, self._peer, self._laser, self._plan, self._keys = end, peer, laser, plan, keys
        self._context = RoundContext(
            end.link,
            os.urandom(16).hex(),
            keys.authenticator,
            os.urandom,
            time.monotonic,
            link_seconds,
        )

        def place(size: int, peer_stock: int) -> bytes:
            return end.pool.place(size, peer_stock, keys.reserve_left(), level=level)

        self._sender = new_sender(self._context, plan, place)
        self._started = time.monotonic()
        self._conversation: asyncio.Task[None] | None = None
        self._interruption = ""

    async def run(self) -> RoundRecord:
        self._conversation = asyncio.create_task(self._converse())
        try:
            await self._conversation
            stored_bytes = 0
            if key := self._sender.key:
                placement = self._sender.placement
                stored_bytes = await self._end.pool.deposit(key, placement, as_sender=True)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return self.aborted(self._interruption)
        except (RoundAborted, CallFailed, OutOfStep, StoreUnavailable) as reason:
            return self.aborted(str(reason))
        changes = {"stored_bits": 8 * stored_bytes, "finished_at": time.time()}
        return self._sender.record().model_copy(update=changes)

    def aborted(self, reason: str) -> RoundRecord:
        return self._sender.record(reason).model_copy(update={"finished_at": time.time()})

    def interrupt(self, reason: str) -> None:
        """Has no effect once the last message has verified, so a deposit is never cut short."""
        self._interruption = reason
        if self._conversation:
            self._conversation.cancel()

    def progress(self) -> Progress:
        light, link = self._sender.transmission, self._context.link
        seconds_per_pulse = (
            (time.monotonic() - self._started) / light.pulses if light.pulses else None
        )
        if self._laser and link.backend == "sampler":
            seconds_per_pulse = 1 / link.device.pulse_rate_hz
        return Progress(
            stage=self._sender.stopwatch.stage,
            clicks=min(light.clicks, light.clicks_needed),
            clicks_needed=light.clicks_needed,
            seconds_left=seconds_per_pulse and seconds_per_pulse * light.pulses_left,
        )

    async def _converse(self) -> None:
        sender, link, round_id = self._sender, self._context.link, self._context.round_id
        wire, trains = FaultyWire(link, os.urandom), 0
        limit, patience = size_limit(self._plan), 30 + self._plan.block_bits / 500_000

        reply = None
        while outgoing := await asyncio.to_thread(sender.step, reply):
            if isinstance(outgoing, Collect):
                path = (*train_path(link.id, round_id, trains - 1), "outcomes")
                reply = (await self._end.channel.call("POST", path)).content
                continue
            sender.stopwatch.count_as_authentication(await self._keys.record_spending())
            if outgoing.train:
                await self._emit(outgoing.train, trains)
                trains += 1
            frame = wire.carry(outgoing.frame)
            if reply is None:
                method, pads = self._context.authenticator.method, self._keys.pads
                opening = OpenRound(
                    round_id, method, fingerprint(link), pads.start if pads else 0, frame
                )
                reply, authenticating = await self._peer.open_round(opening)
            else:
                reply, authenticating = await self._peer.exchange(round_id, frame, limit, patience)
            sender.stopwatch.count_as_authentication(authenticating)
            reply = wire.carry(reply)

    async def _emit(self, train: Train, number: int) -> None:
        link = self._context.link
        if self._laser:
            await self._laser.fire(train.pulses / link.device.pulse_rate_hz)
        path = train_path(link.id, self._context.round_id, number)
        await self._end.channel.call("PUT", path, msgspec.msgpack.encode(train))
