"""The receiver's (Bob's) side of a round. His key comes from his clicks and the messages alone."""

import hmac
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

from qkdnet._physics.finite_key import secret_bits
from qkdnet._physics.plan import Plan, Tally, total
from qkdnet._protocol import messages as m
from qkdnet._protocol.estimation import cascade_error_rate
from qkdnet._protocol.keys import ReconciledKey, SecretKey, SiftedKey, VerifiedKey
from qkdnet._protocol.quantum import Clicks
from qkdnet._protocol.transcript import M, RoundAborted, RoundContext, Transcript
from qkdnet_kernel import _native


@dataclass(frozen=True)
class Measure:
    """Asks the driver for the clicks of the round's next train."""

    train_number: int
    key_basis_probability: float


T = TypeVar("T")
Steps = Generator[bytes | Measure, Any, T]


class _EndedEarly(Exception):
    """The sender has ended the round without key, and her tag verified."""


class Receiver:
    """Call `step` with each frame, and with the clicks whenever it returns a `Measure`.

    Once `is_done`, store `key` if there is one, and only then send the last reply.
    """

    def __init__(self, context: RoundContext, stock: Callable[[], int]) -> None:
        self._context, self._stock = context, stock
        self.transcript = Transcript(context, "receiver")
        self.size_limit = 0
        self.is_done = False
        self.key: SecretKey | None = None
        self.placement = b""
        self._steps = self._run()
        next(self._steps)

    def step(self, event: bytes | Clicks) -> bytes | Measure:
        """Raises `RoundAborted`, after which the round is over for good."""
        try:
            return self._steps.send(event)
        except StopIteration:
            raise RoundAborted("the round is over") from None
        except ValueError as error:
            raise RoundAborted(f"the sender's message makes no sense: {error}") from None

    def _run(self) -> Steps[None]:
        plan = self.transcript.read((yield b""), m.Open).plan
        self.size_limit = m.size_limit(plan)
        try:
            clicks = yield from self._measure(plan)
            sifted, tallies, shuffle_seed = yield from self._sift(plan, clicks)
            reconciled, leaked_bits, corrections = yield from self._reconcile(
                sifted, tallies, shuffle_seed
            )
            verified, finish = yield from self._verify(reconciled, corrections)
            # The sender announces the length, since two platforms' logarithms may differ slightly.
            if finish.length > secret_bits(plan, tallies, leaked_bits) + 1e-3:
                raise RoundAborted("the sender announced a longer key than the bound allows")
            self.key, self.placement = (
                verified.amplify(finish.seed, finish.length),
                finish.placement,
            )
        except _EndedEarly:
            pass
        self.is_done = True
        yield self.transcript.write(m.Done())

    def _measure(self, plan: Plan) -> Steps[list[Clicks]]:
        batches: list[Clicks] = []
        reply: m.Message = m.Opened(self._context.randomness(32))
        collected = 0
        while collected < plan.clicks_needed:
            yield from self._answer(reply, m.Sent)
            clicks: Clicks = yield Measure(len(batches), plan.key_basis_probability)
            batches.append(clicks)
            collected += clicks.count
            reply = m.Clicked(clicks.count)
        yield from self._answer(reply, m.Announce)
        return batches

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

    def _answer(self, reply: m.Message, expected: type[M]) -> Steps[M]:
        """Sends `reply` and returns the sender's next message."""
        frame = yield self.transcript.write(reply)
        message: m.Message = self.transcript.read(frame, expected, m.Finish)
        if isinstance(message, m.Finish) and message.length == 0:
            raise _EndedEarly
        if not isinstance(message, expected):
            raise RoundAborted("the sender tried to finish before the key was verified")
        return message
