"""Renders a network for a cluster, and remembers how, so that `apply` can do it again."""

import shlex
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from qkdnet_core.settings.fields import slug
from qkdnet_core.settings.model import Network
from qkdnet_deploy.applied import record_applied
from qkdnet_deploy.containers.kubernetes import write_manifests
from qkdnet_deploy.containers.swarm import write_stack
from qkdnet_deploy.endpoints import running_endpoints
from qkdnet_deploy.layout import container_layout
from qkdnet_deploy.user import User


def render_for_cluster(
    network: Network,
    out: Path,
    platform: Literal["swarm", "kubernetes"],
    user: User,
    **options: Any,
) -> str:
    """Returns the command that gives the result to the cluster."""
    if platform == "swarm":
        file = write_stack(network, out, user=user, **options)
        command = f"docker stack deploy --prune --compose-file {shlex.quote(str(file))} qkdnet"
    else:
        file = write_manifests(network, out, user=user, **options)
        command = f"kubectl apply --server-side -f {shlex.quote(str(file))}"
    record_applied(network, out / "state", platform, **options)
    return command


def port_forwards(network: Network, out: Path, namespace: str) -> list[str]:
    endpoints, layout = running_endpoints(out / "state"), container_layout(network, out)
    services = [("manager", endpoints.manager.url, layout.manager)]
    for name, node in endpoints.nodes.items():
        services.append((slug(name), node.kme, layout.kme[name]))
        services += (
            [(slug(name), node.skip_psk.url, layout.skip_psk[name])] if node.skip_psk else []
        )
    return [
        f"kubectl -n {namespace} port-forward service/{name} {urlsplit(url).port}:{inside.port} &"
        for name, url, inside in services
    ]
