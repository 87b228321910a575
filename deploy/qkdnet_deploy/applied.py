"""The network that a state folder was last provisioned for."""

from pathlib import Path
from typing import Any

from qkdnet_core.settings.model import Network
from qkdnet_service.config import StoredFile

_FILE = "applied.json"


class _AppliedFile(StoredFile):
    network: dict[str, Any]


def record_applied(network: Network, state: Path) -> None:
    _AppliedFile(network=network.model_dump(mode="json", exclude_unset=True)).save(state / _FILE)


def applied_network(state: Path) -> Network | None:
    if not (state / _FILE).exists():
        return None
    return Network.model_validate(_AppliedFile.load(state / _FILE).network)
