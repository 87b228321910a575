"""What a daemon must still know after a restart. Its file belongs in /run, which is no disk."""

from pathlib import Path

from pydantic import BaseModel

from qkdnet_client import Key
from qkdnet_service.config import StateError, StoredFile
from qkdnet_service.host import HOST


class HeldKey(BaseModel):
    model_config = StoredFile.model_config

    id: str
    value: bytes
    since: float

    @classmethod
    def of(cls, key: Key) -> "HeldKey":
        return cls(id=key.id, value=key.value, since=HOST.uptime())

    def __repr_args__(self) -> list[tuple[str, str]]:
        return [("id", self.id)]


class Memory(StoredFile):
    """`unproved` is a key that the other end may have installed, and that no handshake has used."""

    boot_id: str
    proved_at: float | None = None
    unproved: HeldKey | None = None

    @classmethod
    def recall(cls, path: Path) -> "Memory":
        """A reboot has taken the VPN's key, and has started the clock again."""
        try:
            if path.exists() and (memory := cls.load(path)).boot_id == HOST.boot_id():
                return memory
        except StateError:
            raise StateError(f"{path} is not a daemon's memory; pass another --memory") from None
        try:
            (memory := cls(boot_id=HOST.boot_id())).save(path)
        except OSError as error:
            raise StateError(f"{path}: {error.strerror}; pass another --memory") from None
        return memory
