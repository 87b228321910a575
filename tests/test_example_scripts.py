import os
import shutil
import subprocess

import pytest

from harness import QKDNET, ROOT, LocalNetwork, eventually, free_ports, needs


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    with LocalNetwork(folder, None, ROOT / "examples/triangle.yaml") as network:
        eventually(
            lambda: all(link["secret_bits"] for link in network.manager.get("/api/links").json())
        )
        yield network


def run(script, *arguments):
    needs(shutil.which("curl"), "curl")
    path = f"{QKDNET.parent}{os.pathsep}{os.environ['PATH']}"
    command = [ROOT / "examples" / script, *map(str, arguments)]
    result = subprocess.run(
        command, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_qds(network):
    printed = run("qds.sh", network.state)
    for words in ("probability 3.8%", "forwarded by bob-app", "Refused: no block matches"):
        assert words in printed


def test_tunnel(network):
    printed = run("tunnel.sh", network.state, free_ports(3))
    assert "intact" in printed
    assert printed.count('"rekeyed"') >= 3


def test_skip(network):
    urls = (network.endpoints["nodes"][name]["kme"] for name in ("alice", "bob"))
    assert "both have key" in run("skip.sh", network.state, *urls)
