import contextlib
import json
import socket
import stat

import psutil
import pytest

from harness import (
    QUIET_DEVICE,
    ROOT,
    LocalNetwork,
    RedisServer,
    assert_printed_curl_lines_work,
    eventually,
    qkdnet,
)
from qkdnet_deploy.processes.preflight import reserve_port
from qkdnet_service.heap import TUNABLES


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    nodes = {
        "Zürich Nord": {"saes": ["10.0.0.1"]},
        "manager": {"saes": ["ü app:1"]},
        "no": {"saes": ["far"]},
    }
    links = [
        {"between": pair, "block_bits": 100_000, "device": QUIET_DEVICE}
        for pair in (["Zürich Nord", "manager"], ["manager", "no"])
    ]
    with LocalNetwork(tmp_path_factory.mktemp("cli"), {"nodes": nodes, "links": links}) as network:
        eventually(lambda: network.stock("10.0.0.1", "ü app:1") and network.stock("far", "ü app:1"))
        yield network


def test_unusual_names_work(network):
    assert_printed_curl_lines_work(network.output.read_text())
    relayed = eventually(lambda: network.try_draw("far", "10.0.0.1"))
    assert network.fetch(relayed, "far", "10.0.0.1") == relayed


def test_services_start_with_the_heaps_tunables(network):
    first = TUNABLES.partition(":")[0]  # in /proc, glibc may have cut the text there
    tunables = [each.environ()["GLIBC_TUNABLES"] for each in network.services().values()]
    assert [each.startswith(first) for each in tunables] == [True] * 5


def test_ports_and_files_are_private(network):
    services = network.services().values()
    listening = [c for s in services for c in s.net_connections() if c.status == "LISTEN"]
    assert (len(listening), {c.laddr.ip for c in listening}) == (8, {"127.0.0.1"})
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in network.state.rglob("*"))


def test_key_finds_the_other_end_and_tells_refusals_from_bad_input(network):
    def key(*arguments):
        return qkdnet("key", *arguments, "--state", network.state)

    drawn = json.loads(key("get", "--master", "far", "--size", 128).stdout)
    fetch = ("fetch", drawn["keys"][0]["key_ID"], "--master", "far")
    assert json.loads(key(*fetch).stdout) == drawn
    assert (key(*fetch).returncode, key("get", "--master", "no").returncode) == (1, 2)
    assert json.loads(key("status").stdout)["slave_SAE_ID"] == "ü app:1"


def test_a_second_up_on_the_state_folder_is_refused_and_harms_nothing(network):
    second = qkdnet("up", "--state", network.state, "--port", 0)
    assert (second.returncode, "another `qkdnet up`" in second.stderr) == (2, True)
    assert (network.state / "endpoints.json").exists()
    assert network.draw("far", "ü app:1")


@contextlib.contextmanager
def unable_to_write(process):
    """As on a full disk, no file can grow."""
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
    yield
    process.rlimit(psutil.RLIMIT_FSIZE, limits)


def test_a_manager_that_cannot_write_says_so_and_loses_no_record(network):
    def reason():
        return network.manager.get("/api/nodes").json()[0]["reason"]

    manager, link = network.services()["manager"], network.link()["id"]
    with unable_to_write(manager):
        assert "cannot store Zürich Nord's round records" in eventually(reason)
        made = network.exchange(link)["round_id"]
    eventually(lambda: reason() is None)
    assert made in network.manager.get(f"/api/links/{link}/rounds").text
    assert network.services()["manager"] == manager


def test_up_restarts_a_service_though_it_can_neither_print_nor_log(network):
    log, killed = network.state / "logs/channel.log", network.services()["channel"]
    log.unlink()
    log.mkdir(mode=0o700)
    with unable_to_write(psutil.Process(network.process.pid)):
        killed.kill()
        eventually(lambda: network.services().get("channel", killed) != killed)
    assert network.process.poll() is None


def test_a_long_log_is_set_aside(network):
    log = network.state / "logs/no.log"
    with log.open("a") as file:
        file.write("an old line\n" * 1_000_000)
    network.services()["no"].kill()  # its next line finds the log too long
    eventually(lambda: log.with_suffix(".log.1").exists() and log.exists())
    assert log.stat().st_size < 1_000_000
    assert log.with_suffix(".log.1").read_text().count("an old line") == 1_000_000


def test_a_free_port_stays_reserved_until_its_service_listens():
    port = reserve_port()
    with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
        stranger.bind(("127.0.0.1", port))
    socket.create_server(("127.0.0.1", port)).close()


def test_services_go_on_and_restart_after_their_warm_parent_is_killed(network):
    def parents():
        children = psutil.Process(network.process.pid).children()
        return [each for each in children if "warm_parent" in " ".join(each.cmdline())]

    eventually(lambda: len(network.services()) == 5)
    before, (parent,) = network.services(), parents()
    assert parent.num_threads() == 1  # or a fork could copy a lock that is held
    parent.kill()
    before.pop("no").kill()
    eventually(lambda: len(network.services()) == 5 and "no" in network.services())
    eventually(lambda: network.manager.get("/api/nodes/no/faults").is_success)
    assert before.items() < network.services().items()


def test_no_service_outlives_a_killed_supervisor(network):
    """The last to use the network."""
    eventually(lambda: len(network.services()) == 5)
    children = psutil.Process(network.process.pid).children()
    network.process.kill()
    eventually(lambda: not any(map(is_alive, children)))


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


def test_up_leaves_the_state_of_containers_alone(tmp_path):
    qkdnet("deploy", "swarm", ROOT / "examples/alice-bob.yaml", "--out", "site", cwd=tmp_path)
    for state in ("site/state", ".qkdnet-compose"):
        result = qkdnet("up", "--port", 0, "--state", state, cwd=tmp_path)
        assert (result.returncode, "network of containers" in result.stderr) == (2, True)
    assert (tmp_path / "site/state/endpoints.json").exists()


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
