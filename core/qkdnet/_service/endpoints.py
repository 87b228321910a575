"""endpoints.json: where a running network is, and the files that give access to it."""

from pathlib import Path

from pydantic import BaseModel

from qkdnet._service.config import StateError, StoredFile

ENDPOINTS_FILE = "endpoints.json"
CONTAINER_ACCESS = ".qkdnet-compose"


class ClientFiles(BaseModel):
    cert: Path
    key: Path


class NodeEndpoint(BaseModel):
    kme: str
    saes: dict[str, ClientFiles]


class ManagerEndpoint(BaseModel):
    url: str
    token: str


class Endpoints(StoredFile):
    ca: Path
    manager: ManagerEndpoint
    nodes: dict[str, NodeEndpoint]
    links: list[tuple[str, str]]
    channel: str
    monitor: ClientFiles


def running_endpoints(state: Path) -> Endpoints:
    if not (state / ENDPOINTS_FILE).exists():
        hint = "start one, or pass its --state"
        if (state.parent / CONTAINER_ACCESS / ENDPOINTS_FILE).exists():
            hint = f"for the containers, pass --state {CONTAINER_ACCESS}"
        raise StateError(f"no network runs from {state}; {hint}")
    return Endpoints.load(state / ENDPOINTS_FILE)
