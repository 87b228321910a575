"""What a round's stages see of their party: its settings, its messages and its results.

A stage is a generator. It calls `say` with its next message, and `hear` sends that and waits for
the answer. So one stage's last word can be answered by the next stage's first.
"""

from collections.abc import Callable, Generator
from typing import Any, TypeVar

from qkdnet_core.physics.plan import Plan
from qkdnet_core.rounds import messages as m
from qkdnet_core.rounds.context import RoundContext
from qkdnet_core.rounds.errors import BadMessage
from qkdnet_core.rounds.keys import SecretKey
from qkdnet_core.rounds.quantum import Train
from qkdnet_core.rounds.record import RoundRecord, Stopwatch
from qkdnet_core.rounds.transcript import M, Role, Transcript
from qkdnet_core.rounds.transmission import Transmission
from qkdnet_core.rounds.waits import ReceiversWait, Reply, SendersWait

T = TypeVar("T")
SenderSteps = Generator[SendersWait, Any, T]
ReceiverSteps = Generator[ReceiversWait, Any, T]
# From a key's size and the receiver's stock, in bytes: where the pool will put the key.
Placer = Callable[[int, int], bytes]


class GivenUp(Exception):
    """The sender has ended the round without key."""


class _Side:
    plan: Plan
    _next_message: m.Message

    def __init__(self, context: RoundContext, role: Role) -> None:
        self.link, self.randomness = context.link, context.randomness
        self.transcript = Transcript(context, role)
        self.key: SecretKey | None = None
        self.placement = b""
        self.study_key: bytes | None = None

    def say(self, message: m.Message) -> None:
        self._next_message = message

    def _frame(self) -> bytes:
        """The message is let go, since it may be large."""
        frame = self.transcript.write(self._next_message)
        del self._next_message
        return frame


class SenderSide(_Side):
    def __init__(
        self, context: RoundContext, plan: Plan, place: Placer, record: RoundRecord
    ) -> None:
        super().__init__(context, "sender")
        self.plan, self.place, self.record = plan, place, record
        self.stopwatch = Stopwatch(context.clock)
        self.transmission = Transmission(
            context.link, plan, context.link_seconds, context.longest_train_seconds
        )
        self.hash_seed = context.hash_seeds or context.randomness
        self.distilling_trips = 0
        self.reconciled_share: float | None = None  # for displays, where that stage is long

    def hear(
        self, *expected: type[M], train: Train | None = None, quick_bytes: float = 0
    ) -> SenderSteps[M]:
        self.distilling_trips += not isinstance(self._next_message, m.Open | m.Sent)
        reply = self.transcript.read((yield Reply(self._frame(), train, quick_bytes)), *expected)
        self.stopwatch.count_as_authentication(self.transcript.take_authentication_time())
        return reply

    def ask(self, message: m.Message, *expected: type[M]) -> SenderSteps[M]:
        self.say(message)
        return (yield from self.hear(*expected))


class ReceiverSide(_Side):
    """`giving_up` is the message with which the sender may end the round at any point."""

    def __init__(
        self, context: RoundContext, stock: Callable[[], int], giving_up: m.Message
    ) -> None:
        super().__init__(context, "receiver")
        self.stock, self._giving_up = stock, giving_up
        self.size_limit = 0
        self.is_done = False

    def hear(self, *expected: type[M], quick_bytes: float = 0) -> ReceiverSteps[M]:
        frame = yield Reply(self._frame(), quick_bytes=quick_bytes)
        message: m.Message = self.transcript.read(frame, *expected, type(self._giving_up))
        if message == self._giving_up:
            raise GivenUp
        if not isinstance(message, expected):
            raise BadMessage("the sender tried to finish before the key was verified")
        return message

    def answer(self, reply: m.Message, *expected: type[M]) -> ReceiverSteps[M]:
        self.say(reply)
        return (yield from self.hear(*expected))
