"""The embedded store."""

import asyncio
import contextlib
import itertools
import os
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from qkdnet_kms.stores import IF_DAMAGED, VERSION_ROW, Damaged, StoreUnavailable
from qkdnet_kms.stores.tally import read_tally, write_tally
from qkdnet_service.config import StateError
from qkdnet_service.database import DamagedFile, delete_database, open_database

T = TypeVar("T")

_SCHEMA = """CREATE TABLE IF NOT EXISTS pool_rows (
    pool TEXT NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (pool, name));
CREATE TABLE IF NOT EXISTS commits (only INTEGER PRIMARY KEY, count INTEGER NOT NULL)"""
_STANDING = """SELECT (SELECT value FROM pool_rows WHERE pool = ? AND name = ?),
    coalesce((SELECT count FROM commits), 0)"""
# Each has its text, and what stands in that for every row.
_READ = "SELECT name, value FROM pool_rows WHERE pool = ? AND name IN ({})", "?"
_DELETE = "DELETE FROM pool_rows WHERE pool = ? AND name IN ({})", "?"
_WRITE = (
    """INSERT INTO pool_rows SELECT ?, * FROM (VALUES {}) WHERE true
    ON CONFLICT (pool, name) DO UPDATE SET value = excluded.value""",
    "(?, ?)",
)
_ROWS_A_STATEMENT = 64


def delete_store(path: Path) -> None:
    delete_database(path)
    path.with_suffix(".tally").unlink(missing_ok=True)


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._path, self._tally = path, path.with_suffix(".tally")
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._open()

    def _open(self) -> None:
        tallied = read_tally(self._tally)
        self._database = open_database(self._path, _SCHEMA, "FULL", IF_DAMAGED)
        self._opened: os.stat_result | None = self._path.stat()
        with self._database.naming_damage():
            self._was_rolled_back = self._commits() < tallied

    def was_replaced(self) -> bool:
        """SQLite would go on with a replaced or deleted file, and a restart would open the new."""
        if self._was_rolled_back:
            return True
        try:
            return self._opened is None or not os.path.samestat(self._opened, self._path.stat())
        except FileNotFoundError:
            return True

    async def start_afresh(self) -> None:
        """With new files, since a restored one and the log beside it may not fit together."""

        def replace() -> None:
            self._opened = None
            self._database.close()
            try:
                delete_store(self._path)
                self._open()
            except (OSError, StateError) as error:
                raise StoreUnavailable(str(error)) from None

        await asyncio.get_running_loop().run_in_executor(self._thread, replace)

    async def read(self, pool: str, names: Sequence[str]) -> list[bytes | None]:
        def select() -> list[bytes | None]:
            found = dict(self._for_rows(_READ, pool, [(name,) for name in names]))
            return list(map(found.get, names))

        return await self._transact("DEFERRED", select)

    async def names(self, pool: str) -> list[str]:
        def select() -> list[str]:
            rows = self._database.execute("SELECT name FROM pool_rows WHERE pool = ?", (pool,))
            return [name for (name,) in rows]

        return await self._transact("DEFERRED", select)

    async def commit(
        self, pool: str, expected: bytes | None, version: bytes, rows: Mapping[str, bytes | None]
    ) -> bool:
        kept = [(name, value) for name, value in rows.items() if value is not None]
        gone = [(name,) for name, value in rows.items() if value is None]

        def write_and_tally() -> bool:
            current, commits = self._database.execute(_STANDING, (pool, VERSION_ROW)).fetchone()
            if current == expected:
                self._for_rows(_WRITE, pool, [*kept, (VERSION_ROW, version)])
                self._for_rows(_DELETE, pool, gone)
                commits += 1
                self._database.execute("REPLACE INTO commits VALUES (1, ?)", (commits,))
            elif current != version:  # else it is a repeat, whose tally may have failed
                return False
            self._database.commit()
            write_tally(self._tally, commits)
            return True

        return await self._transact("IMMEDIATE", write_and_tally)

    async def scrub(self) -> None:
        def empty_log() -> None:
            # Waiting for a reader in another process would hold up every commit.
            (patience,) = self._database.execute("PRAGMA busy_timeout").fetchone()
            self._database.execute("PRAGMA busy_timeout = 0")
            try:
                is_busy, *_ = self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            finally:
                self._database.execute(f"PRAGMA busy_timeout = {patience}")
            if is_busy:
                raise StoreUnavailable(f"another process is reading {self._path.name}")

        await self._run(empty_log)

    async def close(self) -> None:
        def close_and_clear_tally() -> None:
            self._database.close()
            # With no log left that could be cut, an earlier file in this one's place is a copy
            # like any other, and keeps its waiting keys.
            if not self.was_replaced() and not Path(f"{self._path}-wal").exists():
                with contextlib.suppress(OSError):
                    write_tally(self._tally, 0)

        await self._run(close_and_clear_tally)
        self._thread.shutdown()

    def _commits(self) -> int:
        row = self._database.execute("SELECT count FROM commits").fetchone()
        return int(row[0]) if row else 0

    def _for_rows(
        self, statement: tuple[str, str], pool: str, rows: Sequence[tuple[object, ...]]
    ) -> list[Any]:
        """Many at a time, since each step of SQLite's ends in a wait for Python's lock.

        The last row is repeated up to a power of two, so that few statements are ever prepared.
        """
        (text, each), results = statement, list[Any]()
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            some = rows[start : start + _ROWS_A_STATEMENT]
            count = 1 << (len(some) - 1).bit_length()
            values = itertools.chain([pool], *some, *[some[-1]] * (count - len(some)))
            results += self._database.execute(text.format(",".join([each] * count)), [*values])
        return results

    async def _transact(self, locking: str, work: Callable[[], T]) -> T:
        def transact() -> T:
            with self._database:
                self._database.execute(f"BEGIN {locking}")
                return work()

        return await self._run(transact)

    async def _run(self, work: Callable[[], T]) -> T:
        def run() -> T:
            try:
                with self._database.naming_damage():
                    return work()
            except DamagedFile:
                raise Damaged(f"{self._path.name} is damaged; {IF_DAMAGED}") from None
            except sqlite3.Error as error:
                raise StoreUnavailable(f"SQLite: {error}") from None
            except OSError as error:
                raise StoreUnavailable(f"writing {self._tally.name}: {error.strerror}") from None

        return await asyncio.get_running_loop().run_in_executor(self._thread, run)
