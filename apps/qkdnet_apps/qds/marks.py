"""Tells a signer's home from a copy of it, whose keys may have signed since.

Each batch has an empty file, which every signature replaces. The database holds its name, inode
and time of last change, and no copy of a file keeps the last two.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path


class Marks:
    def __init__(self, home: Path, database: sqlite3.Connection) -> None:
        self._folder, self._database = home / "marks", database
        self._replaced: list[Path] = []

    def is_copy(self, batch_id: str) -> bool:
        query = "SELECT name, identity FROM marks WHERE batch = ?"
        if not (row := self._database.execute(query, (batch_id,)).fetchone()):
            return True
        name, identity = row
        try:
            return bool(_identity(self._folder / name) != identity)
        except FileNotFoundError:
            return True

    def renew(self, batch_id: str) -> None:
        self.remove(batch_id)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        (file := self._folder / f"{batch_id}-{os.urandom(8).hex()}").touch(mode=0o600)
        row = batch_id, file.name, _identity(file)
        self._database.execute("INSERT INTO marks VALUES (?, ?, ?)", row)

    def remove(self, batch_id: str) -> None:
        """Also the files that a crash has left."""
        self._replaced += self._folder.glob(f"{batch_id}-*")
        self._database.execute("DELETE FROM marks WHERE batch = ?", (batch_id,))

    @contextlib.contextmanager
    def dropping_replaced(self) -> Iterator[None]:
        """Around each transaction: the old files must stay if it fails."""
        self._replaced = []
        yield
        for file in self._replaced:
            file.unlink(missing_ok=True)


def _identity(file: Path) -> str:
    status = file.stat()
    return f"{status.st_ino}/{status.st_ctime_ns}"
