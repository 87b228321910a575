"""The certificates that the authority has issued, kept so that its CRL can name the void ones."""

import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from qkdnet_core.auth.trust import Revocations
from qkdnet_service.config import StateError
from qkdnet_service.files import write_private
from qkdnet_service.tls.certificates import CERTIFICATE_LIFE, certificate_pem
from qkdnet_service.tls.identity import Identity, generation_of


class Issued:
    """A PEM file for each, named by its serial number."""

    def __init__(self, folder: Path, authority: x509.Certificate) -> None:
        self._folder, self._authority = folder, authority

    def keep(self, file: Path) -> None:
        """Passes over a file that is missing or damaged, or is another authority's."""
        try:
            certificate = x509.load_pem_x509_certificate(file.read_bytes())
            certificate.verify_directly_issued_by(self._authority)
        except (FileNotFoundError, ValueError, TypeError, InvalidSignature):
            return
        self.add(certificate)

    def add(self, certificate: x509.Certificate) -> None:
        name = f"{certificate.serial_number:x}.pem"
        write_private(self._folder / name, certificate_pem(certificate))

    def voided_by(self, revocations: Revocations) -> Iterator[tuple[int, datetime]]:
        """Each one's serial number and start, since the day of a revocation is not kept.

        It forgets those that have expired.
        """
        for path in sorted(self._folder.glob("*.pem")):
            try:
                certificate = x509.load_pem_x509_certificate(path.read_bytes())
            except ValueError:
                raise StateError(
                    f"{path} is damaged; restore it, or delete it and the CRL cannot name it"
                ) from None
            generation = generation_of(certificate.serial_number)
            if certificate.not_valid_after_utc.timestamp() < time.time():
                path.unlink()
            elif revocations.voids(*holder_of(certificate), generation):
                yield certificate.serial_number, certificate.not_valid_before_utc

    def listed_in(self, crl_file: Path) -> Iterator[tuple[int, datetime]]:
        """The same, from an earlier CRL: a folder that was put back lacks the later copies."""
        try:
            crl = x509.load_pem_x509_crl(crl_file.read_bytes())
        except (FileNotFoundError, ValueError):
            return
        key = self._authority.public_key()
        assert isinstance(key, ec.EllipticCurvePublicKey)
        for entry in crl if crl.is_signature_valid(key) else ():
            if (entry.revocation_date_utc + CERTIFICATE_LIFE).timestamp() >= time.time():
                yield entry.serial_number, entry.revocation_date_utc


def holder_of(certificate: x509.Certificate) -> Identity:
    def first(kind: x509.ObjectIdentifier) -> str:
        return next((str(a.value) for a in certificate.subject.get_attributes_for_oid(kind)), "")

    return Identity(first(NameOID.ORGANIZATIONAL_UNIT_NAME), first(NameOID.COMMON_NAME))
