import json
import signal
import socket
import stat

import psutil
import pytest

from harness import (
    ROOT,
    LocalNetwork,
    RedisServer,
    assert_printed_curl_lines_work,
    eventually,
    free_port,
    qkdnet,
)


def test_up_gives_a_first_key_as_printed_and_stops_cleanly(tmp_path, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name)
    with LocalNetwork(tmp_path) as network:
        assert_printed_curl_lines_work(network.output.read_text())
        services = network.services()
        assert sorted(services) == ["alice", "bob", "channel", "manager"]
        listening = [
            c for s in services.values() for c in s.net_connections() if c.status == "LISTEN"
        ]
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
        assert all(
            stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in network.state.rglob("*")
        )

        def key(*arguments):
            return qkdnet("key", *arguments, "--state", network.state)

        drawn = json.loads(key("get", "--master", "bob-app", "--size", 128).stdout)
        fetch = ("fetch", drawn["keys"][0]["key_ID"], "--master", "bob-app")
        assert json.loads(key(*fetch).stdout) == drawn
        assert (key(*fetch).returncode, key("get", "--master", "bob").returncode) == (1, 2)
        assert json.loads(key("status").stdout)["slave_SAE_ID"] == "bob-app"

        second = qkdnet("up", "--state", network.state, "--port", 0)
        assert (second.returncode, "another `qkdnet up`" in second.stderr) == (2, True)
        assert (network.state / "endpoints.json").exists()

        network.process.send_signal(signal.SIGINT)
        assert network.process.wait(30) == 0
        assert not any(service.is_running() for service in services.values())
        assert not (network.state / "endpoints.json").exists()


def test_unusual_names_work_and_no_service_outlives_a_killed_supervisor(tmp_path):
    nodes = {
        "Zürich Nord": {"saes": ["10.0.0.1"]},
        "manager": {"saes": ["ü app:1"]},
        "no": {"saes": ["far"]},
    }
    links = [
        {"between": pair, "block_bits": 100_000}
        for pair in (["Zürich Nord", "manager"], ["manager", "no"])
    ]
    with LocalNetwork(tmp_path, {"nodes": nodes, "links": links}) as network:
        assert_printed_curl_lines_work(network.output.read_text())
        drawn = network.draw("far", "ü app:1")
        assert network.fetch(drawn, "far", "ü app:1") == drawn
        relayed = eventually(lambda: network.try_draw("far", "10.0.0.1"))
        assert network.fetch(relayed, "far", "10.0.0.1") == relayed

        services = network.services().values()
        network.process.kill()
        eventually(lambda: not any(map(is_alive, services)))


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_up_refuses_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = qkdnet("up", "--port", port, cwd=tmp_path)
    assert (result.returncode, f"port {port} is in use" in result.stderr) == (2, True)


def test_up_refuses_a_redis_that_is_absent_or_forgetful(tmp_path):
    with RedisServer(tmp_path, options=()) as server:
        forgetful = qkdnet("up", "--port", 0, "--redis", server.url, cwd=tmp_path)
    absent = qkdnet("up", "--port", 0, "--redis", server.url, cwd=tmp_path)
    assert (forgetful.returncode, "--appendfsync always" in forgetful.stderr) == (2, True)
    assert (absent.returncode, absent.stderr.startswith("--redis")) == (2, True)


def test_up_names_a_damaged_store(tmp_path):
    (tmp_path / ".qkdnet/nodes/bob").mkdir(parents=True)
    (tmp_path / ".qkdnet/nodes/bob/pools.db").write_text("not a database" * 100)
    result = qkdnet("up", "--port", 0, cwd=tmp_path)
    assert (result.returncode, "pools.db cannot be opened" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "example", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda p: p.stem
)
def test_each_example_checks_and_gives_key_and_the_checked_form_is_a_network_file(
    example, tmp_path
):
    checked = qkdnet("check", example, "--json").stdout
    assert json.loads(checked)["links"][0]["key_basis_probability"] > 0.5
    (tmp_path / "again.json").write_text(checked)
    assert qkdnet("check", tmp_path / "again.json", "--json").stdout == checked
    record = json.loads(qkdnet("simulate", example, "--seed", 1, "--json").stdout)
    assert (record["outcome"], record["keys_match"]) == ("key", True)


@pytest.mark.parametrize("command", ["check", "simulate", "up"])
def test_a_bad_file_exits_with_2_and_starts_nothing(tmp_path, command):
    (tmp_path / "net.yaml").write_text("nodes: {a: {}, b: {}}\nlinks:\n  - between: [a, c]\n")
    result = qkdnet(command, "net.yaml", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("net.yaml, line 3: links[0].between: 'c' is not a node")
    assert [path.name for path in tmp_path.iterdir()] == ["net.yaml"]
