"""SKIP over TLS with a pre-shared key, as routers use it, with OpenSSL's client."""

import json
import os
import ssl
import sys
from pathlib import Path

import pytest

from harness import QKDNET, LocalNetwork, eventually, free_port, needs, qkdnet, two_nodes
from lab_pki import openssl

HAS_PSK = sys.version_info >= (3, 13) and ssl.HAS_PSK
NEWER = QKDNET if HAS_PSK else os.environ.get("QKDNET_ON_PYTHON_313")


def with_psk_port(port):
    settings = two_nodes(pace="manual")
    settings["nodes"]["alice"]["skip_psk_port"] = port
    return settings


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    needs(NEWER, "Python 3.13, or a qkdnet command that has it as QKDNET_ON_PYTHON_313")
    port = free_port()
    with LocalNetwork(
        tmp_path_factory.mktemp("psk"), with_psk_port(port), program=NEWER
    ) as network:
        network.exchange(bits=10_000)
        network.port, network.psk = port, network.endpoints["nodes"]["alice"]["skip_psk"]
        yield network


def current_key(network):
    return Path(network.psk["key"]).read_text().strip()


def get(network, path, *options, identity="alice-app", key=None):
    request = f"GET {path} HTTP/1.1\r\nHost: kp\r\nConnection: close\r\n\r\n".encode()
    own = ("-psk_identity", identity, "-psk", key or current_key(network))
    command = ("s_client", "-quiet", "-connect", f"127.0.0.1:{network.port}", *own, *options)
    said = openssl(network.folder, *command, input=request, check=False)
    head, _, body = said.stdout.decode().partition("\r\n\r\n")
    return (int(head.split()[1]), json.loads(body)) if head else said.stderr.decode()


def last_refusal(network):
    return network.manager.get("/api/nodes/alice/refusals").json()[0]["reason"]


@pytest.mark.parametrize(
    "options",
    [
        ("-tls1_2", "-cipher", "DHE-PSK-AES256-CBC-SHA384"),
        ("-tls1_2", "-cipher", "DHE-PSK-AES256-CBC-SHA"),
        ("-tls1_2", "-cipher", "ECDHE-PSK-CHACHA20-POLY1305"),
        ("-tls1_3",),
    ],
    ids=lambda options: options[-1],
)
def test_a_router_draws_a_key_that_the_other_end_fetches(network, options):
    status, drawn = get(network, "/key?remoteSystemID=bob", *options)
    bob = network.home("bob-app")
    with network.tls_client(bob["kme"], **bob["saes"]["bob-app"]) as client:
        fetched = client.get(f"/key/{drawn['keyId']}?remoteSystemID=alice").json()
    assert (status, fetched) == (200, drawn)


@pytest.mark.parametrize("version", ["-tls1_2", "-tls1_3"])
def test_another_key_or_identity_gets_an_alert_and_leaves_its_reason(network, version):
    assert "alert" in get(network, "/capabilities", version, key="ab" * 32)
    assert last_refusal(network) == "the pre-shared key is wrong"
    assert "alert" in get(network, "/capabilities", version, identity="alice-2")
    assert "identity" in last_refusal(network)


def test_the_port_has_forward_secrecy_and_nothing_but_skip(network):
    assert "alert" in get(network, "/key", "-tls1_2", "-cipher", "PSK-AES256-GCM-SHA384")
    assert "forward secrecy" in last_refusal(network)
    for path in ("/api/v1/keys/bob-app/enc_keys", "/metrics"):
        assert get(network, path)[0] == 404


def test_revoking_the_sae_voids_its_key_and_renewing_makes_another(network):
    stolen = current_key(network)
    qkdnet("revoke", "alice-app", "--state", network.state)
    eventually(lambda: get(network, "/capabilities")[0] == 401)
    assert "alice-app.psk" in qkdnet("renew", "alice-app", "--state", network.state).stdout
    eventually(lambda: get(network, "/capabilities")[0] == 200)
    assert "alert" in get(network, "/capabilities", key=stolen)


def test_an_older_python_says_what_it_lacks(tmp_path, monkeypatch):
    from qkdnet.testing import local_network
    from qkdnet_service.config import StateError

    monkeypatch.delattr(ssl, "HAS_PSK", raising=False)
    (file := tmp_path / "network.json").write_text(json.dumps(with_psk_port(free_port())))
    with pytest.raises(StateError, match=r"skip_psk_port: needs Python 3\.13"), local_network(file):
        pass
