"""Opens SQLite files that carry a format version."""

import atexit
import contextlib
import json
import re
import sqlite3
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from qkdnet_service.config import FORMAT_VERSION, NewerFormat, StateError

_REMEDIES = {
    sqlite3.SQLITE_FULL: "the disk is full; free some space",
    sqlite3.SQLITE_IOERR: "if the disk is full, free some space",
    sqlite3.SQLITE_BUSY: "another process is using it",
}
# Damage to a header, a schema or a row's text, for which SQLite has no code of its own.
_SIGNS_OF_DAMAGE = re.compile(
    r"unsupported file format|no such column|has no column|malformed JSON|Could not decode"
)
_UNPARSABLE = (UnicodeDecodeError, json.JSONDecodeError, ValidationError)
_CACHE_KIB = 512  # the system caches the file too
_IF_DAMAGED = "restore it or delete it, and leave no old -wal file beside it"


class DamagedFile(StateError):
    """The message names the file and the remedy."""


class Database(sqlite3.Connection):
    path: Path
    if_damaged: str

    @contextlib.contextmanager
    def naming_damage(self) -> Iterator[None]:
        """Opening reads only the first page; checking a long history would take minutes."""
        try:
            yield
        except (sqlite3.Error, *_UNPARSABLE) as error:
            if _shows_damage(error):
                raise DamagedFile(f"{self.path} is damaged; {self.if_damaged}") from None
            raise


_connections: weakref.WeakSet[Database] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Folds each log into its file. One left behind would corrupt a copy restored beside it."""
    for database in list(_connections):
        database.close()


def open_database(
    path: Path,
    schema: str,
    synchronous: Literal["FULL", "NORMAL"],
    if_damaged: str = _IF_DAMAGED,
    newest: int = FORMAT_VERSION,
) -> Database:
    """FULL survives a power cut. NORMAL survives `kill -9`, and does not wait for the disk.

    A new file has the first version, and it is for the caller to bring it to the `newest`.
    """
    try:
        with contextlib.ExitStack() as on_failure:
            database = sqlite3.connect(path, check_same_thread=False, factory=Database)
            database.path, database.if_damaged = path, if_damaged
            on_failure.callback(database.close)
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > newest:
                raise NewerFormat(path)
            # With its tables and its version in place, this writes nothing.
            stamp = f"PRAGMA user_version = {FORMAT_VERSION};" * (version < FORMAT_VERSION)
            database.executescript(
                f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = {synchronous};
                PRAGMA secure_delete = ON;
                PRAGMA cache_size = -{_CACHE_KIB};
                BEGIN IMMEDIATE; {schema}; {stamp} COMMIT;
                """
            )
            on_failure.pop_all()
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if _shows_damage(error):
            raise DamagedFile(f"{path} cannot be opened, as it is damaged; {if_damaged}") from None
        remedy = _REMEDIES.get(_primary_code(error), "check its permissions, and the free space")
        raise StateError(f"{path} cannot be opened ({error}); {remedy}") from None
    _connections.add(database)
    return database


def delete_database(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


def _shows_damage(error: Exception) -> bool:
    return (
        isinstance(error, _UNPARSABLE)
        or _primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        or _SIGNS_OF_DAMAGE.search(str(error)) is not None
    )


def _primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF  # Python's own errors have none
