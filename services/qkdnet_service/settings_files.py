"""Reads network, experiment and scenario files from disk."""

import os
from pathlib import Path

from qkdnet_core.settings.document import MAX_FILE_BYTES
from qkdnet_core.settings.model import Network
from qkdnet_core.settings.problems import SettingsError
from qkdnet_core.settings.reading import SettingsFile


def load_network(path: str | os.PathLike[str]) -> Network:
    """Read and validate a network file. Raises `SettingsError`, naming line, field and remedy.

    >>> import qkdnet
    >>> network = qkdnet.load_network("examples/alice-bob.yaml")
    >>> list(network.nodes), network.links[0].id
    (['alice', 'bob'], 'alice-bob')
    """
    return read_settings(path).validated(Network)


def read_settings(path: str | os.PathLike[str]) -> SettingsFile:
    def read_beside(name: str) -> tuple[str, bytes]:
        other = Path(path).parent / name
        try:
            return str(other)[-200:], _start_of(other)
        except OSError as error:
            raise ValueError(f"{str(other)[-200:]} cannot be read: {error.strerror}") from None

    try:
        content = _start_of(Path(path))
    except OSError as error:
        raise SettingsError(f"{path}: cannot be read: {error.strerror}") from None
    folder = Path(path).parent.absolute()
    return SettingsFile(content, str(path), read_beside, lambda name: str(folder / name))


def _start_of(path: Path) -> bytes:
    """Enough to tell that a file is too large, even if it has no end."""
    with path.open("rb") as file:
        return file.read(MAX_FILE_BYTES + 1)
