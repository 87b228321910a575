"""A real `docker compose up`. Without a registry, run deploy/make-base-images.sh first."""

import ipaddress
import itertools
import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from containers import IMAGE, Docker
from faults.campaign import Campaign, chain
from faults.compose import in_containers
from harness import (
    QKDNET,
    ROOT,
    Access,
    assert_joined_example_works,
    assert_outside_clients_agree,
    assert_printed_curl_lines_work,
    eventually,
    free_port,
    free_ports,
    qkdnet,
)
from lab_pki import LabPki, openssl
from qkdnet import KeyClient, load_network
from qkdnet.testing import RunningNetwork
from qkdnet_deploy import DEFAULT_SUBNETS
from qkdnet_deploy.containers.compose import render_compose
from qkdnet_lab.scenarios.results import ScenarioRun
from qkdnet_service.heap import TUNABLES

EXAMPLE = ROOT / "examples/alice-bob.yaml"
HOST_USER = 4321 if os.getuid() == 0 else os.getuid()


def test_the_committed_compose_file_is_current():
    subnets = ipaddress.IPv4Network(DEFAULT_SUBNETS)
    rendered = render_compose(load_network(EXAMPLE), EXAMPLE, ROOT, ROOT, 8400, subnets)
    assert (ROOT / "docker-compose.yml").read_text() == rendered


def test_a_hand_written_compose_file_is_not_overwritten(tmp_path):
    (tmp_path / "docker-compose.yml").write_text("mine")
    assert qkdnet("deploy", "compose", EXAMPLE, "--source", ROOT, cwd=tmp_path).returncode == 2
    assert (tmp_path / "docker-compose.yml").read_text() == "mine"


def write_compose(folder, nodes, *options):
    links = [{"between": pair} for pair in itertools.pairwise(nodes)]
    described = {"nodes": {name: {"saes": [f"{name}-app"]} for name in nodes}, "links": links}
    (folder / "network.json").write_text(json.dumps(described))
    return qkdnet("deploy", "compose", "network.json", "--source", ROOT, *options, cwd=folder)


def test_a_large_network_takes_one_subnet_from_docker_and_none_from_another_project(tmp_path):
    nodes, subnets = [f"n{number}" for number in range(33)], []
    for port in (8400, 8434):
        assert write_compose(tmp_path, nodes, "--port", port).returncode == 0
        networks = YAML(typ="safe").load(tmp_path / "docker-compose.yml")["networks"]
        assert networks.pop("default") == {}
        subnets += [
            ipaddress.ip_network(n["ipam"]["config"][0]["subnet"]) for n in networks.values()
        ]
    assert len(subnets) == 66
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(sorted(subnets)))
    for given, words in (("10.9.0.0/24", "room for 32 nodes"), ("10.9.0.1/16", "host bits")):
        refused = write_compose(tmp_path, nodes, "--subnets", given)
        assert (refused.returncode, words in refused.stderr) == (2, True)


def bring_own_pki(file):
    lab, settings = LabPki(file.with_name("lab")), YAML(typ="safe").load(file)
    lab.issue("kme", "/CN=kme", "subjectAltName=IP:127.0.0.1")
    lab.issue("device", "/CN=carol-app")
    tls = {"client_ca": "lab/issuing.pem", "cert": "lab/kme.pem", "key": "lab/kme.key"}
    settings["nodes"]["carol"] = {"saes": ["carol-app"], "tls": tls, "skip_psk_port": free_port()}
    settings["links"].append({"between": ["bob", "carol"], "pace": "manual"})
    file.write_text(json.dumps(settings))


def assert_own_pki_works(docker, network, folder):
    """With a certificate from the lab's CA, with a signed request, and with a pre-shared key."""
    lab, access, carol = folder / "lab", folder / ".qkdnet-compose", network.home("carol-app")
    openssl(access, "req", "-new", "-key", lab / "device.key", "-subj", "/CN=x", "-out", "a.csr")
    signing = ("cert", "sign", access / "a.csr", "--sae", "carol-app", "--out", "a.pem")
    printed = qkdnet(*signing, "--state", access).stderr.partition("provision qkdnet ")[2]
    docker.administer(*printed.split()[:-2])
    qkdnet("cert", "export", "carol-app", "--p12", lab / "a.p12", "--state", access, check=True)
    key = lab / "device.key"
    for cert, own in ((lab / "device.pem", key), (access / "a.pem", key), (lab / "a.p12", None)):
        with KeyClient(carol["kme"], cert=cert, key=own, ca=lab / "issuing.pem") as client:
            assert client.status("bob-app").master_sae_id == "carol-app"
    psk = carol["skip_psk"]
    own = ("-psk_identity", psk["identity"], "-psk", Path(psk["key"]).read_text().strip())
    router = ("s_client", "-quiet", "-connect", psk["url"].removeprefix("https://"), *own)
    request = b"GET /capabilities HTTP/1.1\r\nHost: kp\r\nConnection: close\r\n\r\n"
    assert b'"localSystemID":"carol"' in openssl(folder, *router, input=request).stdout


@pytest.fixture
def docker(tmp_path, request):
    """With an example's Compose file, on ports of its own."""
    docker, example = Docker(tmp_path), ROOT / f"examples/{request.param}.yaml"
    # At the ring's own rate its rounds fill a core, and on a busy host a new container starves.
    slower = example.read_text().replace("pulse_rate_hz: 1e7", "pulse_rate_hz: 3e6")
    (tmp_path / example.name).write_text(slower)
    os.chown(tmp_path / example.name, HOST_USER, -1)
    if request.param == "alice-bob":
        bring_own_pki(tmp_path / example.name)
    options = ("--source", ROOT, "--port", free_ports(7))
    qkdnet("deploy", "compose", example.name, *options, cwd=tmp_path, check=True)
    yield docker
    docker.down()


@pytest.mark.parametrize("docker", ["alice-bob"], indirect=True)
@pytest.mark.timeout(1800)
def test_compose_serves_matching_keys_and_keeps_them_through_a_kill(docker, tmp_path):
    docker.up()
    endpoints = tmp_path / ".qkdnet-compose/endpoints.json"
    assert {path.stat().st_uid for path in endpoints.parent.rglob("*")} == {HOST_USER}
    assert_printed_curl_lines_work(docker("compose", "logs", "--no-log-prefix", "provision"))
    network, token = Access(endpoints), endpoints.with_name("manager.token")
    logs = docker("compose", "logs")
    assert (str(token) in logs, token.read_text() in logs) == (True, False)
    docker.administer("renew", "token")
    assert network.manager.get("/api/links").status_code == 401
    network = Access(endpoints)
    assert network.endpoints["manager"]["token"] == token.read_text()
    assert {path.stat().st_uid for path in endpoints.parent.rglob("*")} == {HOST_USER}
    assert_outside_clients_agree(network)
    assert_own_pki_works(docker, network, tmp_path)

    containers = json.loads(docker("inspect", *docker("compose", "ps", "--quiet").split()))
    services = {c["Config"]["Labels"]["com.docker.compose.service"]: c for c in containers}
    assert sorted(services) == [
        *(f"{node}{part}" for node in ("alice", "bob", "carol") for part in ("", "-redis")),
        *("channel", "manager"),
    ]
    assert {(c["Config"]["User"], c["State"]["Health"]["Status"]) for c in containers} == {
        ("10001:10001", "healthy")
    }
    for container in containers:
        assert not container["HostConfig"]["SecurityOpt"]
        assert "NoNewPrivs:\t1" in docker("exec", container["Id"], "cat", "/proc/1/status")
    assert f"GLIBC_TUNABLES={TUNABLES}" in services["alice"]["Config"]["Env"]
    (provision,) = json.loads(docker("inspect", f"{docker.project}-provision-1"))
    assert sorted(m["Mode"] for m in provision["Mounts"] if m["Type"] == "bind") == [
        *4 * ["ro,z"],
        "rw,z",
    ]
    for node in ("alice", "bob"):
        (private,) = services[f"{node}-redis"]["NetworkSettings"]["Networks"]
        members = [
            name for name, c in services.items() if private in c["NetworkSettings"]["Networks"]
        ]
        assert sorted(members) == [node, f"{node}-redis"]
        redis = ("compose", "exec", "-T", f"{node}-redis", "sh", "-c")
        assert "NOAUTH" in docker(*redis, "redis-cli dbsize")
        pairs = docker(*redis, "REDISCLI_AUTH=$(cat password) redis-cli dbsize")
        assert int(pairs) == {"alice": 1, "bob": 2}[node]

    example = ROOT / "examples/experiments/distance-and-method.yaml"
    qkdnet(
        "experiment", example, "--quick", "--state", endpoints.parent, "--out", tmp_path, check=True
    )
    run = network.manager.get("/api/experiments").json()[0]
    assert "<svg" in network.manager.get(f"/api/experiments/{run['id']}/report.html").text

    drawn = network.draw(number=10)
    docker("compose", "kill")
    docker.up()
    assert network.fetch(drawn) == drawn
    assert network.try_fetch(drawn).status_code == 400
    assert not set(network.draw(number=500).values()) & set(drawn.values())
    eventually(lambda: network.link()["key_rate_bps"] > 0)
    assert network.exchange(auth="dilithium2")["outcome"] == "key"

    network.patch(
        protocol="tomamichel",
        reconciliation="winnow",
        eve={"attack": "weak-measurement", "angle_deg": 5},
    )
    record = network.exchange(auth="ed448")
    assert (record["outcome"], record["study_bits"] > 0, record["stored_bits"]) == ("key", True, 0)


@pytest.mark.timeout(1800)
def test_a_node_named_authority_leaves_the_ca_alone_and_keeps_what_it_stored(tmp_path):
    """As under sudo, which passes no PWD on."""
    docker = Docker(tmp_path)
    docker.build_image()
    docker.environment["PWD"] = ""
    write_compose(tmp_path, ["authority", "bob"])
    provision, state = (
        ("compose", "run", "--rm", "--pull", "never", "provision"),
        tmp_path / ".qkdnet-compose",
    )

    def shell(script):
        return docker(*provision, "sh", "-ec", f"cd /state; {script}")

    try:
        assert "Paths start from the Compose file's folder" in docker(*provision)
        ca = (state / "ca.pem").read_text()
        # Where the last release kept this node.
        keys = shell("cat nodes/authority/keys.json; mv nodes/authority/* authority/")
        docker(*provision)
        assert (state / "ca.pem").read_text() == ca
        assert shell("cat nodes/authority/keys.json; ls authority") == (
            f"{keys}authority.json\nissued\nroot.json\n"
        )
        files = RunningNetwork(state).connection("bob-app")
        assert (files["ca"], files["key"]) == (f"{state}/ca.pem", f"{state}/saes/bob-app.key")

        described = (tmp_path / "network.json").read_text()
        (tmp_path / "network.json").write_text(described.replace('"bob"', '"carol"'))
        with pytest.raises(AssertionError, match="no volume for nodes/carol; write it again"):
            docker(*provision)
    finally:
        docker.down()


RING_OUTAGES = """\
duration_s: 600
load:
  vpn: {master: a-app, slave: c-app, requests_per_second: 45}
events:
  - {at_s: 4, for_s: 8, link: a-b, set: {fault: fibre-cut}}
"""


@pytest.mark.parametrize("docker", ["ring"], indirect=True)
@pytest.mark.timeout(1800)
def test_a_ring_of_containers_serves_through_a_cut_link_and_a_killed_relay(docker, tmp_path):
    docker.up()
    state = tmp_path / ".qkdnet-compose"
    network = Access(state / "endpoints.json")
    eventually(lambda: network.route_taken("a", "c") == list("abc"))
    assert network.links()["a-b"]["pool_max_bits"] / 2 / (45 * 256) + 0.3 < 2  # seconds in stock

    def route_becomes(path):
        eventually(lambda: [route["path"] for route in network.routes()] == [list(path)])

    def other_path_pays():
        route_becomes("aedc")
        before = network.pad_bits()
        eventually(lambda: all(network.pad_bits()[k] > before[k] for k in ("e-a", "d-e", "c-d")))

    (tmp_path / "outages.yaml").write_text(RING_OUTAGES)
    command = [QKDNET, "scenario", "outages.yaml", "--state", state, "--out", "out"]
    with subprocess.Popen(command, cwd=tmp_path) as scenario:
        try:
            eventually(lambda: network.links()["a-b"]["fault"] == "fibre-cut")
            other_path_pays()
            eventually(lambda: network.links()["a-b"]["fault"] == "none")
            route_becomes("abc")
            docker("compose", "kill", "b")
            other_path_pays()
            docker("compose", "start", "b")
            route_becomes("abc")
        finally:
            scenario.terminate()
    run = ScenarioRun.model_validate_json((tmp_path / "out/results.json").read_text())
    vpn = run.loads["vpn"]
    assert vpn.keys == {"equal": len(vpn.served_at)}
    gaps = [later - earlier for earlier, later in itertools.pairwise(vpn.served_at)]
    print(
        f"{len(vpn.served_at)} served, {len(vpn.refusals)} refused, longest gap {max(gaps):.2f} s"
    )

    docker.administer("revoke", "c-app")
    eventually(lambda: not network.try_draw("a-app", "c-app"))
    docker.administer("renew", "c-app")
    waiting = eventually(lambda: network.try_draw("c-app", "a-app"))

    def container_ids():
        return {name: docker("compose", "ps", "--quiet", name) for name in ("a", "c", "manager")}

    ring, before = (tmp_path / "ring.yaml").read_text(), container_ids()
    ring = ring.replace("nodes:\n", "nodes:\n  f: {saes: [f-app]}\n")
    (tmp_path / "ring.yaml").write_text(
        ring.replace("relay:", "  - {<<: *span, between: [f, e]}\nrelay:")
    )
    said = qkdnet("apply", "ring.yaml", "--state", state, cwd=tmp_path, check=True).stdout
    program, *arguments = shlex.split(said.splitlines()[-1])
    assert (program, docker.project in arguments) == ("docker", True)
    docker(*arguments, "--no-build", "--pull", "never", "--wait")
    grown = Access(state / "endpoints.json")
    assert grown.endpoints["nodes"].items() > network.endpoints["nodes"].items()
    eventually(lambda: grown.route_taken("f", "c"))
    assert (grown.fetch(waiting, "c-app", "a-app"), container_ids()) == (waiting, before)


@pytest.mark.timeout(1800)
def test_the_promises_hold_through_each_fault_of_a_container(tmp_path):
    with in_containers(tmp_path, chain(1e7)) as rig, Campaign(rig) as campaign:
        campaign.back_up("c")
        campaign.suffer(("kill", "a"), ("kill", "b-redis"), ("kill", "manager"))
        campaign.suffer(("kill", "b"), ("kill", "channel"))
        campaign.suffer(("partition", "a"), ("stall", "c"), seconds=5)
        campaign.suffer(("lost_reply", "b-redis"))
        campaign.suffer(("full_disk", "b"))
        campaign.audit()
        campaign.suffer(("restore", "c"))
        campaign.suffer(("wipe", "a"))
        assert campaign.violations() == []


@pytest.mark.timeout(1800)
def test_joined_projects_exchange_keys_while_each_gateway_is_killed(tmp_path):
    Docker(tmp_path).build_image()
    options = "--compose", "--no-build", "--port", free_ports(30)
    assert_joined_example_works(*options, QKDNET_IMAGE=IMAGE)
