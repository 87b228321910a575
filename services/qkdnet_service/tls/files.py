"""Reads the certificates, keys and requests that users bring: PEM, DER or PKCS#12."""

import contextlib
import json
import os
import re
import ssl
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import pkcs12

from qkdnet_service.tls.certificates import certificate_pem, key_pem

_MOST_BYTES = 1 << 20
_PEM_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]{1,40})-----((?:[^-]|-(?!-))*+)-----END \1-----")
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)


class UnusableFile(OSError):
    """Its message names the file and the cause, and never quotes the content."""


class KeyPair(NamedTuple):
    """`chain` begins with the key's own certificate."""

    chain: list[x509.Certificate]
    key: PrivateKeyTypes

    @property
    def pem(self) -> str:
        return "".join(map(certificate_pem, self.chain)) + key_pem(self.key)

    def load_into(self, context: ssl.SSLContext) -> None:
        """`ssl` takes a key only from a file, so it gets one under a password that is used once."""
        password, pem = os.urandom(32).hex().encode(), serialization.Encoding.PEM
        encryption = serialization.BestAvailableEncryption(password)
        with tempfile.NamedTemporaryFile() as file:
            file.writelines(certificate.public_bytes(pem) for certificate in self.chain)
            file.write(self.key.private_bytes(pem, serialization.PrivateFormat.PKCS8, encryption))
            file.flush()
            context.load_cert_chain(file.name, password=password)


def read_certificates(path: Path) -> list[x509.Certificate]:
    content, blocks = _read(path)
    with _complaining(path, "a certificate in it is damaged" if blocks else "it is no certificate"):
        if not blocks:
            return [x509.load_der_x509_certificate(content)]
        found = [x509.load_pem_x509_certificate(pem) for pem in _of_kind(blocks, "CERTIFICATE")]
    if not found:
        raise _unusable(path, f"it holds {_contents(blocks)}, and no certificate")
    return found


def read_request(path: Path) -> x509.CertificateSigningRequest:
    content, blocks = _read(path)
    if blocks and len(found := _of_kind(blocks, "CERTIFICATE REQUEST")) != 1:
        raise _unusable(path, f"it holds {_contents(blocks)}, and not one certificate request")
    with _complaining(path, "it is not a whole certificate request (PKCS#10)"):
        request = x509.load_pem_x509_csr(found[0]) if blocks else x509.load_der_x509_csr(content)
        request.public_key()
    if not request.is_signature_valid:
        raise _unusable(path, "its signature is wrong, or uses MD5 or SHA-1; make it again")
    return request


def read_key_pair(cert: Path, key: Path | None, password: bytes | None) -> KeyPair:
    """Without `key`, the file `cert` has both."""
    if key is None and not _read(cert)[1]:
        chain, private = _read_pkcs12(cert, password)
    else:
        chain, private = read_certificates(cert), _read_key(key or cert, password)
    with _complaining(cert, "a certificate in it has a key of an unknown kind"):
        own = [each for each in chain if each.public_key() == private.public_key()]
    if not own:
        raise _unusable(key or cert, f"the private key does not belong to the certificate {cert}")
    return KeyPair([own[0], *(each for each in chain if each != own[0])], private)


def read_password(path: Path) -> bytes:
    content, _ = _read(path)
    with _complaining(path, "it is not UTF-8 or UTF-16 text"):
        return content.decode(json.detect_encoding(content)).strip().encode()


def _read_key(path: Path, password: bytes | None) -> PrivateKeyTypes:
    content, blocks = _read(path)
    if blocks and not (keys := _of_kind(blocks, "PRIVATE KEY")):
        raise _unusable(path, f"it holds {_contents(blocks)}, and no private key")
    load = serialization.load_pem_private_key if blocks else serialization.load_der_private_key
    content = keys[0] if blocks else content
    # Checking an RSA key's primes would take a third of a second, and this one is the user's own.
    with _complaining(path, "it is not a whole private key"), contextlib.suppress(TypeError):
        return load(content, None, unsafe_skip_rsa_key_validation=True)
    if not password:
        raise _unusable(path, "the key is encrypted, and no password was given")
    with _complaining(path, "the password is wrong"):
        return load(content, password, unsafe_skip_rsa_key_validation=True)


def _read_pkcs12(
    path: Path, password: bytes | None
) -> tuple[list[x509.Certificate], PrivateKeyTypes]:
    doubt = "the password is wrong" if password else "it needs a password"
    with _complaining(path, f"{doubt}, or it is not PKCS#12 and needs its key's file too"):
        key, own, others = pkcs12.load_key_and_certificates(_read(path)[0], password or None)
    if not key:
        raise _unusable(path, "it holds no private key")
    return [*filter(None, [own]), *others], key


def _read(path: Path) -> tuple[bytes, list[tuple[str, bytes]]]:
    """The content, and each PEM block in it with its label."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise _unusable(path, error.strerror or "it cannot be read") from None
    if not content or len(content) > _MOST_BYTES:
        raise _unusable(path, "it is larger than 1 MiB" if content else "it is empty")
    text = content.decode(json.detect_encoding(content), errors="replace")
    blocks = [
        (block[1], "\n".join(line.strip() for line in block[0].splitlines()).encode())
        for block in _PEM_BLOCK.finditer(re.sub(r"\r+\n", "\n", text))
    ]
    if content[0] != 0x30 and len(blocks) < text.count("-----BEGIN "):  # 0x30 begins DER
        raise _unusable(path, "a PEM block in it is cut short")
    return content, blocks


def _of_kind(blocks: list[tuple[str, bytes]], kind: str) -> list[bytes]:
    return [pem for label, pem in blocks if label.endswith(kind)]


def _contents(blocks: list[tuple[str, bytes]]) -> str:
    labels = [label for label, _ in blocks]
    return " and ".join(f"{labels.count(label)} {label}" for label in dict.fromkeys(labels))


@contextlib.contextmanager
def _complaining(path: Path, complaint: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of old encodings that it still reads
            yield
    except _UNREADABLE:
        raise _unusable(path, complaint) from None


def _unusable(path: Path, complaint: str) -> UnusableFile:
    return UnusableFile(f"{path} cannot be used: {complaint}")
