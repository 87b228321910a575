"""What a link's two nodes say under their session's MAC, outside the rounds."""

import msgspec

from qkdnet._auth.session import Session
from qkdnet_kms.agreement import Report
from qkdnet_kms.pool import NewEpoch

# Enough for a handshake or an opener with the largest signature, SPHINCS+-256f's 49,856 bytes.
SESSION_MESSAGE_LIMIT = 64 << 10
AUTHENTICATION_TIME_HEADER = "x-authentication-seconds"
REFUSED_SESSION = 401


class Sync(msgspec.Struct, tag="sync"):
    """Settles the last deposit and shares the pool's figures, or starts a new epoch."""

    report: Report | None
    new_epoch: bytes | None = None


class Synced(msgspec.Struct):
    report: Report | None
    in_step: bool
    settings: str


class OpenRound(msgspec.Struct, tag="open"):
    round_id: str
    method: str
    settings: str
    frame: bytes


def new_epoch(session: Session, epoch_id: bytes) -> NewEpoch:
    """The key behind an epoch's key IDs comes from the session, and never crosses the wire."""
    return NewEpoch(epoch_id, session.derive_key(b"key IDs/" + epoch_id))


def train_path(link_id: str, round_id: str, number: int) -> tuple[str, ...]:
    return ("links", link_id, "trains", f"{round_id}-{number}")
