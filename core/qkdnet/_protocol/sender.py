"""The sender's (Alice's) side of a round. Her sifted key is the reference."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import TypeVar

from qkdnet._physics.finite_key import VERIFICATION_BITS, secret_bits
from qkdnet._physics.plan import Plan, Tally, total
from qkdnet._protocol import messages as m
from qkdnet._protocol.estimation import is_hopeless, why_no_key
from qkdnet._protocol.keys import ReconciledKey, SecretKey, SiftedKey, VerifiedKey
from qkdnet._protocol.quantum import Train
from qkdnet._protocol.record import IntensityRecord, Outcome, RoundRecord, Stopwatch
from qkdnet._protocol.transcript import M, RoundAborted, RoundContext, Transcript
from qkdnet._protocol.transmission import Transmission
from qkdnet_kernel import _native


@dataclass(frozen=True)
class Outgoing:
    """A frame for the receiver. If there is a train, it goes into the channel first."""

    frame: bytes
    train: Train | None = None


T = TypeVar("T")
Steps = Generator[Outgoing, bytes, T]

# From a key's size and the receiver's stock, in bytes: where the pool will put the key.
Placer = Callable[[int, int], bytes]


class _NoKey(Exception):
    """The round ran properly and has no key to give."""


class Sender:
    """Call `step` with each reply until it returns None. `key` is then set, if there is one."""

    def __init__(self, context: RoundContext, plan: Plan, place: Placer) -> None:
        self._context, self._plan, self._place = context, plan, place
        self._transcript = Transcript(context, "sender")
        self._record = _blank_record(context, plan)
        self._steps = self._run()
        self.stopwatch = Stopwatch(context.clock)
        self.transmission = Transmission(context.link, plan)
        self.key: SecretKey | None = None
        self.placement = b""

    def step(self, reply: bytes | None = None) -> Outgoing | None:
        """Raises `RoundAborted`, after which the round is over for good."""
        try:
            return next(self._steps) if reply is None else self._steps.send(reply)
        except StopIteration:
            return None
        except ValueError as error:
            raise RoundAborted(f"the receiver's message makes no sense: {error}") from None

    def record(self, abort_reason: str | None = None) -> RoundRecord:
        self.stopwatch.enter(self.stopwatch.stage)
        record = self._record.model_copy(deep=True)
        if abort_reason:
            record.outcome, record.reason, record.secret_bits = "aborted", abort_reason, 0
        record.round_trips = (self._transcript.messages + 1) // 2
        record.classical_bytes, record.signatures = self._transcript.bytes, self._transcript.tags
        record.modelled_seconds = record.pulses / self._context.link.device.pulse_rate_hz
        record.stage_seconds = dict(self.stopwatch.seconds)
        record.wall_seconds = sum(record.stage_seconds.values())
        return record

    def _run(self) -> Steps[None]:
        yield from self._ask(m.Open(self._plan), m.Opened)
        try:
            trains = yield from self._transmit()
            sifted, tallies, announcement = yield from self._sift(trains)
            self._estimate(tallies)
            reconciled = yield from self._reconcile(sifted, announcement)
            verified, peer_stock = yield from self._verify(reconciled)
            yield from self._amplify(verified, tallies, peer_stock)
        except _NoKey as reason:
            yield from self._ask(m.Finish(), m.Done)
            self._conclude("no-key", str(reason))

    def _transmit(self) -> Steps[list[tuple[Train, int]]]:
        trains, progress = [], self.transmission
        while not progress.is_complete:
            train = Train(self._context.randomness(32), progress.next_train_pulses(), self._plan)
            clicked = yield from self._ask(m.Sent(), m.Clicked, train=train)
            trains.append((train, clicked.count))
            progress.add(train.pulses, clicked.count)
            self._record.pulses, self._record.detections = progress.pulses, progress.clicks
            if progress.darkness:
                raise _NoKey(progress.darkness)
        return trains

    def _sift(
        self, trains: list[tuple[Train, int]]
    ) -> Steps[tuple[SiftedKey, list[Tally], m.Sifted]]:
        self.stopwatch.enter("sift")
        detections = yield from self._ask(m.Announce(), m.Detections)
        batches = [
            (train.expand(), count, batch.slots, batch.key_basis, batch.test_bits)
            for (train, count), batch in zip(trains, detections.batches, strict=True)
        ]
        key, length, matches, clicks, counts, pulses = _native.sift_sender(
            self._plan.block_bits, batches
        )
        counts = counts[: len(self._plan.intensities)]
        record = self._record
        record.pulses, record.detections, record.sifted_bits = pulses, clicks, length
        for entry, count in zip(record.intensities, counts, strict=True):
            entry.key_clicks, entry.test_clicks, entry.test_errors = count
        announcement = m.Sifted(clicks, matches, counts, self._context.randomness(32))
        return SiftedKey(key, length), [Tally(*count) for count in counts], announcement

    def _estimate(self, tallies: list[Tally]) -> None:
        self.stopwatch.enter("estimate")
        _, tests, errors = total(tallies)
        self._record.qber = self._record.test_qber = errors / tests if tests else None
        if is_hopeless(self._plan, tallies):
            raise _NoKey(why_no_key(self._plan, tallies))

    def _reconcile(self, key: SiftedKey, announcement: m.Sifted) -> Steps[ReconciledKey]:
        self.stopwatch.enter("reconcile")
        cascade = _native.CascadeResponder(key.packed, key.length, announcement.shuffle_seed)
        reply: m.Message = yield from self._ask(announcement, m.Questions)
        while isinstance(reply, m.Questions):
            if not reply.positions:
                raise RoundAborted("the receiver asked for no parities")
            parities = m.Parities(cascade.answer(reply.positions))
            self._record.leaked_bits = cascade.disclosed
            reply = yield from self._ask(parities, m.Questions, m.Reconciled)
        assert isinstance(reply, m.Reconciled)
        self._record.qber = min(1.0, reply.corrections / key.length)
        return ReconciledKey(key.packed, key.length)

    def _verify(self, key: ReconciledKey) -> Steps[tuple[VerifiedKey, int]]:
        self.stopwatch.enter("verify")
        seed = self._context.randomness(key.seed_bytes(VERIFICATION_BITS))
        verdict = yield from self._ask(m.Verify(seed, key.verification_tag(seed)), m.Verified)
        if not verdict.equal:
            raise _NoKey("the two keys still differed after error correction")
        return VerifiedKey(key.packed, key.length), verdict.stock

    def _amplify(self, key: VerifiedKey, tallies: list[Tally], peer_stock: int) -> Steps[None]:
        self.stopwatch.enter("amplify")
        length = math.floor(secret_bits(self._plan, tallies, self._record.leaked_bits))
        if length < 1:
            raise _NoKey(why_no_key(self._plan, tallies))
        seed = self._context.randomness(key.seed_bytes(length))
        placement = self._place(length // 8, peer_stock)
        yield from self._ask(m.Finish(length, seed, placement), m.Done)
        self.key, self.placement = key.amplify(seed, length), placement
        self._record.secret_bits = length
        self._conclude("key", None)

    def _conclude(self, outcome: Outcome, reason: str | None) -> None:
        self._record.outcome, self._record.reason = outcome, reason
        self.stopwatch.enter("deposit")

    def _ask(self, message: m.Message, *expected: type[M], train: Train | None = None) -> Steps[M]:
        spent = self._transcript.authentication_seconds
        frame = yield Outgoing(self._transcript.write(message), train)
        reply = self._transcript.read(frame, *expected)
        self.stopwatch.count_as_authentication(self._transcript.authentication_seconds - spent)
        return reply


def _blank_record(context: RoundContext, plan: Plan) -> RoundRecord:
    link, source = context.link, zip(plan.intensities, plan.intensity_probabilities, strict=True)
    return RoundRecord(
        link=link.id,
        round_id=context.round_id,
        backend=link.backend,
        protocol=link.protocol,
        auth=context.authenticator.method,
        auth_schedule=link.auth_schedule,
        key_basis_probability=plan.key_basis_probability,
        intensities=[IntensityRecord(mu=mu, probability=share) for mu, share in source],
    )
