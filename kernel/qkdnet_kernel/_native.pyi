"""Bit strings are packed least significant bit first. Bad input raises ValueError.

Seeds are 32 bytes. Lists of slots and of Cascade questions are gap-coded (see positions.rs).
"""

from collections.abc import Sequence
from typing import ClassVar, final

def set_portable(is_portable: bool) -> None:
    """Shun vector instructions from now on, so that tests can compare the two paths."""

@final
class Train:
    """Pulses whose bits, bases and intensities follow from a seed."""

    def __new__(
        cls,
        seed: bytes,
        pulses: int,
        key_basis_probability: float,
        intensity_probabilities: Sequence[float],
    ) -> Train: ...
    def look_up(self, slots: Sequence[int]) -> list[tuple[bool, bool, int]]:
        """Each slot's (bit, is in the key basis, intensity index)."""

    def sample(
        self,
        usual: Sequence[Sequence[tuple[float, int]]],
        afterpulsing: Sequence[Sequence[tuple[float, int]]],
        afterpulse_probability: float,
        dead_slots: int,
        seed: bytes,
    ) -> tuple[bytes, bytes]:
        """The clicks' slots, and a one-byte code for each.

        A table lists the (probability, code) of each way in which a pulse can click. There is one
        for each class of pulse, at index 4 * intensity + 2 * (is in the key basis) + bit.
        """

@final
class Emitter:
    """One end's pulses towards a station, whose choices and phases follow from a seed."""

    def __new__(cls, seed: bytes, probabilities: Sequence[float]) -> Emitter: ...
    def look_up(self, slots: bytes, pulses: int) -> tuple[bytes, bytes]:
        """Each slot's choice as a byte, and its phase as two bytes, in 65,536ths of a turn."""

    def interfere(
        self,
        other: Emitter,
        pulses: int,
        tables: Sequence[Sequence[Sequence[tuple[float, int]]]],
        seed: bytes,
    ) -> tuple[bytes, bytes]:
        """The announcements' slots, and a one-byte code for each.

        `tables` is by this end's choice, and within that by the other's. Each entry has a table,
        as in `Train.sample`, for each of some equal sectors of the phase difference.
        """

def gaussians(seed: bytes, count: int) -> bytes:
    """Standard normal numbers, as little-endian floats of 32 bits."""

def bit_plane(bytes: bytes, bit: int) -> bytes:
    """That bit of each byte, packed."""

def decode_slots(slots: bytes, pulses: int) -> list[int]: ...
def hash_search(
    key: bytes, length: int, digest: bytes, max_flips: int
) -> tuple[tuple[bytes, int] | None, int]:
    """The key with that SHA3-512 digest and its number of flips, if found; and the hashes tried."""

def test_bits(count: int, key_basis: bytes, bits: bytes) -> bytes:
    """The bits, with those in the key basis set to zero."""

@final
class Sifted:
    key: bytes
    length: int
    decoys: bytes  # whether each key bit had the second intensity, if that was asked for
    matches: bytes  # whether the bases agreed, at each click that was used
    clicks: int  # that were used
    # Key clicks, test clicks and test errors, by intensity and variant.
    tallies: list[list[tuple[int, int, int]]]
    pulses: int  # up to the last click that was used

@final
class Sifter:
    """The sender's side. It ignores the clicks that come after the block is full."""

    def __new__(cls, block_bits: int, marks_decoys: bool = False) -> Sifter: ...
    def add(
        self, train: Train, count: int, slots: bytes, planes: tuple[bytes, bytes, bytes, bytes]
    ) -> None:
        """The planes are the receiver's key basis, test bits and variants, and the sender's
        outcomes. The last two may be empty.
        """

    def finish(self) -> Sifted: ...

def sift_receiver(
    batches: Sequence[tuple[int, bytes, bytes]], matches: bytes, clicks: int
) -> tuple[bytes, int, int]:
    """From batches of (count, key basis, bits): (key, its length, test clicks)."""

@final
class CascadeResponder:
    def __new__(cls, key: bytes, length: int, seed: bytes) -> CascadeResponder: ...
    def answer(self, questions: bytes) -> bytes: ...
    @property
    def disclosed(self) -> int: ...

@final
class CascadeCorrector:
    def __new__(
        cls, key: bytes, length: int, seed: bytes, error_rate: float, is_efficient: bool
    ) -> CascadeCorrector: ...
    def step(self, answers: bytes) -> bytes:
        """Take the last questions' answers (empty at first); give the next (empty when done)."""

    def key(self) -> bytes: ...
    @property
    def is_searching(self) -> bool:
        """Whether an odd block will outlast the next step, which then begins no pass."""

    @property
    def corrections(self) -> int: ...
    @property
    def disclosed(self) -> int: ...

@final
class GaussianConcealer:
    """`qkdnet_core.reconciliation.gaussian` documents this class and the next."""

    SAMPLES_STEP: ClassVar[int]
    MOST_STEPS: ClassVar[int]
    def __new__(
        cls, samples: bytes, snr: float, public_seed: bytes, secret_seed: bytes
    ) -> GaussianConcealer: ...
    def answer(self, question: bytes) -> bytes: ...
    def finish(self, verdict: bytes) -> tuple[bytes, int, int, int, int]: ...

@final
class GaussianRecoverer:
    def __new__(
        cls, samples: bytes, slope: float, variance: float, snr: float, public_seed: bytes
    ) -> GaussianRecoverer: ...
    def step(self, answer: bytes) -> bytes | None: ...
    def verdict(self) -> bytes: ...
    def finish(self) -> tuple[bytes, int, int, int, int]: ...

@final
class LdpcResponder:
    MOST_QUESTIONS: ClassVar[int]
    def __new__(cls, key: bytes, length: int, seed: bytes) -> LdpcResponder: ...
    def answer(self, question: bytes) -> tuple[bytes, int]:
        """The bits that it discloses, and their number."""

@final
class LdpcCorrector:
    def __new__(cls, key: bytes, length: int, seed: bytes, error_rate: float) -> LdpcCorrector: ...
    def step(self, answer: bytes) -> bytes | None:
        """Take the last answer (empty at first); give the next question (None when done)."""

    def key(self) -> bytes: ...

@final
class KeyIds:
    """The IDs of keys from one master to one slave, in one epoch."""

    def __new__(cls, key: bytes) -> KeyIds: ...
    def name(self, start: int, size: int, count: int) -> list[str]:
        """Of `count` keys of `size` bytes that follow each other in a stream."""

    def locate(self, ids: Sequence[str]) -> list[tuple[int, int] | None]:
        """Each key's start and end, or None if its ID was not made with this key."""

def count_ones(packed: bytes) -> int: ...
def xor(left: bytes, right: bytes) -> bytes: ...
def toeplitz(key: bytes, length: int, seed: bytes, output_bits: int) -> bytes:
    """Hash with the Toeplitz matrix of a seed of `length + output_bits - 1` bits."""
