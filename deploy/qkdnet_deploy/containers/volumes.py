"""Provisions a network's containers, from a one-shot container that mounts all their volumes."""

import os
from pathlib import Path

from qkdnet_core.settings.fields import slug
from qkdnet_core.settings.model import Network
from qkdnet_deploy.access import grant_access, welcome
from qkdnet_deploy.applied import record_applied
from qkdnet_deploy.containers.workloads import (
    SERVICE_USER,
    redis_bytes,
    redis_folder,
    redis_host,
    workloads,
)
from qkdnet_deploy.endpoints import ENDPOINTS_FILE
from qkdnet_deploy.layout import LOOPBACK, container_layout, node_folder
from qkdnet_deploy.provisioning import provision
from qkdnet_deploy.stranding import confirm_moves
from qkdnet_deploy.trust.authority import Authority
from qkdnet_deploy.trust.brought import read_brought
from qkdnet_deploy.trust.named_files import Place, with_files
from qkdnet_deploy.user import User
from qkdnet_kms.stores.redis import ADVISED_SETTINGS, REQUIRED_SETTINGS
from qkdnet_service.config import StateError
from qkdnet_service.files import write_private
from qkdnet_service.settings_files import load_network

STATE, ACCESS, NETWORK_FILE = Path("/state"), Path("/access"), Path("/network.yaml")
PROJECT = "COMPOSE_PROJECT_NAME"


def access_folder(state: Path) -> Path:
    """Where the clients' files are. Only under Compose is that another folder."""
    return ACCESS if state == STATE else state


def provision_services(network: Network, state: Path, user: User) -> Authority:
    """Fills a folder under `state` for each container."""
    read_brought(network)
    confirm_moves(network, state, user)
    layout = container_layout(network, state)
    authority, redis_urls = Authority(layout.authority_folder), {}
    for name in network.nodes:
        password = authority.secret_for("redis password", name).hex()
        redis_urls[name] = f"redis://:{password}@{redis_host(name)}:6379/0"
        settings = REQUIRED_SETTINGS | ADVISED_SETTINGS
        settings |= {"requirepass": password, "maxmemory": str(redis_bytes(network, name))}
        lines = (f'{setting} "{value}"\n' for setting, value in settings.items())
        write_private(redis_folder(state, name) / "redis.conf", "".join(lines))
        write_private(redis_folder(state, name) / "password", password)
    provision(network, layout, authority, redis_urls)
    return authority


def provision_containers(port: int, node_ports: dict[str, int], seen_as: Path, user: User) -> str:
    """The ports are the published ones, by slug. `seen_as` is the host's path of `ACCESS`."""
    if NETWORK_FILE.is_dir():
        raise StateError(
            "the network file is not where the Compose file says, so Docker made a folder of that "
            "name; delete the folder, and put the file there"
        )
    network = with_files(load_network(NETWORK_FILE), _mounted)
    read_brought(network)
    _require_volumes(network)
    (ACCESS / ENDPOINTS_FILE).unlink(missing_ok=True)
    separate_node_from_authority(STATE)
    authority = provision_services(network, STATE, user)
    for folder in (*network.channel_names, "manager", "nodes", "redis"):
        _hand_over(STATE / folder, SERVICE_USER, SERVICE_USER)

    kme_urls = {
        name: f"https://{LOOPBACK}:{node_ports.get(slug(name), usual)}"
        for usual, name in enumerate(network.nodes, port + 1)
    }
    endpoints = grant_access(
        network,
        authority,
        f"http://{LOOPBACK}:{port}",
        container_layout(network, STATE).channel_urls,
        kme_urls,
        ACCESS,
        seen_as,
    )
    endpoints.save(ACCESS / ENDPOINTS_FILE)
    record_applied(network, ACCESS, "compose", port=port, project=os.environ.get(PROJECT))
    # Whoever owns the network file on the host is the user who will want the certificates.
    owner = NETWORK_FILE.stat()
    _hand_over(ACCESS, owner.st_uid, owner.st_gid)
    # The services start only after this container has ended, so curl is told to wait for them.
    patience = ("--retry", "20", "--retry-delay", "1", "--retry-all-errors", "--fail")
    text = welcome(network, endpoints, seen_as / ENDPOINTS_FILE, *patience)
    text += "\n\nThe first line prints errors and tries again until there is key."
    return text if seen_as.is_absolute() else f"{text} Paths start from the Compose file's folder."


def mounted_at(place: Place, setting: str) -> Path:
    """Where this container sees a file that the network file names."""
    within = (place.part, slug(place.name)) if place.name else ()
    return Path("/tls", slug(place.node), *within, setting)


def _mounted(place: Place, setting: str) -> str:
    if not (path := mounted_at(place, setting)).is_file():
        raise StateError(
            f"{place}.{setting}: the Compose file does not bring this file in; see that it exists, "
            "and write that again with `qkdnet deploy compose`"
        )
    return str(path)


def separate_node_from_authority(state: Path) -> None:
    """Release 0.1.0 kept a node named `authority` in the volume that has the CA's name."""
    shared, own = state / "authority", node_folder(state, "authority")
    if (config := shared / own.config.name).exists() and own.path.is_dir():
        authoritys = {"authority.json", "root.json", "issued", ".lock", config.name}
        # The configuration goes last, so that an interrupted move is taken up again.
        for path in [*(p for p in shared.iterdir() if p.name not in authoritys), config]:
            write_private(own.path / path.name, path.read_bytes())
            path.unlink()


def _require_volumes(network: Network) -> None:
    """What is written anywhere else would vanish with this container."""
    folders = [STATE / "authority", *(each.folder for each in workloads(network, STATE, 0, {}))]
    if lacking := [folder.relative_to(STATE) for folder in folders if not folder.is_mount()]:
        raise StateError(
            f"the Compose file has no volume for {lacking[0]}; write it again with "
            "`qkdnet deploy compose`"
        )


def _hand_over(folder: Path, user: int, group: int) -> None:
    folder.chmod(0o700)
    for path in (folder, *folder.rglob("*")):
        os.chown(path, user, group, follow_symlinks=False)
