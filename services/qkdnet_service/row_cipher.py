"""Encrypts the rows of a store, each bound to its name."""

from qkdnet_core.randomness import Randomness
from qkdnet_kernel.sealing import GcmSiv


class RowCipher:
    """AES-GCM-SIV, since a busy store outlives the safe number of random AES-GCM nonces."""

    def __init__(self, key: bytes, randomness: Randomness) -> None:
        self._aead, self._randomness = GcmSiv(key), randomness

    def seal(self, name: str, value: bytes) -> bytes:
        return self._aead.seal(self._randomness(12), value, name.encode())

    def open(self, name: str, row: bytes) -> bytes:
        """Raises `ValueError` if the row is damaged, is another's, or is under another key."""
        if (value := self._aead.open(row, name.encode())) is None:
            raise ValueError(f"{name} does not decrypt")
        return value
