"""A node's pools in memory. They outlive the node, as a disk would."""

from collections.abc import Mapping, Sequence

from qkdnet_kms.stores import VERSION_ROW, StoreUnavailable

Disk = dict[str, dict[str, bytes]]  # rows, by pool and name


class MemoryStore:
    """One life's hold on a disk. Once it is closed, what is left of that life can write nothing."""

    def __init__(self, disk: Disk) -> None:
        self._disk, self.is_closed = disk, False

    async def read(self, pool: str, names: Sequence[str]) -> list[bytes | None]:
        return [*map(self._rows(pool).get, names)]

    async def names(self, pool: str) -> list[str]:
        return sorted(self._rows(pool))

    async def commit(
        self, pool: str, expected: bytes | None, version: bytes, rows: Mapping[str, bytes | None]
    ) -> bool:
        stored = self._rows(pool)
        if stored.get(VERSION_ROW) == expected:
            stored[VERSION_ROW] = version
            for name, row in rows.items():
                if row is None:
                    stored.pop(name, None)
                else:
                    stored[name] = row
        return stored.get(VERSION_ROW) == version

    async def scrub(self) -> None:
        """It keeps no log."""

    def was_replaced(self) -> bool:
        return False

    async def start_afresh(self) -> None:
        """It holds nothing but rows."""

    async def close(self) -> None:
        self.is_closed = True

    def _rows(self, pool: str) -> dict[str, bytes]:
        if self.is_closed:
            raise StoreUnavailable("the node has been killed")
        return self._disk.setdefault(pool, {})
