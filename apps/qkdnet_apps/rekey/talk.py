"""What the two daemons say, inside a TLS session with ML-KEM and the tunnel's certificates.

The master offers a key by its ID. The slave fetches it, and installs it only if the master is
still there. The master then installs it too, has the VPN shake hands, and says so.
No message holds a key.
"""

import asyncio
import hmac
from typing import Annotated, TypeVar

import msgspec

from qkdnet_apps.tunnel.session import Frame, Session
from qkdnet_apps.tunnel.sockets import TunnelError
from qkdnet_core.auth.methods import statement

MESSAGE_SECONDS = 30.0
_Text = Annotated[str, msgspec.Meta(max_length=1000)]


class Hello(msgspec.Struct, tag=True):
    """From the slave, so that a pair that is set up wrongly costs no key."""

    master: _Text
    slave: _Text
    period: float


class Offer(msgspec.Struct, tag=True):
    key_id: _Text
    proof: bytes


class Fetched(msgspec.Struct, tag=True):
    proof: bytes


class Install(msgspec.Struct, tag=True):
    pass


class Installed(msgspec.Struct, tag=True):
    pass


class Declined(msgspec.Struct, tag=True):
    """With `is_final`, the slave has not installed this key and never will."""

    reason: _Text
    is_final: bool


class Proved(msgspec.Struct, tag=True):
    pass


Message = Hello | Offer | Fetched | Install | Installed | Declined | Proved
Due = TypeVar("Due", bound=Message)


class PeerDeclined(TunnelError):
    def __init__(self, message: Declined) -> None:
        super().__init__(f"the peer declined: {message.reason}")
        self.is_final = message.is_final


def proof(key: bytes, session: Session, role: str) -> bytes:
    """Shows that this end has the key, and is good in this session alone."""
    return hmac.digest(key, statement("qkdnet rekey", role, session.token), "sha256")


def say(session: Session, message: Message) -> None:
    session.send(Frame.DATA, msgspec.msgpack.encode(message))


async def hear(session: Session, due: type[Due]) -> Due:
    async with asyncio.timeout(MESSAGE_SECONDS):
        _, content = await session.receive()
    try:
        message: Message = msgspec.msgpack.decode(content, type=Message)
    except msgspec.DecodeError:
        raise TunnelError("the peer is not `qkdnet rekey`, or is of another version") from None
    if isinstance(message, Declined):
        raise PeerDeclined(message)
    if not isinstance(message, due):
        raise TunnelError(f"the peer sent {type(message).__name__} in place of {due.__name__}")
    return message
