"""A service's folder: all that it is told, and the only secrets that it can read."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from qkdnet._network.fields import slug
from qkdnet._network.model import Link, Relay
from qkdnet._service.files import write_private


class StateError(Exception):
    """Stored state cannot be used. The message says which, and what to do."""


class StoredFile(BaseModel):
    """A versioned JSON file. Its errors never quote its content, which may be secret."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    version: Literal[1] = 1

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except OSError as error:
            raise StateError(f"{path} cannot be read: {error.strerror}") from None
        except ValidationError as error:
            if any(problem["loc"] == ("version",) for problem in error.errors()):
                raise StateError(f"{path} is from a newer qkdnet; upgrade to open it") from None
            raise StateError(f"{path} is damaged; restore it, or delete it to start anew") from None

    def save(self, path: Path) -> None:
        write_private(path, self.model_dump_json(indent=2) + "\n")

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        return []


class ServiceConfig(StoredFile):
    host: str
    port: int


class ChannelConfig(ServiceConfig):
    pass


class ManagerConfig(ServiceConfig):
    token: str
    channel_url: str
    node_urls: dict[str, str]
    pre_shared_keys: bool


class Peer(BaseModel):
    model_config = StoredFile.model_config

    classical_url: str
    secure_url: str
    pre_shared_key: bytes | None


class Homes(StoredFile):
    """Each SAE's node, and each node's SAE for SKIP."""

    saes: dict[str, str]
    skip_saes: dict[str, str]


class NodeConfig(ServiceConfig):
    name: str
    classical_host: str
    classical_port: int
    channel_url: str
    redis_url: str | None
    hosts: tuple[str, ...]
    homes: Homes
    quota_bps: dict[str, float]
    relay: Relay
    peers: dict[str, Peer]

    @property
    def own_saes(self) -> list[str]:
        return [sae for sae, home in self.homes.saes.items() if home == self.name]


class Enrolment(StoredFile):
    root_key: bytes
    membership: bytes


class RevocationsFile(StoredFile):
    signed: bytes


class NodeKeys(StoredFile):
    """Made once for each node. Signature keys are by method."""

    storage_key: bytes
    generation: int = 0
    secret_keys: dict[str, bytes]
    public_keys: dict[str, bytes]


class _LinksFile(StoredFile):
    links: list[dict[str, Any]]


@dataclass(frozen=True)
class ServiceFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "service.json"

    @property
    def authority(self) -> Path:
        return self.path / "ca.pem"

    @property
    def certificate(self) -> Path:
        return self.path / "cert.pem"

    @property
    def private_key(self) -> Path:
        return self.path / "key.pem"

    @property
    def node_keys(self) -> Path:
        return self.path / "keys.json"

    @property
    def enrolment(self) -> Path:
        return self.path / "enrolment.json"

    @property
    def revocations(self) -> Path:
        return self.path / "revocations.json"

    @property
    def homes(self) -> Path:
        return self.path / "homes.json"

    @property
    def outage(self) -> Path:
        return self.path / "outage.json"

    @property
    def reset_request(self) -> Path:
        return self.path / "reset-requested"

    def request_reset(self) -> None:
        write_private(self.reset_request, os.urandom(8).hex())

    def demonstration(self, node: str) -> "ServiceFolder":
        """In the manager's folder: the certificate of the dashboard's own SAE at that node."""
        return ServiceFolder(self.path / "demonstration" / slug(node))

    def load_links(self) -> dict[str, Link]:
        """The settings in force, kept here so that a restart needs no manager."""
        links = map(Link.model_validate, _LinksFile.load(self.path / "links.json").links)
        return {link.id: link for link in links}

    def save_links(self, links: Iterable[Link]) -> None:
        chosen = [link.model_dump(mode="json", exclude_unset=True) for link in links]
        _LinksFile(links=chosen).save(self.path / "links.json")
