"""The network's certificate authority, and the secret that its other credentials come from."""

import hmac
import os
from collections.abc import Iterable
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from qkdnet_core.auth.methods import statement
from qkdnet_deploy.trust.issued import Issued
from qkdnet_deploy.trust.root import Root
from qkdnet_service.config import SkipPsk, StoredFile
from qkdnet_service.files import write_private
from qkdnet_service.tls.certificates import (
    KEY_MAKERS,
    PublicKey,
    certificate_pem,
    host_names,
    issue,
    key_pem,
    key_type_of,
    new_root,
    prolonged,
    revocation_list,
    runs_out_soon,
)
from qkdnet_service.tls.identity import TOKEN, Identity, generation_of


class _AuthorityFile(StoredFile):
    certificate: str
    private_key: str
    secret: bytes


class Authority:
    def __init__(self, folder: Path) -> None:
        path = folder / "authority.json"
        if not path.exists():
            _new_authority().save(path)
        stored = _AuthorityFile.load(path)
        key = serialization.load_pem_private_key(stored.private_key.encode(), password=None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self.root = Root(folder)
        self.certificate = x509.load_pem_x509_certificate(stored.certificate.encode())
        if runs_out_soon(self.certificate):
            self.certificate = prolonged(self.certificate, key)
            stored.certificate = certificate_pem(self.certificate)
            stored.save(path)
        self.pem, self._key, self._secret = stored.certificate, key, stored.secret
        self.issued = Issued(folder / "issued", self.certificate)

    @property
    def manager_token(self) -> str:
        """Generation 0 is left out, since users hold tokens that were derived without it."""
        if generation := self.root.generation(TOKEN):
            return self.secret_for("manager token", str(generation)).hex()
        return self.secret_for("manager token").hex()

    def write_crl(self, path: Path) -> None:
        with self.root.at_rest() as revocations:
            voided = dict([*self.issued.listed_in(path), *self.issued.voided_by(revocations)])
            write_private(path, revocation_list(self.certificate, self._key, voided))

    def secret_for(self, *purpose: str) -> bytes:
        """The same at every start, so a service's wiped folder can be filled again."""
        return hmac.digest(self._secret, statement(*purpose), "sha256")

    def certify(
        self,
        identity: Identity,
        certificate: Path,
        private_key: Path,
        hosts: Iterable[str] = (),
        *,
        key_type: str = "ecdsa-p256",
        afresh: bool = False,
    ) -> None:
        """Leaves the files alone if they are still right."""
        names = host_names([identity.server_name, *hosts]) if _is_server(identity) else []
        self.issued.keep(certificate)  # it stays valid, in whoever's hands, until it is revoked
        wanted = _subject(identity), names, self.root.generation(identity), key_type
        if not afresh and self._as_held(certificate, private_key) == wanted:
            return
        key = KEY_MAKERS[key_type]()
        issued = self.sign(identity, key.public_key(), names)
        write_private(private_key, key_pem(key))
        write_private(certificate, certificate_pem(issued))

    def sign(
        self, identity: Identity, key: PublicKey, names: Iterable[x509.GeneralName] = ()
    ) -> x509.Certificate:
        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH]
        purposes += [ExtendedKeyUsageOID.SERVER_AUTH] * _is_server(identity)
        subject, generation = _subject(identity), self.root.generation(identity)
        issued = issue(self.certificate, self._key, subject, key, purposes, [*names], generation)
        self.issued.add(issued)
        return issued

    def skip_psk(self, sae: str) -> SkipPsk:
        generation = self.root.generation(Identity("sae", sae))
        key = self.secret_for("SKIP pre-shared key", sae, str(generation))
        return SkipPsk(sae=sae, generation=generation, key=key)

    def _as_held(self, certificate: Path, private_key: Path) -> tuple[object, ...] | None:
        """Its subject, names, generation and type of key. None if it needs replacing anyway."""
        try:
            held = x509.load_pem_x509_certificate(certificate.read_bytes())
            key = serialization.load_pem_private_key(
                private_key.read_bytes(), password=None, unsafe_skip_rsa_key_validation=True
            )
            held.verify_directly_issued_by(self.certificate)
        except (OSError, ValueError, TypeError, InvalidSignature):
            return None
        if runs_out_soon(held) or held.public_key() != key.public_key():
            return None
        extensions = (extension.value for extension in held.extensions)
        names = [n for e in extensions if isinstance(e, x509.SubjectAlternativeName) for n in e]
        generation = generation_of(held.serial_number)
        return held.subject, names, generation, key_type_of(held.public_key())


def _is_server(identity: Identity) -> bool:
    return identity.role not in ("sae", "monitor")


def _subject(identity: Identity) -> x509.Name:
    role = x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, identity.role)
    return x509.Name([role, x509.NameAttribute(NameOID.COMMON_NAME, identity.name)])


def _new_authority() -> _AuthorityFile:
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = certificate_pem(new_root("qkdnet CA", key))
    return _AuthorityFile(certificate=certificate, private_key=key_pem(key), secret=os.urandom(32))
