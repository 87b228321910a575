"""The two parties for a link's profile."""

from collections.abc import Callable

from qkdnet._physics.plan import Plan
from qkdnet._protocol.receiver import Receiver
from qkdnet._protocol.receiver_base import ReceiverBase
from qkdnet._protocol.sender import Placer, Sender
from qkdnet._protocol.sender_base import SenderBase
from qkdnet._protocol.transcript import RoundContext


def new_sender(context: RoundContext, plan: Plan, place: Placer) -> SenderBase:
    if context.link.is_study:
        from qkdnet._protocol.study import StudySender  # only studies need NumPy

        return StudySender(context, plan)
    return Sender(context, plan, place)


def new_receiver(context: RoundContext, stock: Callable[[], int]) -> ReceiverBase:
    if context.link.is_study:
        from qkdnet._protocol.study import StudyReceiver

        return StudyReceiver(context)
    return Receiver(context, stock)
