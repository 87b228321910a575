"""Writing files that survive a crash whole, and taking turns at them."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path


def write_private(path: Path, content: bytes | str) -> None:
    """Atomically and durably, readable by the owner alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    data = content.encode() if isinstance(content, str) else content
    if path.is_file() and path.read_bytes() == data:
        return
    with naming(path):
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                _give_to_owner_of(path.parent, descriptor)
                os.fsync(descriptor)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """The system names no file when a write fails, as on a full disk."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def locked(folder: Path) -> contextlib.AbstractContextManager[object]:
    """For reading a file in it and then replacing it, with no other process's write between."""
    from filelock import FileLock  # slow to import, and most processes never wait their turn

    give_away = functools.partial(_give_to_owner_of, folder)
    return FileLock(folder / ".lock", mode=0o600, preserve_lock_file=True, on_acquired=give_away)


@contextlib.contextmanager
def held_alone(path: Path, complaint: str) -> Iterator[None]:
    """Refuses at once if another process holds it."""
    from filelock import FileLock, Timeout

    with naming(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held = FileLock(f"{path}.lock", mode=0o600, preserve_lock_file=True).acquire(timeout=1)
    except Timeout:
        raise OSError(f"{complaint}; it holds {path}") from None
    with held:
        yield


def edition_of(path: Path) -> tuple[int, int]:
    """It changes when the file does, and is much cheaper than reading it."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


def _give_to_owner_of(folder: Path, descriptor: int) -> None:
    if os.geteuid() == 0:  # root may be writing for a container's user
        os.fchown(descriptor, folder.stat().st_uid, folder.stat().st_gid)
