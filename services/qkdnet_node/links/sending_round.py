"""Drives the sender's state machine through one round, over the network."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec

from qkdnet_core.physics.plan import Plan
from qkdnet_core.rounds.errors import Interrupted, RoundAborted, StoreFailed, aborted_with
from qkdnet_core.rounds.faults import FaultyWire
from qkdnet_core.rounds.messages import size_limit
from qkdnet_core.rounds.quantum import Train
from qkdnet_core.rounds.record import RoundRecord
from qkdnet_core.rounds.sender import Sender
from qkdnet_core.rounds.timing import can_distil_two
from qkdnet_core.rounds.waits import OwnOutcomes, Reply, RoomToDistil, SettledPool
from qkdnet_kms.errors import OutOfStep
from qkdnet_kms.stores import StoreUnavailable
from qkdnet_node.links.end import LinkEnd, RoundKeys
from qkdnet_node.links.laser import Laser
from qkdnet_node.links.messages import OpenRound, train_path
from qkdnet_node.links.peer_client import PeerClient
from qkdnet_node.sessions import Spared
from qkdnet_service.compute import compute
from qkdnet_service.control import Progress
from qkdnet_service.errors import CallFailed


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
        short_trains: bool,
    ) -> None:
        self._end, self._peer, self._laser, self.plan, self._keys = end, peer, laser, plan, keys
        self.link, self._runtime = end.link, end.runtime
        self._context = end.round_context(
            end.runtime.randomness(16).hex(), keys, link_seconds, short_trains or laser is not None
        )

        def place(size: int, peer_stock: int) -> bytes:
            return end.pool.place(size, peer_stock, keys.reserve_left(), level=level)

        self._sender = Sender(self._context, plan, place)
        self._started = self._runtime.monotonic()
        self._conversation: asyncio.Task[None] | None = None
        self._is_open, self._trains = False, 0
        self._interruption = ""
        self._light_ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._has_turn = asyncio.Event()

    @property
    def id(self) -> str:
        return self._context.round_id

    @property
    def light_seconds(self) -> float:
        return self._sender.transmission.pulses / self._context.link.device.pulse_rate_hz

    def begin_behind(self, earlier: Spared) -> None:
        """Starts while earlier rounds are distilled. It comes near no pool until `run`."""
        self._conversation = asyncio.create_task(self._converse(earlier))
        # If it is dropped, nobody else will hear how it ended.
        self._conversation.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def outlasts_light_of(self, other: "SendingRound") -> bool:
        """Waits for the end of that round's light, or of this round's messages."""
        assert self._conversation
        either = (self._conversation, other._light_ended)  # noqa: SLF001
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        return not self._conversation.done()

    async def run(self, meanwhile: Callable[[], Awaitable[None]] | None = None) -> RoundRecord:
        conversation = self._conversation or asyncio.create_task(self._converse(()))
        self._conversation = conversation
        self._has_turn.set()
        try:
            if meanwhile:
                await meanwhile()
            await conversation
            stored_bytes = 0
            if key := self._sender.key:
                placement = self._sender.placement
                stored_bytes = await self._end.pool.deposit(key, placement, as_sender=True)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return self.aborted(Interrupted(self._interruption))
        except RoundAborted as abort:
            return self.aborted(abort)
        except CallFailed as failure:
            return self.aborted(aborted_with(failure.refusal, str(failure)))
        except (OutOfStep, StoreUnavailable) as error:
            return self.aborted(StoreFailed(str(error)))
        finally:
            conversation.cancel()
        changes = {"stored_bits": 8 * stored_bytes, "finished_at": self._runtime.time_of_day()}
        return self._sender.record().model_copy(update=changes)

    def aborted(self, abort: RoundAborted) -> RoundRecord:
        return self._sender.record(abort).model_copy(
            update={"finished_at": self._runtime.time_of_day()}
        )

    def interrupt(self, reason: str) -> None:
        """Has no effect once the last message has verified, so a deposit is never cut short."""
        self._interruption = reason
        if self._conversation:
            self._conversation.cancel()

    def progress(self) -> Progress:
        light, link = self._sender.transmission, self._context.link
        seconds_per_pulse = (
            (self._runtime.monotonic() - self._started) / light.pulses if light.pulses else None
        )
        if self._laser and link.backend == "sampler":
            seconds_per_pulse = 1 / link.device.pulse_rate_hz
        return Progress(
            stage=self._sender.stage,
            clicks=round(light.share_done * light.clicks_needed),
            clicks_needed=light.clicks_needed,
            seconds_left=seconds_per_pulse and seconds_per_pulse * light.pulses_left,
            reconciled_share=self._sender.reconciled_share,
        )

    async def _converse(self, earlier: Spared) -> None:
        """Gives the state machine whatever it waits for, until it is done."""
        step, wire = self._sender.step, FaultyWire(self.link, self._runtime.randomness)
        awaited: bytes | None = None
        is_quick = False
        while wait := step(awaited) if is_quick else await compute(step, awaited):
            awaited, is_quick = None, False
            match wait:
                case Reply(frame, train, quick_bytes):
                    await self._keys.record_spending()
                    if train:
                        await self._emit(train)
                    awaited = wire.carry(await self._exchange(wire.carry(frame), earlier))
                    is_quick = len(awaited) < quick_bytes
                case OwnOutcomes():
                    path = (*train_path(self.link.id, self.id, self._trains - 1), "outcomes")
                    awaited = (await self._end.channel.call("POST", path)).content
                case RoomToDistil():
                    self._light_ended.set_result(None)
                    if not can_distil_two(self.plan.block_bits):
                        await self._has_turn.wait()
                case SettledPool():
                    await self._has_turn.wait()

    async def _exchange(self, frame: bytes, earlier: Spared) -> bytes:
        if self._is_open:
            limit, patience = size_limit(self.plan), 30 + self.plan.block_bits / 500_000
            reply, his_time = await self._peer.exchange(self.id, frame, limit, patience)
        else:
            method, pads = self._context.authenticator.method, self._keys.pads
            start = pads.start if pads else 0
            opening = OpenRound(self.id, method, self.link.digest, start, frame, earlier)
            reply, his_time = await self._peer.open_round(opening)
            self._is_open = True
        self._sender.count_receivers(his_time)
        if self._laser:
            self._laser.write_off_lost_light()
        return reply

    async def _emit(self, train: Train) -> None:
        link = self._context.link
        if self._laser:
            await self._laser.fire(train.pulses / link.device.pulse_rate_hz)
        path = train_path(link.id, self.id, self._trains)
        self._trains += 1
        await self._end.channel.call("PUT", path, msgspec.msgpack.encode(train))
