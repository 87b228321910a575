"""The session that keeps strangers from opening rounds.

One handshake, authenticated by the link's method, agrees a key with ML-KEM-768. Round openers and
pool reports then carry a MAC under it. Messages within a round do not, so that the method under
study is all that protects them.
"""

import hmac
import os

from qkdnet._auth.liboqs import oqs
from qkdnet._auth.methods import AuthenticationError, Authenticator, statement

_KEM = "ML-KEM-768"
_PUBLIC_KEY_BYTES, _CIPHERTEXT_BYTES = 1184, 1088  # FIPS 203, table 3
_COUNTER_BYTES, _MAC_BYTES = 8, 32


class Session:
    """Requests count upward, and each reply is bound to its request."""

    def __init__(self, shared_secret: bytes, handshake: bytes) -> None:
        self._key = hmac.digest(shared_secret, handshake, "sha256")
        self._counter = 0

    def seal_request(self, payload: bytes) -> bytes:
        self._counter += 1
        numbered = self._counter.to_bytes(_COUNTER_BYTES) + payload
        return numbered + self._mac("request", numbered)

    def open_request(self, request: bytes) -> bytes:
        numbered = self._checked(request, "request")
        counter = int.from_bytes(numbered[:_COUNTER_BYTES])
        if counter <= self._counter:
            raise AuthenticationError("the request is a replay")
        self._counter = counter
        return numbered[_COUNTER_BYTES:]

    def seal_reply(self, request: bytes, payload: bytes) -> bytes:
        return payload + self._mac("reply", request[-_MAC_BYTES:], payload)

    def open_reply(self, request: bytes, reply: bytes) -> bytes:
        return self._checked(reply, "reply", request[-_MAC_BYTES:])

    def derive_key(self, purpose: bytes) -> bytes:
        return self._mac("derived key", purpose)

    def _checked(self, message: bytes, *context: bytes | str) -> bytes:
        content, mac = message[:-_MAC_BYTES], message[-_MAC_BYTES:]
        if not hmac.compare_digest(mac, self._mac(*context, content)):
            raise AuthenticationError("the session MAC does not verify")
        return content

    def _mac(self, *parts: bytes | str) -> bytes:
        return hmac.digest(self._key, statement(*parts), "sha256")


class Initiator:
    """The sender's half of a handshake: send `hello`, then `finish` with the reply."""

    def __init__(self, link_id: str, authenticator: Authenticator, challenge: bytes) -> None:
        self._authenticator = authenticator
        with oqs().KeyEncapsulation(_KEM) as kem:
            public_key = kem.generate_keypair()
            self._secret_key = kem.export_secret_key()
        self._offer = statement("hello", link_id, authenticator.method, challenge, public_key)
        self.hello: bytes = public_key + authenticator.tag(self._offer)

    def finish(self, reply: bytes) -> Session:
        ciphertext, tag = reply[:_CIPHERTEXT_BYTES], reply[_CIPHERTEXT_BYTES:]
        handshake = statement("welcome", self._offer, ciphertext)
        self._authenticator.verify(handshake, tag)
        with oqs().KeyEncapsulation(_KEM, self._secret_key) as kem:
            return Session(kem.decap_secret(ciphertext), handshake)


class Responder:
    """The receiver's half. The challenge changes with each success, so no hello works twice."""

    def __init__(self, link_id: str) -> None:
        self._link_id = link_id
        self.challenge = os.urandom(32)

    def accept(self, authenticator: Authenticator, hello: bytes) -> tuple[Session, bytes]:
        public_key, tag = hello[:_PUBLIC_KEY_BYTES], hello[_PUBLIC_KEY_BYTES:]
        offer = statement("hello", self._link_id, authenticator.method, self.challenge, public_key)
        authenticator.verify(offer, tag)
        self.challenge = os.urandom(32)
        with oqs().KeyEncapsulation(_KEM) as kem:
            ciphertext, shared_secret = kem.encap_secret(public_key)
        handshake = statement("welcome", offer, ciphertext)
        return Session(shared_secret, handshake), ciphertext + authenticator.tag(handshake)
