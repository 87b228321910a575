"""rustls, without I/O. Groups are named in kernel/tls/src/config.rs."""

class TlsError(Exception): ...

class Credentials:
    def __init__(self, authority: bytes, chain: bytes, key: bytes) -> None:
        """All in PEM."""
    def connect(
        self, server_name: str, group: str, protocols: list[bytes], qkd_key: bytes | None
    ) -> Connection:
        """Starts a client's handshake. `protocols` are its ALPN names."""

class Greeting:
    """A server reads the ClientHello with this, before it chooses how to answer."""

    groups: list[str]  # those offered that are known here
    protocols: list[bytes]
    alert: bytes  # what to send after a `TlsError`
    def receive(self, wire: bytes) -> bytes | None:
        """None until the hello is whole, and then the bytes that it left unread."""
    def answer(
        self,
        credentials: Credentials,
        group: str,
        protocols: list[bytes],
        qkd_key: bytes | None,
        anonymous_clients: bool,
    ) -> Connection: ...

class Connection:
    is_handshaking: bool
    peer_has_closed: bool
    def receive(self, wire: bytes) -> bytes:
        """Returns the plain text that these bytes complete."""
    def write(self, plain: bytes) -> None: ...
    def close(self) -> None:
        """Queues close_notify, which ends only this direction."""
    def outgoing(self) -> bytes:
        """Takes all that is waiting to be sent."""
    def export(self, label: bytes) -> bytes:
        """32 bytes that only this session's two ends know (RFC 8446, section 7.5)."""

class GcmSiv:
    def __init__(self, key: bytes) -> None: ...
    def seal(self, nonce: bytes, plain: bytes, name: bytes) -> bytes:
        """The nonce, the ciphertext and the tag."""
    def open(self, row: bytes, name: bytes) -> bytes | None:
        """None if it does not verify."""
