"""Draws keys for an application that needs so many bits, whatever sizes its KME issues."""

from qkdnet_client.asynchronous import AsyncKeyClient
from qkdnet_client.calls import Key, Status
from qkdnet_client.errors import BadRequest, KeyServiceError, KeysUnavailable, OutcomeUnknown


def cut(key: Key, bits: int) -> Key:
    """Both ends use the first bits of a longer key."""
    if 8 * len(key.value) < bits:
        raise OutcomeUnknown(f"the KME's key has {8 * len(key.value)} bits, and {bits} are needed")
    return Key(key.id, key.value[: bits // 8])


def size_for(bits: int, status: Status | None) -> int:
    return max(bits, status.min_key_size) if status else bits


class Drawing:
    def __init__(self, kme: AsyncKeyClient, slave: str, bits: int) -> None:
        self._kme, self._slave, self._bits = kme, slave, bits
        self._size, self._has_served = bits, False

    async def draw(self, *, is_second: bool = False) -> Key:
        """Raises `KeysUnavailable` for an empty KME, also for one that says so with 400 or 404."""
        try:
            return await self._draw()
        except BadRequest as refusal:
            status = await self._advice()
            if status and (size := size_for(self._bits, status)) != self._size and not is_second:
                self._size = size
                return await self.draw(is_second=True)
            fits = status and not 0 < status.max_key_size < self._size
            if not refusal.code and (self._has_served or fits):
                raise KeysUnavailable(f"{refusal} (status {refusal.status})") from None
            raise

    async def _draw(self) -> Key:
        (key,) = await self._kme.get_keys(self._slave, size=self._size)
        self._has_served = True
        return cut(key, self._bits)

    async def _advice(self) -> Status | None:
        try:
            return await self._kme.status(self._slave)
        except KeyServiceError:
            return None
