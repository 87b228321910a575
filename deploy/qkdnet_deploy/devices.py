"""Certificates for a user's own devices: signed from their request, or packed with their key."""

import shlex
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from qkdnet_core.settings.fields import DEMONSTRATION_PREFIX, composed, meant, suggest
from qkdnet_deploy.access import client_files
from qkdnet_deploy.applied import last_applied
from qkdnet_deploy.containers.volumes import ACCESS, STATE, access_folder
from qkdnet_deploy.endpoints import CA_FILE
from qkdnet_deploy.layout import service_folders
from qkdnet_deploy.provisioning import earlier_homes
from qkdnet_deploy.running import RunningNetwork
from qkdnet_deploy.trust.authority import Authority
from qkdnet_service.config import StateError, refuse_newer_files
from qkdnet_service.files import write_private
from qkdnet_service.tls.certificates import PublicKey, certificate_pem
from qkdnet_service.tls.files import read_certificates, read_key_pair, read_request
from qkdnet_service.tls.identity import Identity

_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
_RSA_BITS = range(2048, 8193)
_PKCS12_ROUNDS = 100_000


def sign_request(state: Path, request: Path, sae: str, out: Path) -> x509.Certificate:
    """Only the request's key is taken from it, so it cannot ask for another name or role."""
    key = read_request(request).public_key()
    if not _is_strong(key):
        raise StateError(
            f"{request} cannot be used: its key must be RSA of 2048 to 8192 bits, ECDSA on P-256, "
            "P-384 or P-521, or EdDSA"
        )
    if (applied := last_applied(state)) and applied.platform == "compose":
        words = ["sign", f"{ACCESS}/{request.name}", "--sae", sae, "--out", f"{ACCESS}/{out.name}"]
        raise StateError(
            f"the CA's key is in a volume. Copy the request into {state}, and run: docker compose "
            f"run --rm provision qkdnet cert {shlex.join(words)} --state {STATE}"
        )
    identity = _sae_of(state, sae)
    _require_room(out)
    authority = Authority(state / "authority")
    authority.root.catch_up(service_folders(state))
    if authority.root.revocations.bars(*identity):
        raise StateError(f"the SAE '{identity.name}' is revoked; run `qkdnet renew` on it first")
    certificate = authority.sign(identity, key)
    write_private(out, certificate_pem(certificate))
    return certificate


def export_pkcs12(state: Path, sae: str, out: Path, password: bytes, *, is_legacy: bool) -> None:
    """With the SAE's certificate and key, and the CA."""
    if homes := earlier_homes(state):  # the network need not run
        access, name = access_folder(state), _sae_of(state, sae).name
        files = client_files(access, Identity("sae", name), homes.saes)
        cert, key = files.cert, files.key
    else:
        access, name, connection = state, sae, RunningNetwork(state).connection(sae)
        cert, key = Path(connection["cert"]), Path(connection["key"])
    _require_room(out)
    pair, authorities = read_key_pair(cert, key, None), read_certificates(access / CA_FILE)
    assert isinstance(pair.key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey)
    encryption = _encryption(password, is_legacy) if password else serialization.NoEncryption()
    packed = pkcs12.serialize_key_and_certificates(
        name.encode(), pair.key, pair.chain[0], authorities, encryption
    )
    write_private(out, packed)


def _encryption(password: bytes, is_legacy: bool) -> serialization.KeySerializationEncryption:
    builder = serialization.PrivateFormat.PKCS12.encryption_builder().kdf_rounds(_PKCS12_ROUNDS)
    if is_legacy:
        cipher = pkcs12.PBES.PBESv1SHA1And3KeyTripleDESCBC
        return builder.key_cert_algorithm(cipher).hmac_hash(hashes.SHA1()).build(password)
    return builder.key_cert_algorithm(pkcs12.PBES.PBESv2SHA256AndAES256CBC).build(password)


def _sae_of(state: Path, name: str) -> Identity:
    refuse_newer_files(state)
    if not (homes := earlier_homes(state)):
        raise StateError(f"{state} holds no network; start one once, or pass its --state")
    saes = [sae for sae in homes.saes if not sae.startswith(DEMONSTRATION_PREFIX)]
    if not (found := meant(composed(name), saes)):
        raise StateError(f"there is no SAE '{name[:80]}'; {suggest(name, saes)}")
    return Identity("sae", found)


def _require_room(out: Path) -> None:
    """A slip of the hand must not write over a private key."""
    if out.exists():
        raise StateError(f"{out} exists; delete it, or name another file")
    if not out.parent.is_dir():
        raise StateError(f"{out.parent} is not a folder")


def _is_strong(key: PublicKey) -> bool:
    if isinstance(key, rsa.RSAPublicKey):
        return key.key_size in _RSA_BITS
    if isinstance(key, ec.EllipticCurvePublicKey):
        return isinstance(key.curve, _CURVES)
    return isinstance(key, ed25519.Ed25519PublicKey | ed448.Ed448PublicKey)
