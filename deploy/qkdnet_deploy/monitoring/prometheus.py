"""Writes a Prometheus configuration for a network, beside the credentials that it needs."""

import io
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ruamel.yaml import YAML

from qkdnet_deploy.endpoints import Endpoints
from qkdnet_service.files import write_private

_HERE = Path(__file__).parent
_IN_CONTAINERS = "channel"  # a host that only the other containers can reach


def write_prometheus_files(endpoints: Endpoints, access: Path) -> None:
    """Prometheus reads the lists of targets again when they change, so it follows `apply`."""
    folder = access / "prometheus"
    for name in ("prometheus.yml", "alerts.yml"):
        write_private(folder / name, (_HERE / name).read_bytes())
    services: list[dict[str, Any]] = []
    by_name: list[dict[str, Any]] = []
    for name, node in endpoints.nodes.items():
        (by_name if node.ca else services).append(_target(node.kme, service="node", node=name))
    if urlsplit(endpoints.channel).hostname != _IN_CONTAINERS:
        services.append(_target(endpoints.channel, service="channel"))
        for name, url in endpoints.further_channels.items():
            services.append(_target(url, service="channel", channel=name))
    manager = [_target(endpoints.manager.url, service="manager")]
    targets = {"services": services, "own-certificates": by_name, "manager": manager}
    for name, listed in targets.items():
        YAML(typ="safe", pure=True).dump(listed, text := io.BytesIO())
        write_private(folder / f"{name}.yml", text.getvalue())


def _target(url: str, **labels: str) -> dict[str, Any]:
    return {"targets": [urlsplit(url).netloc], "labels": labels}
