"""The certificates that a network file names: a further CA, and a node's own server certificate."""

import datetime
import hashlib
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from qkdnet_core.settings.model import Network, Tls
from qkdnet_service.config import NodeTls, StateError
from qkdnet_service.tls.certificates import certificate_pem
from qkdnet_service.tls.files import (
    KeyPair,
    UnusableFile,
    read_certificates,
    read_key_pair,
    read_password,
)

_NEEDS_NEWER_PYTHON = "needs Python 3.13 or later, which qkdnet's container image has"


@dataclass(frozen=True)
class Brought:
    """All is PEM. `anchor` is the last certificate of the server's chain."""

    tls: NodeTls
    key_pair: str | None = field(default=None, repr=False)
    anchor: str | None = None

    @property
    def digests(self) -> dict[str, str]:
        public = {"client_ca": self.tls.client_ca, "cert": self.tls.own_certificate}
        return {k: hashlib.sha256(pem.encode()).hexdigest() for k, pem in public.items() if pem}


def read_brought(network: Network) -> dict[str, Brought]:
    """By node. It changes nothing, so it can come before any write."""
    return {name: _read(name, node.tls) for name, node in network.nodes.items()}


def require_python_for_psk(network: Network) -> None:
    """For nodes that are to run under this interpreter."""
    for name, node in network.nodes.items():
        if node.skip_psk_port and not getattr(ssl, "HAS_PSK", False):
            raise StateError(f"nodes.{name}.skip_psk_port: {_NEEDS_NEWER_PYTHON}")


def _read(node: str, tls: Tls) -> Brought:
    setting, found = "client_ca", NodeTls(key_type=tls.key_type)
    try:
        if tls.client_ca:
            found.client_ca = _authorities(Path(tls.client_ca))
        if not tls.cert:
            return Brought(found)
        setting = "cert"
        password = read_password(Path(tls.password_file)) if tls.password_file else None
        pair = read_key_pair(Path(tls.cert), Path(tls.key) if tls.key else None, password)
        _require_fit_for_server(pair, tls.cert)
    except UnusableFile as error:
        raise StateError(f"nodes.{node}.tls.{setting}: {error}") from None
    chain = [*map(certificate_pem, pair.chain)]
    found.own_certificate = "".join(chain)
    return Brought(found, pair.pem, chain[-1])


def _authorities(path: Path) -> str:
    certificates = read_certificates(path)
    if all(complaints := [*map(_out_of_date, certificates)]):
        raise UnusableFile(f"{path} cannot be used: {complaints[0]}")
    return "".join(map(certificate_pem, certificates))


def _require_fit_for_server(pair: KeyPair, path: str) -> None:
    complaint = _out_of_date(pair.chain[0])
    try:
        pair.load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        for extension in pair.chain[0].extensions:
            purposes = extension.value
            is_limited = isinstance(purposes, x509.ExtendedKeyUsage)
            if is_limited and ExtendedKeyUsageOID.SERVER_AUTH not in purposes:
                complaint = "its extended key usage lacks serverAuth"
    except ssl.SSLError as error:
        complaint = f"OpenSSL refuses it ({error.reason})"
    except (ValueError, x509.DuplicateExtension):
        complaint = "its extensions are damaged"
    if complaint:
        raise UnusableFile(f"{path} cannot be used: {complaint}")


def _out_of_date(certificate: x509.Certificate) -> str | None:
    now = datetime.datetime.now(datetime.UTC)
    if now > certificate.not_valid_after_utc:
        return f"it expired on {certificate.not_valid_after_utc:%Y-%m-%d}"
    if now < certificate.not_valid_before_utc:
        return f"it is not valid before {certificate.not_valid_before_utc:%Y-%m-%d %H:%M} UTC"
    return None
