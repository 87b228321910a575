"""One round in this process, with the services' own protocol and channel code."""

import math
import os
import time
from dataclasses import dataclass

from qkdnet_core.auth.credentials import throwaway_authenticators
from qkdnet_core.fibre.measurement import measure
from qkdnet_core.physics.plan import Plan
from qkdnet_core.physics.tuning import tuned_plan
from qkdnet_core.randomness import Randomness, seeded_randomness
from qkdnet_core.rounds.context import RoundContext
from qkdnet_core.rounds.errors import PluginError
from qkdnet_core.rounds.faults import FaultyWire
from qkdnet_core.rounds.in_process import ClassicalChannel, run_round
from qkdnet_core.rounds.receiver import Receiver
from qkdnet_core.rounds.record import RoundRecord
from qkdnet_core.rounds.sender import Sender, unrun_record
from qkdnet_core.rounds.timing import REALTIME_TRAIN_SECONDS
from qkdnet_core.settings.model import Link, Medium, RoundSettings
from qkdnet_lab.planning.progress import Report, unreported


@dataclass(frozen=True)
class Simulation:
    link: Link
    record: RoundRecord
    sender: Sender | None = None  # there are no parties if a plug-in failed before the round
    receiver: Receiver | None = None

    @property
    def keys_match(self) -> bool:
        if not (self.sender and self.receiver):
            return False
        own, peers = (party.key or party.study_key for party in (self.sender, self.receiver))
        return own is not None and own == peers

    @property
    def rates(self) -> dict[str, float]:
        """Net of the tags' key, and with a study's bits. Only the last depends on the processor."""
        record = self.record
        bits = record.net_bits + record.study_bits
        modelled = record.seconds_on(self.link, with_processing=False)
        divisors = {
            "bits_per_pulse": record.pulses,
            "modelled_key_rate_bps": modelled,
            "key_rate_bps": modelled,
            "link_rate_bps": record.seconds_on(self.link),
        }
        return {name: bits / by if record.pulses else 0.0 for name, by in divisors.items()}


def simulate(
    link: Link,
    seed: int | None,
    plan: Plan | None = None,
    wire: ClassicalChannel | None = None,
    at_seconds: float = 0.0,
    report: Report = unreported,
) -> Simulation:
    def randomness(purpose: str) -> Randomness:
        return os.urandom if seed is None else seeded_randomness(seed, purpose)

    round_id, nature = randomness("round")(16).hex(), randomness("channel")
    try:
        plan, reserve_bytes = plan or tuned_plan(link, at_seconds), link.auth_reserve_bits // 8
        authenticators = throwaway_authenticators(link.auth, randomness("tags"), reserve_bytes)
    except PluginError as error:
        return Simulation(link, unrun_record(link, round_id, link.auth, plan, at_seconds, error))
    clocks = time.monotonic, time.thread_time
    sending, receiving = (
        RoundContext(
            link.part(RoundSettings),
            round_id,
            authenticator,
            randomness(role),
            *clocks,
            at_seconds,
            REALTIME_TRAIN_SECONDS if link.pays_for_each_message else math.inf,
        )
        for role, authenticator in zip(("sender", "receiver"), authenticators, strict=True)
    )
    sender = Sender(sending, plan, place=lambda size, stock: b"")
    receiver = Receiver(receiving, stock=lambda: 0)
    medium = link.part(Medium)
    carry = wire or FaultyWire(link, randomness("wire")).carry

    def carry_and_report(frame: bytes) -> bytes:
        lit, decoded = sender.transmission.share_done, sender.reconciled_share or 0.0
        report(0.2 * lit + 0.8 * decoded if link.is_continuous else lit)
        return carry(frame)

    record = run_round(
        sender,
        receiver,
        measure=lambda train, reception: measure(medium, train, reception, nature(32)),
        carry=carry_and_report,
    )
    return Simulation(link, record, sender, receiver)
