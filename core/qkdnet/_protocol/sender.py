"""The sender's (Alice's) side of a secure round. Her sifted key is the reference."""

import math
from collections.abc import Callable

from qkdnet._physics.finite_key import VERIFICATION_BITS, secret_bits
from qkdnet._physics.plan import Plan, Tally, total
from qkdnet._protocol import messages as m
from qkdnet._protocol.estimation import is_hopeless, why_no_key
from qkdnet._protocol.keys import ReconciledKey, SiftedKey, VerifiedKey
from qkdnet._protocol.quantum import Train
from qkdnet._protocol.sender_base import NoKey, SenderBase, Steps
from qkdnet._protocol.transcript import RoundAborted, RoundContext
from qkdnet_kernel import _native

# From a key's size and the receiver's stock, in bytes: where the pool will put the key.
Placer = Callable[[int, int], bytes]


class Sender(SenderBase):
    def __init__(self, context: RoundContext, plan: Plan, place: Placer) -> None:
        super().__init__(context, plan)
        self._place = place

    def _give_up(self) -> Steps[m.Message]:
        return (yield from self._ask(m.Finish(), m.Done))

    def _distil(self, trains: list[tuple[Train, int]]) -> Steps[None]:
        sifted, tallies, announcement = yield from self._sift(trains)
        self._estimate(tallies)
        reconciled = yield from self._reconcile(sifted, announcement)
        verified, peer_stock = yield from self._verify(reconciled)
        yield from self._amplify(verified, tallies, peer_stock)

    def _sift(
        self, trains: list[tuple[Train, int]]
    ) -> Steps[tuple[SiftedKey, list[Tally], m.Sifted]]:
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
            raise NoKey(why_no_key(self._plan, tallies))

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
            raise NoKey("the two keys still differed after error correction")
        return VerifiedKey(key.packed, key.length), verdict.stock

    def _amplify(self, key: VerifiedKey, tallies: list[Tally], peer_stock: int) -> Steps[None]:
        self.stopwatch.enter("amplify")
        length = math.floor(secret_bits(self._plan, tallies, self._record.leaked_bits))
        if length < 1:
            raise NoKey(why_no_key(self._plan, tallies))
        seed = self._context.randomness(key.seed_bytes(length))
        placement = self._place(length // 8, peer_stock)
        yield from self._ask(m.Finish(length, seed, placement), m.Done)
        self.key, self.placement = key.amplify(seed, length), placement
        self._record.secret_bits = length
