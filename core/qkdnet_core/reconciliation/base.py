"""The interface of a reconciler, which corrects the receiver's key to match the sender's."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

UNKNOWN_EFFICIENCY = 1.5  # what tuning and planning assume of one that states none


@dataclass(frozen=True)
class Block:
    """What both ends know of a sifted key before they reconcile it. All of it is public."""

    bits: int
    error_rate: float  # as the tests foretell it, above 0 and at most 0.5
    seed: bytes  # 32 bytes, new in each round


class Disclosure(NamedTuple):
    """Bits about the sender's key, packed. Each shortens the secret key by one."""

    packed: bytes
    bits: int


class Responder(Protocol):
    def answer(self, question: bytes) -> Disclosure:
        """Raises ValueError for a question that makes no sense."""


class Corrector(Protocol):
    def step(self, answer: bytes) -> bytes | None:
        """Takes the last answer, empty at first. Returns the next question, or None when done."""

    def key(self) -> bytes: ...


# It yields subsets of the block's positions, is sent for each whether the two keys' parities
# differ there, and returns for each position whether the keys differ. All are NumPy arrays.
Search = Generator[Any, Any, Any]


class Reconciler:
    """Finds where the two keys differ, from parities alone. Subclasses define `find_errors`.

    qkdnet computes each parity and counts it as disclosed. The built-in ones have both ends in
    the kernel, and so replace `responder` and `corrector` instead, which a plug-in cannot.
    """

    efficiency: ClassVar[float | None] = None  # what it usually discloses, over the Shannon limit
    most_round_trips: ClassVar[int] = 400  # a generous figure, for the Wegman–Carter reserve
    has_short_steps: ClassVar[bool] = False  # a few milliseconds in a block of two million bits
    fills_memory: ClassVar[bool] = False  # so no light is sent while it works on a large block
    name = ""

    def find_errors(self, block: Block) -> Search:
        """Both ends run it in step, so its only source of chance may be `block.seed`."""
        raise NotImplementedError

    @property
    def expected_efficiency(self) -> float:
        return self.efficiency or UNKNOWN_EFFICIENCY

    def efficiency_for(self, bits: int, error_rate: float) -> float:
        """What it usually discloses of such a block, over the Shannon limit."""
        return self.expected_efficiency

    def responder(self, key: bytes, block: Block) -> Responder:
        """The sender's end."""
        from qkdnet_core.reconciliation.parity_search import SearchResponder  # it needs NumPy

        return SearchResponder(self, key, block)

    def corrector(self, key: bytes, block: Block) -> Corrector:
        """The receiver's end."""
        from qkdnet_core.reconciliation.parity_search import SearchCorrector

        return SearchCorrector(self, key, block)

    def is_searching(self, corrector: Corrector) -> bool:
        """Whether its next step only goes on with the last questions, whatever the block's size."""
        return False
