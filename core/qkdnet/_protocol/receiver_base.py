"""What every receiver does, whatever the profile: collect clicks and answer messages."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, TypeVar

from qkdnet._physics.plan import Plan
from qkdnet._protocol import messages as m
from qkdnet._protocol.keys import SecretKey
from qkdnet._protocol.quantum import Clicks
from qkdnet._protocol.transcript import M, RoundAborted, RoundContext, Transcript


@dataclass(frozen=True)
class Measure:
    """Asks the driver for the clicks of the round's next train."""

    train_number: int
    key_basis_probability: float


T = TypeVar("T")
Steps = Generator[bytes | Measure, Any, T]


class _GivenUp(Exception):
    """The sender has ended the round without key."""


class ReceiverBase(ABC):
    """Call `step` with each frame, and with the clicks whenever it returns a `Measure`.

    Once `is_done`, store `key` if there is one, and only then send the last reply.
    """

    # How the sender may end the round at any point, and the answer to that.
    _giving_up: tuple[m.Message, m.Message]

    def __init__(self, context: RoundContext) -> None:
        self._context = context
        self.transcript = Transcript(context, "receiver")
        self.size_limit = 0
        self.is_done = False
        self.key: SecretKey | None = None
        self.placement = b""
        self.study_key: bytes | None = None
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

    @abstractmethod
    def _distil(self, plan: Plan, clicks: list[Clicks]) -> Steps[None]:
        """From the clicks until the sender's Finish has been read."""

    def _run(self) -> Steps[None]:
        plan = self.transcript.read((yield b""), m.Open).plan
        rules = self._context.link.rules
        usual = rules.plan(1, {name: knob[2] for name, knob in rules.knobs.items()})
        if not (
            0.5 <= plan.key_basis_probability < 1
            and 0 < plan.block_bits < 1 << 32
            and len(plan.intensities) == len(plan.intensity_probabilities) == len(usual.intensities)
            and (0.05 < plan.overlap < 0.99 if usual.overlap else plan.overlap == 0)
        ):
            raise RoundAborted("the sender's plan is impossible")
        self.size_limit = m.size_limit(plan)
        last: m.Message = m.Done()
        try:
            yield from self._distil(plan, (yield from self._measure(plan)))
        except _GivenUp:
            last = self._giving_up[1]
        frame = self.transcript.write(last)
        self.is_done = True
        yield frame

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

    def _answer(self, reply: m.Message, expected: type[M]) -> Steps[M]:
        """Sends `reply` and returns the sender's next message."""
        frame = yield self.transcript.write(reply)
        message: m.Message = self.transcript.read(frame, expected, type(self._giving_up[0]))
        if message == self._giving_up[0]:
            raise _GivenUp
        if not isinstance(message, expected):
            raise RoundAborted("the sender tried to finish before the key was verified")
        return message
