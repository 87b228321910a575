"""An emulator for quantum key distribution networks.

The names in `__all__`, here and in `qkdnet.testing`, are the public API. Every module that starts
with an underscore is private.
"""

from qkdnet._client.asynchronous import AsyncKeyClient
from qkdnet._client.blocking import KeyClient
from qkdnet._client.calls import Key, Status
from qkdnet._client.errors import (
    BadRequest,
    KeyNotFound,
    KeyServiceError,
    KeysUnavailable,
    KmeUnreachable,
    NotAuthorised,
    OutcomeUnknown,
    UntrustedConnection,
)
from qkdnet._network.model import Link, Network
from qkdnet._network.problems import SettingsError
from qkdnet._network.reading import load_network
from qkdnet._planning.api import model, sweep

__all__ = [
    "AsyncKeyClient",
    "BadRequest",
    "Key",
    "KeyClient",
    "KeyNotFound",
    "KeyServiceError",
    "KeysUnavailable",
    "KmeUnreachable",
    "Link",
    "Network",
    "NotAuthorised",
    "OutcomeUnknown",
    "SettingsError",
    "Status",
    "UntrustedConnection",
    "load_network",
    "model",
    "sweep",
]
