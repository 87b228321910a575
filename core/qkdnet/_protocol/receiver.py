"""The receiver's (Bob's) side of a secure round. His key comes from his clicks and the messages."""

import hmac
from collections.abc import Callable

from qkdnet._physics.finite_key import secret_bits
from qkdnet._physics.plan import Plan, Tally, total
from qkdnet._protocol import messages as m
from qkdnet._protocol.estimation import cascade_error_rate
from qkdnet._protocol.keys import ReconciledKey, SiftedKey, VerifiedKey
from qkdnet._protocol.quantum import Clicks
from qkdnet._protocol.receiver_base import ReceiverBase, Steps
from qkdnet._protocol.transcript import RoundAborted, RoundContext
from qkdnet_kernel import _native


class Receiver(ReceiverBase):
    _giving_up = (m.Finish(), m.Done())

    def __init__(self, context: RoundContext, stock: Callable[[], int]) -> None:
        super().__init__(context)
        self._stock = stock

    def _distil(self, plan: Plan, clicks: list[Clicks]) -> Steps[None]:
        sifted, tallies, shuffle_seed = yield from self._sift(plan, clicks)
        reconciled, leaked, corrections = yield from self._reconcile(sifted, tallies, shuffle_seed)
        verified, finish = yield from self._verify(reconciled, corrections)
        # The sender announces the length, since two platforms' logarithms may differ slightly.
        if finish.length > secret_bits(plan, tallies, leaked) + 1e-3:
            raise RoundAborted("the sender announced a longer key than the bound allows")
        self.key, self.placement = verified.amplify(finish.seed, finish.length), finish.placement

    def _sift(
        self, plan: Plan, clicks: list[Clicks]
    ) -> Steps[tuple[SiftedKey, list[Tally], bytes]]:
        batches = [
            m.Batch(c.slots, c.key_basis, _native.test_bits(c.count, c.key_basis, c.bits))
            for c in clicks
        ]
        sifted = yield from self._answer(m.Detections(batches), m.Sifted)
        key, length, tests = _native.sift_receiver(
            [(c.count, c.key_basis, c.bits) for c in clicks], sifted.matches, sifted.clicks
        )
        tallies = [Tally(*counts) for counts in sifted.tallies]
        if len(tallies) != len(plan.intensities) or total(tallies)[:2] != (length, tests):
            raise RoundAborted("the sender's counts do not match the bases that she announced")
        return SiftedKey(key, length), tallies, sifted.shuffle_seed

    def _reconcile(
        self, key: SiftedKey, tallies: list[Tally], shuffle_seed: bytes
    ) -> Steps[tuple[ReconciledKey, int, int]]:
        error_rate = cascade_error_rate(tallies)
        cascade = _native.CascadeCorrector(key.packed, key.length, shuffle_seed, error_rate)
        questions = cascade.step(b"")
        while questions:
            parities = yield from self._answer(m.Questions(questions), m.Parities)
            questions = cascade.step(parities.bits)
        return ReconciledKey(cascade.key(), key.length), cascade.disclosed, cascade.corrections

    def _verify(self, key: ReconciledKey, corrections: int) -> Steps[tuple[VerifiedKey, m.Finish]]:
        check = yield from self._answer(m.Reconciled(corrections), m.Verify)
        equal = hmac.compare_digest(key.verification_tag(check.seed), check.tag)
        finish = yield from self._answer(m.Verified(equal, self._stock()), m.Finish)
        if not equal:
            raise RoundAborted("the sender went on although the keys differ")
        return VerifiedKey(key.packed, key.length), finish
