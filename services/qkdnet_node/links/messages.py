"""What a link's two nodes say to each other outside the rounds."""

from typing import Annotated, Literal

import msgspec

from qkdnet_core.wire import Count
from qkdnet_node.sessions import Spared

# Enough for a handshake or an opener with the largest signature, SPHINCS+-256f's 49,856 bytes.
SESSION_MESSAGE_LIMIT = 64 << 10
TIME_HEADER = "x-receivers-seconds"  # of the processor in all, then signing, then verifying


class Introduction(msgspec.Struct):
    """Comes before a handshake. Only the receiver's has a `challenge`."""

    certificate: bytes
    public_keys: dict[str, bytes]
    challenge: bytes = b""


class OpenRound(msgspec.Struct, tag="open"):
    """It ends all rounds but the spared one."""

    round_id: str
    method: str
    settings: str
    reserve_start: Count
    frame: bytes
    sparing: Spared = ()


class Collect(msgspec.Struct, tag="collect"):
    """On an outside link: the receiver is to fetch these keys, and store them if they agree."""

    key_ids: Annotated[list[str], msgspec.Meta(min_length=1, max_length=1024)]
    placement: bytes
    seed: bytes
    check: bytes
    tag: bytes = b""
    sparing: tuple[()] = ()


class Collected(msgspec.Struct):
    """After `away` or `late` it is worth offering the same keys again."""

    outcome: Literal["stored", "different", "missing", "late", "away"]
    reason: str = ""
    tag: bytes = b""


def train_path(link_id: str, round_id: str, number: int) -> tuple[str, ...]:
    return ("links", link_id, "trains", f"{round_id}-{number}")
