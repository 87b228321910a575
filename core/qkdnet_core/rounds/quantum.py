"""What crosses the quantum channel."""

from typing import Annotated, NamedTuple

import msgspec

import qkdnet_kernel as kernel
from qkdnet_core.physics.knowledge import Notes
from qkdnet_core.physics.plan import Plan
from qkdnet_core.wire import Count

# One train is simulated in one piece, so these bound the channel's time and memory.
MAX_TRAIN_CLICKS = {"sampler": 4_000_000, "qiskit": 8_000}
MAX_TRAIN_PULSES = 1 << 60


class Train(msgspec.Struct, frozen=True):
    """The sender's pulses. The seed fixes each one's bit, basis and intensity."""

    seed: Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
    pulses: Annotated[int, msgspec.Meta(gt=0, le=MAX_TRAIN_PULSES)]
    plan: Plan
    # Its middle, on the link's clock.
    at_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e30)] = 0.0

    def expand(self) -> kernel.Train:
        plan = self.plan
        return kernel.Train(
            self.seed, self.pulses, plan.key_basis_probability, plan.intensity_probabilities
        )

    def __repr__(self) -> str:
        return f"Train({self.pulses} pulses)"


class CounterTrain(msgspec.Struct, frozen=True):
    """The receiver's pulses towards a station. There is one in each slot of the sender's train."""

    seed: Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
    plan: Plan

    def __repr__(self) -> str:
        return "CounterTrain()"


# How the receiver meets a train: with his probability for the key basis, or with light of his own.
Reception = Annotated[float, msgspec.Meta(ge=0, le=1)] | CounterTrain


class Clicks(msgspec.Struct, frozen=True):
    """What the receiver saw of one train: where he clicked, in which basis, and which bit.

    From a station, `bits` is what it announced. With Gaussian modulation every pulse counts, and
    `bits` says which quadrature a homodyne detector measured.
    """

    count: Count
    slots: bytes
    key_basis: bytes
    bits: bytes
    variants: bytes = b""
    samples: bytes = b""  # each quadrature that he measured, as floats of 32 bits

    def __repr__(self) -> str:
        return f"Clicks({self.count})"


class Measured(NamedTuple):
    """All that comes of a train. Each part goes to a different place."""

    clicks: Clicks
    sender_bits: bytes  # her outcome at each click, if the source makes pairs
    eve_notes: Notes

    def __repr__(self) -> str:
        return f"Measured({self.clicks.count})"
