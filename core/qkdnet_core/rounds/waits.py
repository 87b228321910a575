"""What a party's state machine can wait for. Its driver provides that, and then steps it again."""

from dataclasses import dataclass

from qkdnet_core.rounds.quantum import Reception, Train


@dataclass(frozen=True)
class Reply:
    """The peer's answer to this frame. If there is a train, it goes into the channel first."""

    frame: bytes
    train: Train | None = None
    quick_bytes: float = 0  # after a shorter answer, the next step is not worth a thread


@dataclass(frozen=True)
class OwnOutcomes:
    """The sender's bits, from the train of pairs that has just gone."""


@dataclass(frozen=True)
class RoomToDistil:
    """The light has ended, so the next round's can begin. This one now needs memory."""


@dataclass(frozen=True)
class SettledPool:
    """The next messages depend on the pool, so every earlier round must be over."""


@dataclass(frozen=True)
class Measurement:
    """The receiver's clicks, from the round's next train."""

    train_number: int
    reception: Reception


SendersWait = Reply | OwnOutcomes | RoomToDistil | SettledPool
ReceiversWait = Reply | Measurement
