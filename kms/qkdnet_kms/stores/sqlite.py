"""The embedded store."""

import asyncio
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from qkdnet._service.database import open_database
from qkdnet_kms.stores import VERSION_ROW, StoreUnavailable

T = TypeVar("T")

_SCHEMA = """CREATE TABLE IF NOT EXISTS pool_rows (
    pool TEXT NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (pool, name))"""


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._database = open_database(path, _SCHEMA, "FULL")
        self._thread = ThreadPoolExecutor(max_workers=1)

    async def read(self, pool: str, names: Sequence[str]) -> list[bytes | None]:
        return await self._transact("DEFERRED", lambda: [self._row(pool, name) for name in names])

    async def names(self, pool: str) -> list[str]:
        def select() -> list[str]:
            rows = self._database.execute("SELECT name FROM pool_rows WHERE pool = ?", (pool,))
            return [name for (name,) in rows]

        return await self._transact("DEFERRED", select)

    async def commit(
        self, pool: str, expected: bytes | None, version: bytes, rows: Mapping[str, bytes | None]
    ) -> bool:
        def write() -> bool:
            if (current := self._row(pool, VERSION_ROW)) != expected:
                return current == version
            changes = {**rows, VERSION_ROW: version}.items()
            self._database.executemany(
                "REPLACE INTO pool_rows VALUES (?, ?, ?)",
                [(pool, name, value) for name, value in changes if value is not None],
            )
            self._database.executemany(
                "DELETE FROM pool_rows WHERE pool = ? AND name = ?",
                [(pool, name) for name, value in changes if value is None],
            )
            return True

        return await self._transact("IMMEDIATE", write)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._database.close)
        self._thread.shutdown()

    def _row(self, pool: str, name: str) -> bytes | None:
        query = "SELECT value FROM pool_rows WHERE pool = ? AND name = ?"
        row = self._database.execute(query, (pool, name)).fetchone()
        return row[0] if row else None

    async def _transact(self, locking: str, work: Callable[[], T]) -> T:
        def run() -> T:
            try:
                with self._database:
                    self._database.execute(f"BEGIN {locking}")
                    return work()
            except sqlite3.Error as error:
                raise StoreUnavailable(f"SQLite: {error}") from None

        return await asyncio.get_running_loop().run_in_executor(self._thread, run)
