"""Why a service will not do what it was asked. Each API turns these into its own answers."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from qkdnet_core.errors import CodedError, LocalError, RemoteError

T = TypeVar("T")
CODE_HEADER = "Qkdnet-Error"  # an answer's body is for people, and some APIs fix its form
FAULT_HEADER = "Qkdnet-Fault"  # marks an answer as an injected fault


class HttpAnswer(NamedTuple):
    """As it came, since it may be a refusal that only the caller can read."""

    status: int
    headers: Mapping[str, str]
    body: bytes


class InvalidRequest(RemoteError):
    code = "invalid-request"


class NotAuthorised(RemoteError):
    code = "not-authorised"


class NotFound(RemoteError):
    code = "not-found"


class Conflict(RemoteError):
    """The request would be fine at another time."""

    code = "conflict"


class Unavailable(LocalError):
    code = "unavailable"


class CallFailed(CodedError):
    """A call to another service. `refusal` is that service's code, or None if it gave none."""

    code = "call-failed"

    def __init__(self, message: str, refusal: str | None = None) -> None:
        super().__init__(message)
        self.refusal = refusal


class NotSent(CallFailed):
    """No connection was made, so the server knows nothing of the call."""


class ServerRevoked(CallFailed):
    pass


def find_link(links: Mapping[str, T], link_id: str) -> T:
    if link_id not in links:
        raise NotFound(f"there is no link '{link_id[:130]}' here")
    return links[link_id]
