"""A service's folder: all that it is told, and the only secrets that it can read."""

from qkdnet_service.config.folder import ServiceFolder
from qkdnet_service.config.formats import (
    ChannelConfig,
    Enrolment,
    Homes,
    ManagerConfig,
    NodeConfig,
    NodeKeys,
    NodeTls,
    Peer,
    RevocationsFile,
    ServiceConfig,
    SkipPsk,
)
from qkdnet_service.config.stored import (
    FORMAT_VERSION,
    NewerFormat,
    StateError,
    StoredFile,
    refuse_newer_files,
)

__all__ = [
    "FORMAT_VERSION",
    "ChannelConfig",
    "Enrolment",
    "Homes",
    "ManagerConfig",
    "NewerFormat",
    "NodeConfig",
    "NodeKeys",
    "NodeTls",
    "Peer",
    "RevocationsFile",
    "ServiceConfig",
    "ServiceFolder",
    "SkipPsk",
    "StateError",
    "StoredFile",
    "refuse_newer_files",
]
