"""Versioned JSON files, and the errors of any stored state."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from qkdnet_service.files import write_private

FORMAT_VERSION = 1
PROVISION_AGAIN = "stop the network, and `qkdnet up` or `docker compose up` provisions it anew"


class StateError(Exception):
    """Stored state cannot be used. The message says which, and what to do."""


class NewerFormat(StateError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is from a newer qkdnet; upgrade to open it")


class StoredFile(BaseModel):
    """A versioned JSON file. Its errors never quote its content, which may be secret."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    version: Literal[1] = 1

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            raise StateError(f"{path} is missing; {PROVISION_AGAIN}") from None
        except OSError as error:
            raise StateError(f"{path} cannot be read: {error.strerror}") from None
        except ValidationError as error:
            versions = (e["input"] for e in error.errors() if e["loc"] == ("version",))
            if any(isinstance(version, int) and version > FORMAT_VERSION for version in versions):
                raise NewerFormat(path) from None
            raise StateError(f"{path} is damaged; restore it, or delete it to start anew") from None

    def save(self, path: Path) -> None:
        write_private(path, self.model_dump_json(indent=2) + "\n")

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        return []


def refuse_newer_files(state: Path) -> None:
    """Before the first write, since most of these files are replaced without being read."""
    for folder in ("authority", "channel*", "manager", "nodes/*"):
        for path in state.glob(f"{folder}/*.json"):
            try:
                StoredFile.load(path)
            except NewerFormat:
                raise
            except StateError:
                pass  # it is either replaced, or refused by its reader
