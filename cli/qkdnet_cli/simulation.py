"""One round in this process, with the services' own protocol and channel code."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from qkdnet._auth.credentials import throwaway_authenticators
from qkdnet._network.model import Link
from qkdnet._physics.plan import Plan
from qkdnet._physics.tuning import tuned_plan
from qkdnet._protocol.faults import FaultyWire
from qkdnet._protocol.in_process import ClassicalChannel, run_round, seeded_randomness
from qkdnet._protocol.profiles import new_receiver, new_sender
from qkdnet._protocol.receiver_base import ReceiverBase
from qkdnet._protocol.record import RoundRecord
from qkdnet._protocol.sender_base import SenderBase
from qkdnet._protocol.transcript import RoundContext
from qkdnet_channel.fibre import measure


@dataclass(frozen=True)
class Simulation:
    record: RoundRecord
    sender: SenderBase
    receiver: ReceiverBase

    @property
    def keys_match(self) -> bool:
        own, peers = (party.key or party.study_key for party in (self.sender, self.receiver))
        return own is not None and own == peers


def simulate(
    link: Link, seed: int | None, plan: Plan | None = None, wire: ClassicalChannel | None = None
) -> Simulation:
    def randomness(purpose: str) -> Callable[[int], bytes]:
        return os.urandom if seed is None else seeded_randomness(seed, purpose)

    link = link.model_copy(update={"pace": "max"})
    round_id, nature = randomness("round")(16).hex(), randomness("channel")
    sending, receiving = (
        RoundContext(link, round_id, authenticator, randomness(role), time.monotonic)
        for role, authenticator in zip(
            ("sender", "receiver"), throwaway_authenticators(link.auth), strict=True
        )
    )
    sender = new_sender(sending, plan or tuned_plan(link), place=lambda size, stock: b"")
    receiver = new_receiver(receiving, stock=lambda: 0)
    record = run_round(
        sender,
        receiver,
        measure=lambda train, bias: measure(link, train, bias, nature(32)),
        carry=wire or FaultyWire(link, randomness("wire")).carry,
    )
    return Simulation(record, sender, receiver)
