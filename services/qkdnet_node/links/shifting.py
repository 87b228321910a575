"""Moves stock from one half of a link's pool to the other.

One end issues it and the other claims it, as applications would, so no byte can be issued twice.
Both then store it as a new block. No key crosses the wire, and a failure wastes only that block.
"""

from typing import Annotated

import msgspec

from qkdnet_core.auth.methods import Mac, authenticate, statement
from qkdnet_core.auth.session import Session
from qkdnet_core.rounds.keys import SecretKey, secret_key
from qkdnet_core.wire import decode
from qkdnet_kms.errors import NotYours, OutOfStep, Shortage, UnknownKey
from qkdnet_kms.key_id import MOST_KEY_BYTES, ServedKey
from qkdnet_kms.pool import Pool
from qkdnet_node.sessions import Leader, Spared, Transport

_MOST_KEYS = 512
MOST_SHIFT_BYTES = _MOST_KEYS * MOST_KEY_BYTES
LEAST_SHIFT_BYTES = 64
_FROM_SENDER = ("~shift/sender", "~shift/receiver")  # no SAE's name can start so
_FROM_RECEIVER = ("~shift/receiver", "~shift/sender")

_KeyIds = Annotated[list[str], msgspec.Meta(max_length=_MOST_KEYS)]


class Shift(msgspec.Struct, tag="shift"):
    """The sender gives `key_ids`, or with none asks for about `size` bytes. It spares one round."""

    placement: bytes
    size: Annotated[int, msgspec.Meta(ge=LEAST_SHIFT_BYTES, le=MOST_SHIFT_BYTES)]
    key_ids: _KeyIds
    tag: bytes
    sparing: Spared = ()


class Shifted(msgspec.Struct):
    """With no `key_ids`, the receiver has too little to give, and nothing has changed."""

    key_ids: _KeyIds
    tag: bytes = b""


async def lead_shift(
    pool: Pool, leader: Leader, transport: Transport, to_sender: int, sparing: Spared
) -> int:
    """Straight after a sync, and another must confirm it. A negative amount goes to the receiver.

    Returns the bytes that moved.
    """
    count, each = _in_keys(abs(to_sender))
    size, keys = count * each, []
    session = await leader.session(transport)
    if to_sender < 0:
        try:
            keys = await pool.issuer.issue(*_FROM_SENDER, count, each)
        except Shortage:
            return 0
    placement = pool.placement(0, *((0, size) if keys else (size, 0)))
    ids = [key.id for key in keys]
    tag = _mac(session).tag(statement("order", placement, *ids))
    _, reply = await leader.call(transport, Shift(placement, abs(to_sender), ids, tag, sparing))
    if not (answer := decode(reply, Shifted)).key_ids:
        return 0
    said = statement("stored", placement, *answer.key_ids)
    proof = authenticate(_mac(session), said, answer.tag)
    block = _joined(keys or await _claim(pool, _FROM_RECEIVER, answer.key_ids))
    await _store(pool, secret_key(block, 8 * len(block), proof), placement, as_sender=True)
    return size


async def follow_shift(pool: Pool, session: Session, shift: Shift) -> bytes:
    said = statement("order", shift.placement, *shift.key_ids)
    proof = authenticate(_mac(session), said, shift.tag)
    try:
        keys = await (
            _claim(pool, _FROM_SENDER, shift.key_ids)
            if shift.key_ids
            else pool.issuer.issue(*_FROM_RECEIVER, *_in_keys(shift.size))
        )
    except Shortage:
        return msgspec.msgpack.encode(Shifted([]))
    block, ids = _joined(keys), [key.id for key in keys]
    await _store(pool, secret_key(block, 8 * len(block), proof), shift.placement, as_sender=False)
    tag = _mac(session).tag(statement("stored", shift.placement, *ids))
    return msgspec.msgpack.encode(Shifted(ids, tag))


def _in_keys(size: int) -> tuple[int, int]:
    """How many, and of what size. Both ends must start from one `size`, since it rounds down."""
    count = -(-size // MOST_KEY_BYTES)
    return count, size // count


async def _claim(pool: Pool, users: tuple[str, str], ids: list[str]) -> list[ServedKey]:
    try:
        return await pool.claim(*users, ids, ())
    except (UnknownKey, NotYours):
        raise OutOfStep from None


async def _store(pool: Pool, key: SecretKey, placement: bytes, *, as_sender: bool) -> None:
    await pool.deposit(key, placement, as_sender=as_sender, is_new=False)


def _joined(keys: list[ServedKey]) -> bytes:
    return b"".join(key.value for key in keys)


def _mac(session: Session) -> Mac:
    """It covers where the key lies and never its bits, so their secrecy does not rest on it."""
    return Mac(session.derive_key(b"shifts"))
