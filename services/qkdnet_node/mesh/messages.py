"""What nodes say to their neighbours, over mutual TLS, and to distant nodes through them."""

from typing import Annotated, Literal

import msgspec

from qkdnet_core.settings.model import MOST_HOPS
from qkdnet_core.wire import Count

MOST_BLOCK_BYTES = 256 << 10
TAG_KEY_BYTES = 32  # what a block costs each link beyond its own size
MOST_LEASES, MOST_LEASE_KEYS = 16, 128
MOST_PRESSURE = 10

Path = Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=MOST_HOPS + 1)]


class Congestion(msgspec.Struct, frozen=True, array_like=True, order=True):
    """`pressure` is how far a link's use has run ahead of its rounds."""

    pressure: Annotated[int, msgspec.Meta(ge=0, le=MOST_PRESSURE)] = 0
    kept_bytes: Count = 0  # of each end's stock, which no detour may take


class LinkOffer(msgspec.Struct, frozen=True, array_like=True):
    """One direction of a link, as the node that would spend its key sees it."""

    stock_bytes: Count  # rounded down to a power of four, so that it seldom changes
    is_producing: bool  # only a link's sender can know that it is not
    delay_seconds: Annotated[float, msgspec.Meta(ge=0, le=60)]
    congestion: Congestion = Congestion()  # only the sender knows this too


class Advert(msgspec.Struct, frozen=True):
    """A node's signed word on the neighbours that answer it."""

    origin: str
    serial: Count
    incarnation: bytes  # new after a restart or a reset, when its pools may have changed
    neighbours: dict[str, LinkOffer]


class News(msgspec.Struct, frozen=True):
    """Signed documents that the receiver is not known to have. Without any, it is a heartbeat."""

    incarnation: bytes
    revocations: bytes | None = None
    certificates: list[bytes] = []
    adverts: list[bytes] = []


class PadPiece(msgspec.Struct, frozen=True, array_like=True):
    lease: str  # the ID of its first key
    start: Count
    end: Count


LeaseIds = Annotated[list[str], msgspec.Meta(min_length=1, max_length=MOST_LEASE_KEYS)]


class Pads(msgspec.Struct, frozen=True, array_like=True):
    """Where a block's pad lies, and the keys of the leases that the neighbour may not have yet."""

    pieces: Annotated[list[PadPiece], msgspec.Meta(min_length=1, max_length=MOST_LEASES)]
    new_leases: Annotated[list[LeaseIds], msgspec.Meta(max_length=MOST_LEASES)]


class PaddedBlock(msgspec.Struct, frozen=True):
    """A block of key on one link. Its pad's first 32 bytes key the tag, and the rest hide it."""

    pads: Pads
    padded: bytes
    tag: bytes


class Envelope(msgspec.Struct, frozen=True):
    path: Path
    seconds: Annotated[float, msgspec.Meta(le=600)]  # that its sender will wait for the answer
    message: bytes
    padded_block: PaddedBlock | None


class Delivered(msgspec.Struct, frozen=True, tag=True):
    message: bytes
    # The bytes that each link of the path could carry now.
    supplies: tuple[Count, ...] = ()


class Failure(msgspec.Struct, frozen=True, tag=True):
    """`hop` is the link at fault. Without one, the destination refused."""

    kind: Literal["down", "drained", "session", "refused"]
    reason: str
    hop: tuple[str, str] | None = None


class ChallengeRequest(msgspec.Struct, tag=True):
    certificate: bytes


class Hello(msgspec.Struct, tag=True):
    hello: bytes


class Sealed(msgspec.Struct, tag=True):
    """A `Sync` or a `Deposit`, under the two ends' session."""

    request: bytes


class Deposit(msgspec.Struct, tag="deposit"):
    placement: bytes
    nonce: bytes
    block_tag: bytes
    mixed: bool
