"""One exception for each cause, so that a caller knows whether trying again is safe."""

from collections.abc import Sequence
from typing import Any


class KeyServiceError(Exception):
    """A key call failed. Unless it is an `OutcomeUnknown`, the request was refused or not sent.

    If the KME answered, `status` and `details` are its own. Only qkdnet's nodes give a `code`.
    """

    status: int | None = None
    details: Sequence[Any] = ()
    code: str | None = None


class KmeUnreachable(KeyServiceError):
    """No connection was made, so nothing was sent."""


class UntrustedConnection(KeyServiceError):
    """The TLS handshake failed, because one end refused the other's certificate."""


class OutcomeUnknown(KeyServiceError):
    """The request was sent and no usable answer came. Its keys may have been consumed."""


class BadRequest(KeyServiceError):
    """The KME refused the request as it stands (400)."""


class KeyNotFound(BadRequest):
    """A key is unknown, expired or already fetched."""


class NotAuthorised(KeyServiceError):
    """The KME does not serve this SAE, or a key is another's (401)."""


class KeysUnavailable(KeyServiceError):
    """The KME has no key to give now (503). `retry_after` is its hint in seconds, if any."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
