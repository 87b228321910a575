"""Each fault that a node can be ordered to show, as a plain client meets it."""

import contextlib
import json
import socket
import time

import httpx
import pytest

import qkdnet
from harness import LocalNetwork, eventually, keys_of, two_nodes
from listeners import Connection, processes_by_port
from qkdnet.testing import RunningNetwork


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    settings = two_nodes(pace="manual")
    settings["nodes"]["alice"]["workers"] = 2
    with LocalNetwork(tmp_path_factory.mktemp("faults"), settings) as network:
        network.exchange(bits=20_000)
        network.live, network.port = (
            RunningNetwork(network.state),
            network.config("nodes/alice")["port"],
        )
        eventually(lambda: len(processes_by_port(network)[network.port]) == 2)
        yield network


@pytest.fixture
def network(started):
    yield started
    started.live.clear_faults()


def standing(network, node="alice"):
    return network.manager.get(f"/api/nodes/{node}/faults").json()


def test_a_status_meets_only_its_call_and_sae_so_many_times_and_costs_no_key(network):
    stock, order = (
        network.stock(),
        {"call": "enc_keys", "sae": "alice-app", "answer": 503, "times": 2},
    )
    assert network.manager.post("/api/nodes/alice/faults", json=order).is_success
    assert network.try_draw("alice-2")
    with network.client("alice-app", "bob-app") as client:
        assert client.get("status").is_success
        answers = [client.get("enc_keys") for _ in range(3)]
    assert [answer.status_code for answer in answers] == [503, 503, 200]
    assert (answers[0].headers["Qkdnet-Fault"], answers[0].headers["Retry-After"]) == ("503", "1")
    assert (network.stock(), standing(network)) == (stock - 2, [])


@pytest.mark.parametrize(
    ("answer", "error", "spent"),
    [("reset", ConnectionResetError, 0), ("lost-reply", None, 1), ("hang", TimeoutError, 0)],
)
def test_a_connection_ends_as_ordered_in_the_node_and_in_a_worker(network, answer, error, spent):
    tls = network.tls_context(**network.home("alice-app")["saes"]["alice-app"])
    processes, stock = processes_by_port(network)[network.port], network.stock()
    network.live.inject("alice", answer, call="enc_keys")
    for process, rival in (processes, processes[::-1]):
        with contextlib.closing(Connection(network.port, tls, process, [rival])) as connection:
            connection.request("GET", "/api/v1/keys/bob-app/enc_keys")
            connection.sock.settimeout(0.5 if answer == "hang" else 30)
            with pytest.raises(error) if error else contextlib.nullcontext():
                if answer == "reset":  # beneath TLS, which takes a reset for an end
                    while socket.socket.recv(connection.sock, 4096):
                        pass
                assert connection.sock.recv(1) == b""
    eventually(lambda: standing(network)[0]["injected"] == 2)
    assert network.stock() == stock - 2 * spent
    assert '"level": "error"' not in (network.state / "logs/alice.log").read_text()


def test_a_fetch_whose_reply_is_lost_is_gone_unless_it_is_repeated(network):
    first, second = network.draw(), network.draw()
    network.live.inject("bob", "lost-reply", call="dec_keys", times=1)
    with pytest.raises(httpx.RemoteProtocolError):
        network.try_fetch(first)
    assert network.try_fetch(first).status_code == 400
    network.live.inject("bob", "lost-reply", call="dec_keys", times=2)
    with network.live.client("bob-app") as bob:
        assert {key.id: key.value for key in bob.fetch_keys("alice-app", [*second])} == second


def test_a_malformed_body_is_whole_http_and_no_json(network):
    network.live.inject("alice", "malformed")
    with network.client("alice-app", "bob-app") as client, pytest.raises(json.JSONDecodeError):
        client.get("enc_keys").raise_for_status().json()
    with (
        network.live.client("alice-app") as alice,
        pytest.raises(qkdnet.OutcomeUnknown, match="JSON"),
    ):
        alice.get_keys("bob-app")


@pytest.mark.parametrize("nodes", [["alice"], ["bob"], ["alice", "bob"]])
def test_a_wrong_key_has_the_right_id_and_size(network, nodes):
    for node in nodes:
        network.live.inject(node, "wrong-key", times=1)
    assert network.stock("bob-app", "alice-app") >= 0  # a status does not use it up
    drawn = network.draw()
    ((key_id, wrong),) = keys_of(network.try_fetch(drawn)).items()
    assert wrong != drawn[key_id]
    assert len(wrong) == 32


def test_an_empty_pool_shows_in_the_status_and_in_skip_until_a_draw_is_refused(network):
    network.live.inject("alice", "empty-pool", times=1)
    assert [network.stock(), network.stock()] == [0, 0]
    alice = network.home("alice-app")
    with network.tls_client(alice["kme"], **alice["saes"]["alice-app"]) as skip:
        refused = skip.get("/key?remoteSystemID=bob")
    assert (refused.status_code, refused.headers["Qkdnet-Error"]) == (503, "not-enough-key")
    assert network.stock() > 0


def test_a_delay_alone_gives_the_right_key_late_and_is_marked_in_log_and_metrics(network):
    network.live.inject("alice", delay_ms=300, call="enc_keys")
    began, drawn = time.monotonic(), network.draw()
    assert time.monotonic() - began >= 0.3
    assert network.fetch(drawn) == drawn
    assert network.live.refusals("alice")[0]["injected"]
    lines = map(json.loads, (network.state / "logs/alice.log").read_text().splitlines())
    assert "injected fault: delay" in [line["reason"] for line in lines if line.get("injected")]
    with network.tls_client(
        network.home("alice-app")["kme"], **network.endpoints["monitor"]
    ) as monitor:
        metrics = monitor.get("/metrics").text
    assert 'qkdnet_faults_injected_total{answer="delay",call="enc_keys"} 1.0' in metrics


def test_an_empty_order_is_503_until_it_is_cleared_by_its_id(network):
    first = network.manager.post("/api/nodes/alice/faults").json()
    network.live.inject("alice", 401)
    with network.client("alice-app", "bob-app") as client:
        assert client.get("status").status_code == 503
        network.manager.delete(f"/api/nodes/alice/faults/{first['id']}").raise_for_status()
        assert client.get("status").status_code == 401
        network.manager.delete("/api/nodes/alice/faults").raise_for_status()
        assert client.get("status").status_code == 200


@pytest.mark.parametrize(
    ("order", "complaint"),
    [
        ({"answer": "hung"}, "did you mean 'hang'?"),
        ({"answer": 200}, "from 400 to 599"),
        ({"answer": [503]}, "neither a status"),
        ({"call": "get_key"}, "enc_keys"),
        ({"sae": "bob-app"}, "is not an SAE of 'alice'"),
        ({"times": 0}, "times: "),
        ({"delay_ms": -1}, "delay_ms: "),
        ({"delay": 5}, "did you mean 'delay_ms'?"),
        ({"answer": "wrong-key", "call": "status"}, "cannot show in status"),
    ],
)
def test_a_malformed_order_gets_one_line_and_changes_nothing(network, order, complaint):
    answer = network.manager.post("/api/nodes/alice/faults", json=order)
    message = answer.json()["message"]
    assert (answer.status_code, message.count("\n"), standing(network)) == (400, 0, [])
    assert complaint in message
