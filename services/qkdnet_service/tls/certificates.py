"""Makes X.509 certificates, with keys of any kind."""

import datetime
import ipaddress
import os
import time
from collections.abc import Callable, Iterable, Mapping

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import (
    CertificateIssuerPrivateKeyTypes,
    CertificatePublicKeyTypes,
    PrivateKeyTypes,
)
from cryptography.x509.oid import NameOID

from qkdnet_service.tls.identity import serial_number

PrivateKey = CertificateIssuerPrivateKeyTypes
PublicKey = CertificatePublicKeyTypes

KEY_MAKERS: dict[str, Callable[[], PrivateKey]] = {
    "ecdsa-p256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "ecdsa-p384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "ecdsa-p521": lambda: ec.generate_private_key(ec.SECP521R1()),
    "rsa-2048": lambda: rsa.generate_private_key(65537, 2048),
    "rsa-3072": lambda: rsa.generate_private_key(65537, 3072),
    "rsa-4096": lambda: rsa.generate_private_key(65537, 4096),
}

_AUTHORITY_LIFE = datetime.timedelta(days=20 * 365)
CERTIFICATE_LIFE = datetime.timedelta(days=825)  # the most that macOS accepts
RENEW_WITHIN = datetime.timedelta(days=365)
_CLOCK_SKEW = datetime.timedelta(days=1)


def key_type_of(key: PublicKey) -> str | None:
    if isinstance(key, rsa.RSAPublicKey):
        return f"rsa-{key.key_size}"
    return f"ecdsa-p{key.key_size}" if isinstance(key, ec.EllipticCurvePublicKey) else None


def new_root(title: str, key: PrivateKey) -> x509.Certificate:
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"{title} {os.urandom(4).hex()}")])
    return _signed(_builder(name, name, key.public_key(), 0, is_authority=True), key)


def prolonged(root: x509.Certificate, key: PrivateKey) -> x509.Certificate:
    """With the same name and key, so that all that it has signed stays valid."""
    return _signed(
        _builder(root.subject, root.subject, key.public_key(), 0, is_authority=True), key
    )


def runs_out_soon(certificate: x509.Certificate) -> bool:
    return certificate.not_valid_after_utc < datetime.datetime.now(datetime.UTC) + RENEW_WITHIN


def issue(
    root: x509.Certificate,
    root_key: PrivateKey,
    subject: x509.Name,
    key: PublicKey,
    purposes: Iterable[x509.ObjectIdentifier],
    names: list[x509.GeneralName],
    generation: int = 0,
) -> x509.Certificate:
    issuer_key = x509.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key())
    builder = (
        _builder(subject, root.subject, key, generation, is_authority=False)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        .add_extension(issuer_key, critical=False)
    )
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    return _signed(builder, root_key)


def revocation_list(
    root: x509.Certificate, root_key: PrivateKey, void_since: Mapping[int, datetime.datetime]
) -> str:
    """It lasts as long as a certificate, since clients refuse every server once it has run out."""
    start = datetime.datetime.now(datetime.UTC) - _CLOCK_SKEW
    entries = [x509.RevokedCertificateBuilder(*entry).build() for entry in void_since.items()]
    issuer_key = x509.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key())
    builder = (
        x509.CertificateRevocationListBuilder(root.subject, revoked_certificates=entries)
        .last_update(start)
        .next_update(start + CERTIFICATE_LIFE)
        .add_extension(issuer_key, critical=False)
        .add_extension(x509.CRLNumber(time.time_ns()), critical=False)
    )
    signed = builder.sign(root_key, _digest_for(root_key))
    return signed.public_bytes(serialization.Encoding.PEM).decode()


def host_names(hosts: Iterable[str]) -> list[x509.GeneralName]:
    return [_host(host) for host in dict.fromkeys(host.removesuffix(".") for host in hosts)]


def certificate_pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def key_pem(key: PrivateKeyTypes) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def _builder(
    subject: x509.Name, issuer: x509.Name, key: PublicKey, generation: int, *, is_authority: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=not is_authority,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=isinstance(key, rsa.RSAPublicKey) and not is_authority,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    start = datetime.datetime.now(datetime.UTC) - _CLOCK_SKEW
    return (
        x509.CertificateBuilder(issuer, subject, key, serial_number(generation))
        .not_valid_before(start)
        .not_valid_after(start + (_AUTHORITY_LIFE if is_authority else CERTIFICATE_LIFE))
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _signed(builder: x509.CertificateBuilder, key: PrivateKey) -> x509.Certificate:
    return builder.sign(key, _digest_for(key))


def _digest_for(key: PrivateKey) -> hashes.SHA256 | hashes.SHA384 | hashes.SHA512 | None:
    match key:
        case ec.EllipticCurvePrivateKey(key_size=384):
            return hashes.SHA384()
        case ec.EllipticCurvePrivateKey(key_size=521):
            return hashes.SHA512()
        case ec.EllipticCurvePrivateKey() | rsa.RSAPrivateKey():
            return hashes.SHA256()
    return None


def _host(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
