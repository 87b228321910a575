"""Key IDs that say where their key is, so that the slave's node needs no message to honour one.

An ID is a version-4 UUID. Of its 122 free bits, 61 are a MAC over the epoch, master, slave,
position and size. The other 61 are the position (48) and size (13), masked by a hash of that MAC.
"""

import hashlib
import hmac
import re

from qkdnet._auth.methods import statement
from qkdnet_kms.state import Epoch
from qkdnet_kms.stream import Span

_HALF_BITS, _SIZE_BITS = 61, 13
_HALF = (1 << _HALF_BITS) - 1
_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")


class KeyIds:
    """The IDs of keys from one master to one slave."""

    def __init__(self, epoch: Epoch, master: str, slave: str) -> None:
        key = hmac.digest(epoch.id_key, statement(epoch.id, master, slave), "sha256")
        self._mac = hashlib.blake2s(key=key, digest_size=8, person=b"mac")
        self._mask = hashlib.blake2s(key=key, digest_size=8, person=b"mask")

    def name(self, span: Span) -> str:
        place = span.start << _SIZE_BITS | span.size - 1
        mac = _keyed(self._mac, place)
        free = mac << _HALF_BITS | place ^ _keyed(self._mask, mac)
        high, middle, low = free >> 74, free >> 62 & 0xFFF, free & (1 << 62) - 1
        digits = f"{high:012x}4{middle:03x}{2 << 62 | low:016x}"
        return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"

    def locate(self, key_id: str) -> Span | None:
        """None unless the ID was made for this epoch, master and slave."""
        if not _UUID.fullmatch(key_id := key_id.lower()):
            return None
        value = int(key_id.replace("-", ""), 16)
        free = value >> 80 << 74 | (value >> 64 & 0xFFF) << 62 | value & (1 << 62) - 1
        mac = free >> _HALF_BITS
        place = free & _HALF ^ _keyed(self._mask, mac)
        if not hmac.compare_digest(_keyed(self._mac, place).to_bytes(8), mac.to_bytes(8)):
            return None
        start, last_offset = divmod(place, 1 << _SIZE_BITS)
        return Span(start, start + last_offset + 1)


def _keyed(hasher: "hashlib.blake2s", value: int) -> int:
    hasher = hasher.copy()
    hasher.update(value.to_bytes(8))
    return int.from_bytes(hasher.digest()) & _HALF
