"""The tunnel's own certificates, which have nothing to do with the KME's."""

import json
import logging
from collections.abc import Callable, Iterable
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519, mldsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from qkdnet_apps.tunnel.modes import Mode
from qkdnet_kernel import rustls
from qkdnet_service.config import StateError
from qkdnet_service.files import write_private
from qkdnet_service.tls import certificates

# Every kind of key that rustls signs with.
SCHEMES: dict[str, Callable[[], certificates.PrivateKey]] = {
    "ml-dsa-44": mldsa.MLDSA44PrivateKey.generate,
    "ml-dsa-65": mldsa.MLDSA65PrivateKey.generate,
    "ml-dsa-87": mldsa.MLDSA87PrivateKey.generate,
    "ed25519": ed25519.Ed25519PrivateKey.generate,
    **certificates.KEY_MAKERS,
}
_PURPOSES = {"server": ExtendedKeyUsageOID.SERVER_AUTH, "client": ExtendedKeyUsageOID.CLIENT_AUTH}
_POST_QUANTUM = mldsa.MLDSA44PublicKey | mldsa.MLDSA65PublicKey | mldsa.MLDSA87PublicKey
_MOST_FILE_BYTES = 1 << 20


def new_files(scheme: str, hosts: Iterable[str] = ()) -> dict[str, str]:
    """PEM by file name. The root's key is dropped, so nobody can add to what it has signed."""
    root_key = SCHEMES[scheme]()
    root = certificates.new_root("qkdnet tunnel CA", root_key)
    files = {"ca.pem": certificates.certificate_pem(root)}
    names = certificates.host_names(["localhost", "127.0.0.1", "::1", *hosts])
    for end, purpose in _PURPOSES.items():
        key = SCHEMES[scheme]()
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"tunnel {end}")])
        issued = certificates.issue(
            root, root_key, subject, key.public_key(), [purpose], names if end == "server" else []
        )
        files[f"{end}.pem"] = certificates.certificate_pem(issued)
        files[f"{end}.key"] = certificates.key_pem(key)
    return files


def write_new(folder: Path, scheme: str, hosts: Iterable[str]) -> None:
    files = new_files(scheme, hosts)
    if taken := [name for name in files if (folder / name).exists()]:
        raise StateError(f"{folder / taken[0]} exists; name another folder, or delete this one")
    for name, text in files.items():
        write_private(folder / name, text)


def load(folder: Path, end: str, mode: Mode) -> rustls.Credentials:
    root, chain, key = (_pem(folder / name) for name in ("ca.pem", f"{end}.pem", f"{end}.key"))
    try:
        credentials = rustls.Credentials(root, chain, key)
        public_keys = [c.public_key() for c in x509.load_pem_x509_certificates(root + chain)]
    except (rustls.TlsError, ValueError) as error:
        raise StateError(
            f"ca.pem, {end}.pem and {end}.key in {folder} cannot be used together: {error}"
        ) from None
    if mode != "classical" and not all(isinstance(key, _POST_QUANTUM) for key in public_keys):
        logging.warning("these certificates are not all ML-DSA, so they are not quantum-safe")
    return credentials


def _pem(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_FILE_BYTES)
    except OSError as error:
        remedy = "`qkdnet tunnel credentials` makes it"
        raise StateError(f"{path} cannot be read: {error.strerror}; {remedy}") from None
    if not content:
        raise StateError(f"{path} is empty")
    return content.decode(json.detect_encoding(content), errors="replace").encode()
