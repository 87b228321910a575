"""Opens SQLite files that carry a format version."""

import sqlite3
from pathlib import Path
from typing import Literal

from qkdnet._service.config import StateError

FORMAT_VERSION = 1


def open_database(
    path: Path, schema: str, synchronous: Literal["FULL", "NORMAL"]
) -> sqlite3.Connection:
    """FULL survives a power cut. NORMAL survives `kill -9`, and does not wait for the disk."""
    try:
        database = sqlite3.connect(path, check_same_thread=False)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise StateError(f"{path} is from a newer qkdnet; upgrade to open it")
        database.executescript(
            f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = {synchronous};
            PRAGMA secure_delete = ON;
            BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT;
            """
        )
    except sqlite3.Error as error:
        raise StateError(f"{path} cannot be opened ({error}); restore it or delete it") from None
    return database
