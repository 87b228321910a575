"""Keeps a store that is put back from a copy from giving the same keys again.

A node cannot tell its store from an old copy, and if its peer was restored too, neither can that.
So whenever one of them starts, the two derive a new mask from their session. It keys the IDs, and
its expansion is XORed into all that is issued under it. The holder of a stream stores the mask, to
honour those IDs. The issuer keeps it in memory alone, so no copy lets it go on under an old one.
"""

import functools
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from qkdnet_kms.state import Epoch, Mask

_AES_BLOCK_BYTES = 16


@dataclass(frozen=True)
class NewMask:
    """As one end sees it. The three streams count their own positions, so each needs a key."""

    outbound: Mask
    inbound: Mask
    reserve_key: bytes = field(repr=False)


def masked(stream_key: bytes, position: int, data: bytes) -> bytes:
    """XORs in AES-256-CTR's output for that position of the stream."""
    if not stream_key:
        return data
    block, offset = divmod(position, _AES_BLOCK_BYTES)
    cipher = _cipher(stream_key)
    cipher.reset_nonce(block.to_bytes(_AES_BLOCK_BYTES))
    return cipher.update(bytes(offset) + data)[offset:]


@functools.lru_cache(maxsize=1024)
def _cipher(stream_key: bytes) -> CipherContext:
    """Making one costs several times what masking a key does."""
    return Cipher(algorithms.AES256(stream_key), modes.CTR(bytes(_AES_BLOCK_BYTES))).encryptor()


def close_masks(epoch: Epoch, *, but: bytes, at: int) -> None:
    """An ID past a mask's end is from a life that a restore undid, and its bytes are reused."""
    for mask in epoch.open_masks:
        if mask.id != but:
            mask.end = at


def forget_spent_masks(epoch: Epoch) -> None:
    epoch.in_masks = [
        mask
        for mask in epoch.in_masks
        if mask.end is None
        or any(max(mask.start, keys.start) < min(mask.end, keys.end) for keys in epoch.unexpired)
    ]
