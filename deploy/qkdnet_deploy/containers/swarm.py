"""Renders a network as a Docker Swarm stack."""

import hashlib
import re
from pathlib import Path
from typing import Any

from qkdnet_core.settings.model import Network
from qkdnet_deploy.containers.cluster import SECRETS, command, provision_cluster
from qkdnet_deploy.containers.workloads import (
    FOLDER,
    LOGGING,
    PROBE,
    SERVICE_USER,
    Workload,
    as_yaml,
    mount,
    redis_ping,
    require_replaceable,
)
from qkdnet_deploy.user import User
from qkdnet_service.files import write_private


def write_stack(
    network: Network,
    out: Path,
    port: int,
    image: str,
    redis_image: str,
    publish_manager: bool,
    user: User,
) -> Path:
    """Provisions the network under `out`, writes its secrets, and returns the stack's file."""
    require_replaceable(stack := out / "stack.yml", "swarm")
    hosts = {name: node.host for name, node in network.nodes.items()}
    provisioned = provision_cluster(network, out / "state", port, hosts, user)
    services, secrets = {}, {}
    for workload, files in provisioned.items():
        service = _service(workload, image) if workload.module else _redis(workload, redis_image)
        if workload.published and (workload.redis or publish_manager):
            pairs = filter(None, [(workload.published, workload.ports[0]), workload.skip_psk])
            service["ports"] = [{"target": t, "published": p, "mode": "host"} for p, t in pairs]
        for target, text in files.items():
            # A Swarm secret cannot change, so new content takes a new name.
            name = f"{workload.name[:40]}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
            write_private(out / "secrets" / name, text)
            secrets[name] = {"file": f"./secrets/{name}", "name": name}
            service["secrets"].append({"source": name, "target": f"{SECRETS}/{target}"})
        services[workload.name] = service
    if stack.exists():
        for name in set(re.findall(r"\./secrets/([\w-]+)", stack.read_text())) - secrets.keys():
            (out / "secrets" / name).unlink(missing_ok=True)
    private = {w.redis: {"internal": True} for w in provisioned if w.redis}
    document = {
        "version": "3.9",
        "services": services,
        "networks": {"default": {}, **private},
        "volumes": {name: {} for name in services},
        "secrets": secrets,
    }
    write_private(stack, as_yaml("swarm", document))
    return stack


def _service(workload: Workload, image: str) -> dict[str, Any]:
    networks = ["default", *filter(None, [workload.redis])]
    own = {"image": image, "user": f"{SERVICE_USER}:{SERVICE_USER}", "networks": networks}
    return own | _confined(workload, FOLDER, ["CMD", *PROBE])


def _redis(workload: Workload, image: str) -> dict[str, Any]:
    """As the image's own user, who owns /data and so the new volume."""
    ping = redis_ping(SECRETS)
    own = {"image": image, "user": "redis", "working_dir": "/data", "networks": [workload.name]}
    return own | _confined(workload, "/data", ["CMD-SHELL", ping])


def _confined(workload: Workload, folder: str, probe: list[str]) -> dict[str, Any]:
    # Volumes are local to a host, so a container that keeps anything must not move. A channel can
    # compute its links' keys, so it stays among the managers, which hold every secret anyway.
    place = f"node.hostname == {workload.host}" if workload.host else "node.role == manager"
    return {
        "command": command(workload),
        "read_only": True,
        "cap_drop": ["ALL"],
        "volumes": [mount(workload.name, folder), {"type": "tmpfs", "target": "/tmp"}],
        "secrets": [],
        "logging": LOGGING,
        "healthcheck": {"test": probe, "interval": "5s", "start_period": "60s"},
        "deploy": {
            "endpoint_mode": "dnsrr",  # one task needs no load balancer
            "placement": {"constraints": [place]},
            "resources": {"limits": {"memory": f"{workload.memory_mib}M"}},
            "restart_policy": {"condition": "any", "delay": "1s"},
            "update_config": {"order": "stop-first"},  # two processes must not serve one pool
        },
    }
