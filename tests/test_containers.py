"""A real `docker compose up`. Without a registry, run deploy/make-base-images.sh first."""

import json
import os
import shutil
import socket
import subprocess

import pytest

from harness import (
    ROOT,
    Access,
    assert_outside_clients_agree,
    assert_printed_curl_lines_work,
    eventually,
    free_port,
    needs,
    qkdnet,
)
from qkdnet import load_network
from qkdnet_cli.compose import render_compose

EXAMPLE = ROOT / "examples/alice-bob.yaml"
HOST_USER = 4321 if os.getuid() == 0 else os.getuid()


def test_the_committed_compose_file_is_current():
    rendered = render_compose(load_network(EXAMPLE), EXAMPLE, ROOT, ROOT, 8400)
    assert (ROOT / "docker-compose.yml").read_text() == rendered


def test_a_hand_written_compose_file_is_not_overwritten(tmp_path):
    (tmp_path / "docker-compose.yml").write_text("mine")
    assert qkdnet("deploy", "compose", EXAMPLE, "--source", ROOT, cwd=tmp_path).returncode == 2
    assert (tmp_path / "docker-compose.yml").read_text() == "mine"


def three_free_ports():
    while True:
        first = free_port()
        try:
            for port in (first + 1, first + 2):
                socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return first


@pytest.fixture
def docker(tmp_path):
    """Runs docker in a folder with the default network's Compose file, on ports of its own."""
    project = f"qkdnet-test-{os.getpid()}"
    variables = {
        "PWD": str(tmp_path),
        "COMPOSE_PROJECT_NAME": project,
        "QKDNET_IMAGE": "qkdnet:test",
    }

    def docker(*arguments, check=True):
        options = {
            "cwd": tmp_path,
            "env": os.environ | variables,
            "capture_output": True,
            "text": True,
        }
        result = subprocess.run(["docker", *arguments], **options)
        assert not (check and result.returncode), result.stdout[-3000:] + result.stderr[-3000:]
        return result.stdout if check else result.returncode == 0

    usable = shutil.which("docker") and docker("compose", "ls", check=False)
    needs(usable, "Docker with Compose 2 or later")
    shutil.copy(EXAMPLE, tmp_path)
    os.chown(tmp_path / EXAMPLE.name, HOST_USER, -1)
    qkdnet(
        "deploy",
        "compose",
        EXAMPLE.name,
        "--source",
        ROOT,
        "--port",
        three_free_ports(),
        cwd=tmp_path,
        check=True,
    )
    yield docker
    docker("compose", "down", "--volumes", "--timeout", "2")


@pytest.mark.timeout(1800)
def test_compose_serves_matching_keys_and_keeps_them_through_a_kill(docker, tmp_path):
    docker("compose", "up", "--wait")
    endpoints = tmp_path / ".qkdnet-compose/endpoints.json"
    assert {path.stat().st_uid for path in endpoints.parent.rglob("*")} == {HOST_USER}
    assert_printed_curl_lines_work(docker("compose", "logs", "--no-log-prefix", "provision"))
    network = Access(endpoints)
    assert_outside_clients_agree(network)

    containers = json.loads(docker("inspect", *docker("compose", "ps", "--quiet").split()))
    services = {c["Config"]["Labels"]["com.docker.compose.service"]: c for c in containers}
    assert sorted(services) == ["alice", "alice-redis", "bob", "bob-redis", "channel", "manager"]
    assert {(c["Config"]["User"], c["State"]["Health"]["Status"]) for c in containers} == {
        ("10001:10001", "healthy")
    }
    for node in ("alice", "bob"):
        (private,) = services[f"{node}-redis"]["NetworkSettings"]["Networks"]
        members = [
            name for name, c in services.items() if private in c["NetworkSettings"]["Networks"]
        ]
        assert sorted(members) == [node, f"{node}-redis"]
        redis = ("compose", "exec", "-T", f"{node}-redis", "sh", "-c")
        assert "NOAUTH" in docker(*redis, "redis-cli dbsize")
        assert docker(*redis, "REDISCLI_AUTH=$(cat password) redis-cli dbsize").strip() == "1"

    example = ROOT / "examples/experiments/distance-and-method.yaml"
    qkdnet(
        "experiment", example, "--quick", "--state", endpoints.parent, "--out", tmp_path, check=True
    )
    run = network.manager.get("/api/experiments").json()[0]
    assert "<svg" in network.manager.get(f"/api/experiments/{run['id']}/report.html").text

    drawn = network.draw(number=10)
    docker("compose", "kill")
    docker("compose", "up", "--wait")
    assert network.fetch(drawn) == drawn
    assert network.try_fetch(drawn).status_code == 400
    assert not set(network.draw(number=500).values()) & set(drawn.values())
    eventually(lambda: network.link()["key_rate_bps"] > 0)
    assert network.exchange(auth="dilithium2")["outcome"] == "key"
