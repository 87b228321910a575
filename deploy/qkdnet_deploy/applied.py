"""The network that a state folder was last provisioned for, and how it was deployed."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from qkdnet_core.settings.model import Network
from qkdnet_deploy.trust.brought import read_brought
from qkdnet_service.config import StateError, StoredFile

APPLIED_FILE = "applied.json"

Platform = Literal["processes", "compose", "swarm", "kubernetes"]
Digests = dict[str, dict[str, str]]  # of the certificates that the file names, by node and setting


class Applied(StoredFile):
    """`options` are those of the command that deployed it."""

    platform: Platform
    options: dict[str, Any]
    network: dict[str, Any]
    certificates: Digests = Field(default_factory=dict)


def record_applied(network: Network, state: Path, platform: Platform, **options: Any) -> None:
    settings = network.model_dump(mode="json", exclude_unset=True)
    Applied(
        platform=platform, options=options, network=settings, certificates=digests_of(network)
    ).save(state / APPLIED_FILE)


def digests_of(network: Network) -> Digests:
    return {name: each.digests for name, each in read_brought(network).items() if each.digests}


def last_applied(state: Path) -> Applied | None:
    return Applied.load(state / APPLIED_FILE) if (state / APPLIED_FILE).exists() else None


def applied_network(state: Path) -> Network | None:
    applied = last_applied(state)
    try:
        return Network.model_validate(applied.network) if applied else None
    except ValidationError:
        raise StateError(
            f"the network in {state / APPLIED_FILE} cannot be read; is a plug-in missing?"
        ) from None


def first_port_of(state: Path, managers_port: int | None) -> int | None:
    """The `--port` of the last start. If that was not recorded, it is the manager's."""
    try:
        applied = last_applied(state)
    except StateError:
        applied = None
    port: int | None = applied.options.get("port") if applied else managers_port
    return port
