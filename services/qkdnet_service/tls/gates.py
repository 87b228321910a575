"""How a listener's clients prove who they are: by a certificate, or by a pre-shared key."""

import functools
import ssl
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from qkdnet_core.settings.fields import composed
from qkdnet_service.config import NodeTls, ServiceFolder, SkipPsk, StateError
from qkdnet_service.tls.identity import (
    GUEST,
    OWN_DOMAIN,
    Credential,
    Identity,
    generation_at,
    generation_of,
)

# Only those with forward secrecy. SKIP's draft recommends the two DHE suites with AES-256-CBC.
_PSK_SUITES = "@SECLEVEL=2:kECDHEPSK:kDHEPSK:!eNULL:!ARIA:!CAMELLIA:!3DES:!RC4"
_DH_GROUP = Path(__file__).with_name("ffdhe2048.pem")  # RFC 7919


class Handshake(NamedTuple):
    context: ssl.SSLContext
    credential: Callable[[ssl.SSLObject], Credential]


class Gate(Protocol):
    def handshake(self) -> Handshake:
        """For one connection."""


class CertificateGate:
    """Admits the certificates of the network's CA, and as guests those of a further one."""

    def __init__(self, folder: ServiceFolder, tls: NodeTls | None = None) -> None:
        self._folder, self._tls = folder, tls or NodeTls()
        self._is_ours = functools.lru_cache(maxsize=1024)(self._is_signed_by_network)
        context = internal = self._context()
        self._network_ca = folder.authority.read_bytes()
        if self._tls.own_certificate:

            def choose(connection: Any, asked_for: str | None, _: object) -> None:
                if asked_for and asked_for.endswith(OWN_DOMAIN):
                    connection.context = internal

            context = self._context(folder.own_certificate)
            context.sni_callback = choose
        self._handshake = Handshake(context, self._credential)

    def handshake(self) -> Handshake:
        return self._handshake

    def _context(self, key_pair: Path | None = None) -> ssl.SSLContext:
        context = _server_context()
        context.verify_mode = ssl.CERT_REQUIRED
        self._folder.load_certificates(context, key_pair)
        if self._tls.client_ca:
            context.load_verify_locations(cadata=self._tls.client_ca)
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # it need not be a root
        return context

    def _credential(self, connection: ssl.SSLObject) -> Credential:
        shown: dict[str, Any] = connection.getpeercert() or {}
        identity = Identity.from_peer_certificate(shown)
        expires = ssl.cert_time_to_seconds(shown["notAfter"])
        if not self._tls.client_ca or self._is_ours(connection.getpeercert(True)):
            return Credential(identity, generation_of(int(shown["serialNumber"], 16)), expires)
        # So a revocation voids those that the further CA had issued by then.
        generation = generation_at(ssl.cert_time_to_seconds(shown["notBefore"]))
        return Credential(Identity(GUEST, composed(identity.name)), generation, expires)

    def _is_signed_by_network(self, der: bytes) -> bool:
        """By its signature, since a further CA can take any name. Ours has no intermediates."""
        from cryptography import x509  # slow to import, and most nodes have no further CA
        from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

        authority = x509.load_pem_x509_certificate(self._network_ca)
        try:
            x509.load_der_x509_certificate(der).verify_directly_issued_by(authority)
        except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm, x509.InvalidVersion):
            return False
        return True


class PreSharedKeyGate:
    """Admits a node's SAE for SKIP, by the key that its folder now has."""

    def __init__(self, folder: ServiceFolder) -> None:
        if not getattr(ssl, "HAS_PSK", False):
            raise StateError("skip_psk_port needs Python 3.13 or later")
        self._folder = folder

    def handshake(self) -> Handshake:
        """With a context of its own, so that no session outlives the key that opened it."""
        granted: list[SkipPsk] = []

        def key_for(identity: str | None) -> bytes:
            try:
                granted[:] = [psk := SkipPsk.load(self._folder.skip_psk)]
            except StateError:
                return b""
            return psk.key if identity == psk.sae else b""

        def credential(_: ssl.SSLObject) -> Credential:
            return Credential(Identity("sae", granted[0].sae), granted[0].generation)

        context = _server_context()
        context.set_ciphers(_PSK_SUITES)
        context.load_dh_params(str(_DH_GROUP))
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
        if sys.version_info >= (3, 13):
            context.set_psk_server_callback(key_for)
        return Handshake(context, credential)


def _server_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context
