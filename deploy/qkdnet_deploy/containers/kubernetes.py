"""Renders a network as Kubernetes manifests."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qkdnet_core.settings.fields import slug
from qkdnet_core.settings.model import Network
from qkdnet_deploy.containers.cluster import SECRETS, Secrets, command, provision_cluster
from qkdnet_deploy.containers.workloads import (
    FOLDER,
    PROBE,
    SERVICE_USER,
    Workload,
    as_yaml,
    redis_ping,
    require_replaceable,
)
from qkdnet_deploy.user import User
from qkdnet_service.files import write_private

Manifest = dict[str, Any]

_CHANNELS = {"app.kubernetes.io/component": "channel"}
_LONGEST_SET_NAME = 52  # Kubernetes adds 11 characters to it, in a label that holds 63


def write_manifests(
    network: Network,
    out: Path,
    port: int,
    image: str,
    redis_image: str,
    namespace: str,
    storage: str,
    user: User,
) -> Path:
    """Provisions the network under `out`, writes the manifests, and returns their file."""
    require_replaceable(file := out / "manifests.yml", "kubernetes")
    nodes = {}
    for name, node in network.nodes.items():
        inside = [f"{slug(name)}.{namespace}{end}" for end in ("", ".svc", ".svc.cluster.local")]
        nodes[name] = node.model_copy(update={"hostnames": (*node.hostnames, *inside)})
    provisioned = provision_cluster(
        network.model_copy(update={"nodes": nodes}), out / "state", port, {}, user
    )
    manifests = [
        manifest
        for workload, files in provisioned.items()
        for manifest in _manifests(
            workload, files, image if workload.module else redis_image, storage
        )
    ]
    for manifest in manifests:
        manifest["metadata"]["namespace"] = namespace
    restricted = {f"pod-security.kubernetes.io/{use}": "restricted" for use in ("enforce", "warn")}
    metadata = {"name": namespace, "labels": restricted}
    own_namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    write_private(file, as_yaml("kubernetes", own_namespace, *manifests))
    return file


def _manifests(workload: Workload, files: Secrets, image: str, storage: str) -> Iterator[Manifest]:
    name = workload.name
    yield _manifest("v1", "Secret", name, stringData=files)
    ports = [{"name": f"port-{port}", "port": port} for port in workload.ports]
    yield _manifest("v1", "Service", name, spec={"selector": _labels(name), "ports": ports})
    # A StatefulSet never runs two of a pod, and two processes must not serve one pool.
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    set_name = name if len(name) <= _LONGEST_SET_NAME else f"{name[:40]}-{digest}"
    # This cannot change once it is applied, so it does not follow the network's settings.
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage}}}
    stateful = {
        "serviceName": name,
        "replicas": 1,
        # By default a pod that never gets ready blocks its own mending (Kubernetes issue 67250).
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": _labels(name)},
        "template": _pod(workload, files, image),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }
    yield _manifest("apps/v1", "StatefulSet", set_name, spec=stateful)
    if workload.redis:
        policy = {
            "podSelector": {"matchLabels": _labels(workload.redis)},
            "policyTypes": ["Ingress"],
            "ingress": [{"from": [{"podSelector": {"matchLabels": _labels(name)}}]}],
        }
        yield _manifest("networking.k8s.io/v1", "NetworkPolicy", workload.redis, spec=policy)


def _pod(workload: Workload, files: Secrets, image: str) -> Manifest:
    ping = redis_ping(SECRETS)
    check = {"exec": {"command": PROBE if workload.module else ["sh", "-c", ping]}}
    probe = check | {"periodSeconds": 5, "timeoutSeconds": 5}
    container = {
        "name": "main",
        "image": image,
        "command": command(workload),
        "workingDir": FOLDER,
        "ports": [{"containerPort": port} for port in workload.ports],
        "volumeMounts": [
            {"name": "data", "mountPath": FOLDER},
            {"name": "secret", "mountPath": SECRETS, "readOnly": True},
            {"name": "scratch", "mountPath": "/tmp"},
        ],
        "startupProbe": probe | {"failureThreshold": 60},
        "readinessProbe": probe,
        "livenessProbe": probe | {"failureThreshold": 12},
        "resources": {
            "requests": {"cpu": "50m", "memory": "128Mi"},
            "limits": {"memory": f"{workload.memory_mib}Mi"},
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    user = dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), SERVICE_USER)
    spec: Manifest = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": user
        | {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [
            {"name": "secret", "secret": {"secretName": workload.name, "defaultMode": 0o440}},
            {"name": "scratch", "emptyDir": {}},
        ],
        **({"nodeSelector": {"kubernetes.io/hostname": workload.host}} if workload.host else {}),
    }
    labels = _labels(workload.name)
    if workload.is_spread:
        labels |= _CHANNELS
        spec["topologySpreadConstraints"] = [
            {
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": _CHANNELS},
            }
        ]
    # A pod restarts when its template changes, and not when only its secret does.
    changes = {"qkdnet/secret": f"sha256-{hashlib.sha256(json.dumps(files).encode()).hexdigest()}"}
    return {"metadata": {"labels": labels, "annotations": changes}, "spec": spec}


def _manifest(api: str, kind: str, name: str, **body: Any) -> Manifest:
    metadata = {"name": name, "labels": {"app.kubernetes.io/part-of": "qkdnet"}}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **body}


def _labels(name: str) -> dict[str, str]:
    return {"app.kubernetes.io/part-of": "qkdnet", "app.kubernetes.io/name": name}
