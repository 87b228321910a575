"""The files of one service."""

import functools
import hashlib
import os
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qkdnet_core.settings.fields import slug
from qkdnet_core.settings.model import Link
from qkdnet_service.config.stored import PROVISION_AGAIN, StateError, StoredFile
from qkdnet_service.files import edition_of, write_private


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
    def own_certificate(self) -> Path:
        """The server certificate that a user has brought, with its key."""
        return self.path / "own-certificate.pem"

    @property
    def key_pairs(self) -> Path:
        """The folder of the certificates, with their keys, that a node shows to others' KMEs."""
        return self.path / "key-pairs"

    @property
    def skip_psk(self) -> Path:
        return self.path / "skip-psk.json"

    @property
    def node_keys(self) -> Path:
        return self.path / "keys.json"

    @property
    def enrolment(self) -> Path:
        return self.path / "enrolment.json"

    @functools.cached_property  # each call to another service looks at it
    def revocations(self) -> Path:
        return self.path / "revocations.json"

    @property
    def links(self) -> Path:
        return self.path / "links.json"

    @property
    def homes(self) -> Path:
        return self.path / "homes.json"

    @property
    def outage(self) -> Path:
        return self.path / "outage.json"

    @property
    def reset_request(self) -> Path:
        return self.path / "reset-requested"

    def load_certificates(self, context: ssl.SSLContext, key_pair: Path | None = None) -> None:
        try:
            context.load_verify_locations(self.authority)
            context.load_cert_chain(key_pair or self.certificate, key_pair or self.private_key)
        except OSError as error:
            problem = f"the certificates in {self.path} cannot be used ({error.strerror})"
            raise StateError(f"{problem}; {PROVISION_AGAIN}") from None

    def provisioning_digest(self) -> str:
        """Of a node's settings and certificates, so that it can show which it has taken up."""
        files = self._provisioned_files
        return _digest(files, tuple(map(edition_of, files)))

    @functools.cached_property
    def _provisioned_files(self) -> tuple[Path, ...]:
        return self.config, self.enrolment, self.certificate

    def request_reset(self) -> None:
        write_private(self.reset_request, os.urandom(8).hex())

    def demonstration(self, node: str) -> "ServiceFolder":
        """In the manager's folder: the certificate of the dashboard's own SAE at that node."""
        return _DemonstrationFolder(self.path / "demonstration" / slug(node))

    def load_links(self) -> dict[str, Link]:
        """The settings in force, kept here so that a restart needs no manager."""
        links = map(Link.model_validate, _LinksFile.load(self.links).links)
        return {link.id: link for link in links}

    def save_links(self, links: Iterable[Link]) -> None:
        chosen = [link.model_dump(mode="json", exclude_unset=True) for link in links]
        _LinksFile(links=chosen).save(self.links)


@functools.lru_cache(maxsize=1)  # a node asks each second
def _digest(files: tuple[Path, ...], _editions: object) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:32]


class _DemonstrationFolder(ServiceFolder):
    @functools.cached_property
    def revocations(self) -> Path:
        return ServiceFolder(self.path.parent.parent).revocations
