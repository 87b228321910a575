"""Provisions on the operator's machine, since no container on a cluster can reach every volume."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from qkdnet_core.settings.model import Network
from qkdnet_deploy.access import grant_access
from qkdnet_deploy.containers.volumes import provision_services
from qkdnet_deploy.containers.workloads import FOLDER, Workload, workloads
from qkdnet_deploy.endpoints import ENDPOINTS_FILE, Endpoints
from qkdnet_deploy.layout import CLUSTER_MARK, LOOPBACK, Address, container_layout
from qkdnet_deploy.ports import published_ports
from qkdnet_deploy.user import User

SECRETS = "/run/qkdnet"
Secrets = dict[str, str]  # one container's, by file name


def provision_cluster(
    network: Network, state: Path, port: int, hosts: Mapping[str, str | None], user: User
) -> dict[Workload, Secrets]:
    """`hosts` has where users will reach each node, if not on loopback."""
    os.umask(0o077)
    state = state.resolve()
    node_ports = published_ports(network, port, _earlier_ports(state, port))
    authority = provision_services(network, state, user)
    (state / CLUSTER_MARK).touch()
    kme_urls = {
        name: Address("", hosts.get(name) or LOOPBACK, published).url("https")
        for name, published in node_ports.items()
    }
    manager, channels = f"http://{LOOPBACK}:{port}", container_layout(network, state).channel_urls
    endpoints = grant_access(network, authority, manager, channels, kme_urls, state, state)
    endpoints.save(state / ENDPOINTS_FILE)
    return {
        workload: _secrets(workload) for workload in workloads(network, state, port, node_ports)
    }


def _earlier_ports(state: Path, first: int) -> dict[str, int]:
    if not (state / ENDPOINTS_FILE).exists():
        return {}
    earlier = Endpoints.load(state / ENDPOINTS_FILE)
    ports = {name: urlsplit(node.kme).port or 0 for name, node in earlier.nodes.items()}
    return ports if urlsplit(earlier.manager.url).port == first else {}


def command(workload: Workload) -> list[str]:
    if not workload.module:
        return ["redis-server", f"{SECRETS}/redis.conf"]
    return [
        "python",
        "-m",
        "qkdnet_cli.deploy.unpack",
        f"{SECRETS}/bundle",
        FOLDER,
        workload.module,
    ]


def _secrets(workload: Workload) -> Secrets:
    # A name with a leading dot is a draft, left by an interrupted write.
    paths = sorted(path for path in workload.folder.rglob("[!.]*") if path.is_file())
    files = {str(path.relative_to(workload.folder)): path.read_text("utf-8") for path in paths}
    return {"bundle": json.dumps(files)} if workload.module else files
