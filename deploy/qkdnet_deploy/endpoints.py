"""endpoints.json: where a running network is, and the files that give access to it."""

from pathlib import Path

from pydantic import BaseModel, Field

from qkdnet_service.config import StateError, StoredFile

ENDPOINTS_FILE = "endpoints.json"
CA_FILE, CRL_FILE, TOKEN_FILE = "ca.pem", "ca.crl.pem", "manager.token"
CONTAINER_ACCESS = ".qkdnet-compose"


class ClientFiles(BaseModel):
    cert: Path
    key: Path


class SkipPskEndpoint(BaseModel):
    url: str
    identity: str
    key: Path


class NodeEndpoint(BaseModel):
    kme: str
    kme_name: str | None = None  # in this node's certificate alone
    saes: dict[str, ClientFiles]
    ca: Path | None = None  # for a server certificate that the user has brought
    skip_psk: SkipPskEndpoint | None = None
    etsi004: str | None = None  # HOST:PORT
    gateways: dict[str, tuple[str, ...]] = {}  # the SAEs that are reached through each


class ManagerEndpoint(BaseModel):
    url: str
    token: str


class Endpoints(StoredFile):
    ca: Path
    crl: Path | None = None
    manager: ManagerEndpoint
    nodes: dict[str, NodeEndpoint]
    links: list[tuple[str, str]]
    channel: str
    further_channels: dict[str, str] = Field(default_factory=dict)  # their URLs, by name
    monitor: ClientFiles


def running_endpoints(state: Path) -> Endpoints:
    if not (state / ENDPOINTS_FILE).exists():
        hint = "start one, or pass its --state"
        if (state.parent / CONTAINER_ACCESS / ENDPOINTS_FILE).exists():
            hint = f"for the containers, pass --state {CONTAINER_ACCESS}"
        raise StateError(f"no network runs from {state}; {hint}")
    endpoints = Endpoints.load(state / ENDPOINTS_FILE)
    if not endpoints.ca.is_absolute():  # Compose under sudo cannot tell where it runs
        here, written = state.resolve(), endpoints.ca.parent
        endpoints.ca, endpoints.crl = here / CA_FILE, here / CRL_FILE
        saes = (files for node in endpoints.nodes.values() for files in node.saes.values())
        for files in (endpoints.monitor, *saes):
            files.cert, files.key = (here / f.relative_to(written) for f in (files.cert, files.key))
        for node in endpoints.nodes.values():
            node.ca = node.ca and here / node.ca.relative_to(written)
            if node.skip_psk:
                node.skip_psk.key = here / node.skip_psk.key.relative_to(written)
    return endpoints
