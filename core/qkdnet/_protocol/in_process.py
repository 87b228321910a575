"""Drives both parties of a round in one process."""

import hashlib
import itertools
from collections.abc import Callable

from qkdnet._protocol.quantum import Clicks, Train
from qkdnet._protocol.receiver_base import Measure, ReceiverBase
from qkdnet._protocol.record import RoundRecord
from qkdnet._protocol.sender_base import SenderBase
from qkdnet._protocol.transcript import RoundAborted

# From a train and the receiver's key-basis probability: his clicks.
QuantumChannel = Callable[[Train, float], Clicks]
ClassicalChannel = Callable[[bytes], bytes]


def run_round(
    sender: SenderBase, receiver: ReceiverBase, measure: QuantumChannel, carry: ClassicalChannel
) -> RoundRecord:
    try:
        outgoing = sender.step()
        while outgoing:
            reply = receiver.step(carry(outgoing.frame))
            while isinstance(reply, Measure):
                if outgoing.train is None:
                    raise RoundAborted("the receiver waited for a train that was never sent")
                reply = receiver.step(measure(outgoing.train, reply.key_basis_probability))
            sender.stopwatch.count_as_authentication(receiver.transcript.take_authentication_time())
            outgoing = sender.step(carry(reply))
    except RoundAborted as reason:
        return sender.record(abort_reason=str(reason))
    return sender.record()


def seeded_randomness(seed: int, purpose: str) -> Callable[[int], bytes]:
    """A repeatable stream for simulations and tests. No service ever uses one."""
    calls = itertools.count()
    return lambda size: hashlib.shake_128(f"{seed}/{purpose}/{next(calls)}".encode()).digest(size)
