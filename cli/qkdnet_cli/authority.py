"""The network's certificate authority, and the secret that its other credentials come from."""

import datetime
import hmac
import ipaddress
import os
from collections.abc import Iterable
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from qkdnet._auth.methods import statement
from qkdnet._service.config import StoredFile
from qkdnet._service.files import write_private
from qkdnet._service.identity import Identity

_AUTHORITY_LIFE = datetime.timedelta(days=20 * 365)
_CERTIFICATE_LIFE = datetime.timedelta(days=825)  # the most that macOS accepts
_RENEW_WITHIN = datetime.timedelta(days=365)
_CLOCK_SKEW = datetime.timedelta(days=1)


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
        self.pem, self._key, self._secret = stored.certificate, key, stored.secret
        self._certificate = x509.load_pem_x509_certificate(self.pem.encode())

    def secret_for(self, *purpose: str) -> bytes:
        """The same at every start, so a service's wiped folder can be filled again."""
        return hmac.digest(self._secret, statement(*purpose), "sha256")

    def certify(
        self, identity: Identity, certificate: Path, private_key: Path, hosts: Iterable[str] = ()
    ) -> None:
        """Leaves the files alone if they are still right. An SAE's serve only as a client's."""
        subject = x509.Name(
            [
                x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, identity.role),
                x509.NameAttribute(NameOID.COMMON_NAME, identity.name),
            ]
        )
        is_server = identity.role not in ("sae", "monitor")
        names = (
            [_host(h) for h in dict.fromkeys([identity.server_name, *hosts])] if is_server else []
        )
        if self._is_current(certificate, private_key, subject, names):
            return
        key = ec.generate_private_key(ec.SECP256R1())
        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH, *[ExtendedKeyUsageOID.SERVER_AUTH] * is_server]
        issuer_key = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        builder = (
            _builder(subject, self._certificate.subject, key, is_authority=False)
            .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
            .add_extension(issuer_key, critical=False)
        )
        if names:
            builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
        write_private(private_key, _key_pem(key))
        write_private(certificate, _signed_pem(builder, self._key))

    def _is_current(
        self,
        certificate: Path,
        private_key: Path,
        subject: x509.Name,
        names: list[x509.GeneralName],
    ) -> bool:
        try:
            held = x509.load_pem_x509_certificate(certificate.read_bytes())
            key = serialization.load_pem_private_key(private_key.read_bytes(), password=None)
            held.verify_directly_issued_by(self._certificate)
        except (OSError, ValueError, TypeError, InvalidSignature):
            return False
        extensions = (extension.value for extension in held.extensions)
        held_names = [
            n for e in extensions if isinstance(e, x509.SubjectAlternativeName) for n in e
        ]
        return (held.subject, held_names, held.public_key()) == (
            subject,
            names,
            key.public_key(),
        ) and held.not_valid_after_utc > _now() + _RENEW_WITHIN


def _new_authority() -> _AuthorityFile:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"qkdnet CA {os.urandom(4).hex()}")])
    certificate = _signed_pem(_builder(name, name, key, is_authority=True), key)
    return _AuthorityFile(certificate=certificate, private_key=_key_pem(key), secret=os.urandom(32))


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, *, is_authority: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=not is_authority,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(_now() - _CLOCK_SKEW)
        .not_valid_after(
            _now() - _CLOCK_SKEW + (_AUTHORITY_LIFE if is_authority else _CERTIFICATE_LIFE)
        )
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _host(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _signed_pem(builder: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey) -> str:
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def _key_pem(key: ec.EllipticCurvePrivateKey) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)
