"""Tags and signatures over statements, behind one interface."""

import hmac
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from qkdnet._auth.catalog import PRE_SHARED_KEY, SIGNATURES
from qkdnet._auth.liboqs import oqs


class AuthenticationError(Exception):
    """A tag, signature or MAC is not the peer's."""


class Authenticator(Protocol):
    @property
    def method(self) -> str: ...

    def tag(self, statement: bytes) -> bytes: ...

    def verify(self, statement: bytes, tag: bytes) -> None:
        """Raises `AuthenticationError` unless the peer made `tag` for `statement`."""


@dataclass(frozen=True)
class Credentials:
    """What one end of a link holds. Signature keys are by method."""

    pre_shared_key: bytes = field(repr=False)
    secret_keys: Mapping[str, bytes] = field(repr=False)
    peer_public_keys: Mapping[str, bytes] = field(repr=False)

    def authenticator(self, method: str) -> Authenticator:
        if method == PRE_SHARED_KEY:
            return PreSharedKey(self.pre_shared_key)
        return Signature(method, self.secret_keys[method], self.peer_public_keys[method])


@dataclass(frozen=True)
class PreSharedKey:
    """AES-256-GCM with nothing to encrypt.

    Each tag draws 192 fresh bits from the operating system. All of them go into a one-time key
    and 96 are the nonce. No counter is kept, so no restart, copy or restore can repeat a pair.
    """

    key: bytes = field(repr=False)
    method: str = PRE_SHARED_KEY

    def tag(self, statement: bytes) -> bytes:
        salt = os.urandom(24)
        return salt + self._cipher(salt).encrypt(salt[:12], b"", statement)

    def verify(self, statement: bytes, tag: bytes) -> None:
        salt, proof = tag[:24], tag[24:]
        try:
            if len(proof) != 16:
                raise InvalidTag
            self._cipher(salt).decrypt(salt[:12], proof, statement)
        except InvalidTag:
            raise AuthenticationError(f"the {self.method} tag does not verify") from None

    def _cipher(self, salt: bytes) -> AESGCM:
        return AESGCM(hmac.digest(self.key, salt, "sha256"))


@dataclass(frozen=True)
class Signature:
    method: str
    secret_key: bytes = field(repr=False)
    peer_public_key: bytes = field(repr=False)

    def tag(self, statement: bytes) -> bytes:
        with oqs().Signature(SIGNATURES[self.method], self.secret_key) as signer:
            return bytes(signer.sign(statement))

    def verify(self, statement: bytes, tag: bytes) -> None:
        with oqs().Signature(SIGNATURES[self.method]) as verifier:
            plausible = 0 < len(tag) <= verifier.length_signature
            if not (plausible and verifier.verify(statement, tag, self.peer_public_key)):
                raise AuthenticationError(f"the {self.method} signature does not verify")


def generate_key_pair(method: str) -> tuple[bytes, bytes]:
    """A secret key and its public key."""
    with oqs().Signature(SIGNATURES[method]) as signer:
        public_key = signer.generate_keypair()
        return signer.export_secret_key(), public_key


def throwaway_credentials(method: str) -> tuple[Credentials, Credentials]:
    """Both ends of a link that exists only in this process."""
    shared = os.urandom(32)
    if method == PRE_SHARED_KEY:
        return Credentials(shared, {}, {}), Credentials(shared, {}, {})
    (first_secret, first_public), (second_secret, second_public) = (
        generate_key_pair(method) for _ in range(2)
    )
    return (
        Credentials(shared, {method: first_secret}, {method: second_public}),
        Credentials(shared, {method: second_secret}, {method: first_public}),
    )


def statement(*parts: bytes | str) -> bytes:
    """Joins parts so that no other list of parts gives the same bytes."""
    encoded = [part.encode() if isinstance(part, str) else part for part in ("qkdnet/1", *parts)]
    return b"".join(len(part).to_bytes(4) + part for part in encoded)
