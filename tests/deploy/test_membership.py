"""Adding, revoking and renewing nodes and SAEs, with the pools kept."""

import asyncio
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import LocalNetwork, eventually, free_port, qkdnet, triangle, two_nodes
from qkdnet import Network
from qkdnet_deploy.layout import node_folder, process_layout
from qkdnet_deploy.membership import renew, revoke
from qkdnet_deploy.provisioning import provision
from qkdnet_deploy.trust.authority import Authority
from qkdnet_kms.ledger import Ledger
from qkdnet_kms.stores.redis import RedisStore
from qkdnet_node.directory import Directory
from qkdnet_service.client import ServiceClient, close_connections
from qkdnet_service.config import NodeConfig, NodeKeys, RevocationsFile, ServiceFolder
from qkdnet_service.errors import CallFailed
from qkdnet_service.host import HOST
from qkdnet_service.serving import HttpServer, Listener
from qkdnet_service.tls.certificates import CERTIFICATE_LIFE
from qkdnet_service.tls.gates import CertificateGate
from qkdnet_service.tls.identity import CHANNEL
from qkdnet_service.tls.revocations import revocations_in
from qkdnet_service.web import create_app


@pytest.fixture
def network(tmp_path):
    with LocalNetwork(tmp_path, triangle(pace="manual")) as network:
        for link in network.links():
            network.exchange(link, bits=20_000)
        yield network


def run(network, *arguments):
    return qkdnet(*arguments, "--state", network.state, check=True).stdout


def status(network, master, slave, files=None):
    node = network.home(master)
    with network.tls_client(node["kme"], **files or node["saes"][master]) as client:
        return client.get(f"/api/v1/keys/{slave}/status")


def test_a_revoked_sae_stays_out_until_renewed_and_its_old_certificate_for_ever(network, tmp_path):
    files = network.home("bob-app")["saes"]["bob-app"]
    stolen = {part: shutil.copy(path, tmp_path / part) for part, path in files.items()}
    waiting = network.draw()
    with network.client("bob-app", "alice-app") as kept_alive:
        assert kept_alive.get("status").status_code == 200
        run(network, "revoke", "bob-app")
        eventually(lambda: kept_alive.get("status").status_code == 401)
    eventually(lambda: "'bob-app' is revoked" in status(network, "alice-app", "bob-app").text)

    network.stop()
    network.start()
    assert status(network, "bob-app", "alice-app").status_code == 401
    run(network, "renew", "bob-app")
    eventually(lambda: status(network, "alice-app", "bob-app").status_code == 200)
    assert network.fetch(waiting) == waiting
    assert status(network, "bob-app", "alice-app", stolen).status_code == 401


def test_renewing_a_running_node_keeps_its_pools(network):
    waiting, stock = network.draw(), network.stock("bob-app", "charlie-app")
    old, certificate = network.services()["bob"], network.state / "nodes/bob/cert.pem"
    before = certificate.read_bytes()
    run(network, "renew", "bob")
    eventually(lambda: not old.is_running())
    assert certificate.read_bytes() != before
    assert eventually(lambda: network.fetch(waiting)) == waiting
    assert network.stock("bob-app", "charlie-app") == stock
    eventually(lambda: network.exchange()["outcome"] == "key")


def test_a_revocation_told_to_one_node_reaches_all_and_spares_the_other_pools(network, tmp_path):
    waiting = network.draw("alice-app", "charlie-app")
    elsewhere = shutil.copytree(network.state, tmp_path / "copy")
    qkdnet("revoke", "bob", "--state", elsewhere, check=True)
    for path in ("authority/root.json", "nodes/alice/revocations.json"):
        shutil.copy(elsewhere / path, tmp_path / "new")
        (tmp_path / "new").replace(network.state / path)

    for sae in ("alice-app", "charlie-app"):
        eventually(lambda sae=sae: "'bob' is revoked" in status(network, sae, "bob-app").text)
    for link in ("alice-bob", "bob-charlie"):
        assert "revoked" in network.exchange(link)["reason"]
    eventually(lambda: network.links()["alice-bob"]["pools"]["alice"]["available_bits"] == 0)
    assert network.fetch(waiting, "alice-app", "charlie-app") == waiting

    old_keys = (network.state / "nodes/bob/keys.json").read_bytes()
    run(network, "renew", "bob")
    assert (network.state / "nodes/bob/keys.json").read_bytes() != old_keys
    for link in ("alice-bob", "bob-charlie"):
        eventually(
            lambda link=link: (
                network.manager.post(f"/api/links/{link}/exchanges").json().get("outcome") == "key"
            )
        )
    drawn = network.draw()
    assert network.fetch(drawn) == drawn


def test_a_revocation_that_ends_while_the_network_is_down_still_erases_the_peers_key(tmp_path):
    network = LocalNetwork(tmp_path, two_nodes(pace="manual"))
    with network:
        for _ in range(2):  # an exchange fills one end
            network.exchange(bits=20_000)
        exposed = network.draw("bob-app", "alice-app")
    revoke(network.state, "bob")
    renew(network.state, "bob")
    with network:
        assert network.try_fetch(exposed, "bob-app", "alice-app").status_code == 400


def test_a_revoked_node_is_not_believed_and_returns_with_a_new_storage_key(tmp_path, redis_server):
    def bob_as_shown():
        bob = next(n for n in network.manager.get("/api/nodes").json() if n["name"] == "bob")
        return {field: bob[field] for field in revoked}

    async def rows_under(storage_key):
        store = RedisStore(redis_server.url)
        try:
            return set(await Ledger(store, storage_key, "alice", HOST).row_names())
        finally:
            await store.close()

    network = LocalNetwork(tmp_path, two_nodes(pace="manual"), "--redis", redis_server.url)
    keys_file = node_folder(network.state, "bob").node_keys
    revoked = {"name": "bob", "up": False, "revoked": True, "reason": "node 'bob' is revoked"}
    with network:
        network.exchange(bits=20_000)
        with_key = {key: redis_server.client.dump(key) for key in redis_server.client.scan_iter()}
        stolen = NodeKeys.load(keys_file).storage_key
        revoke(network.state, "bob")
        eventually(lambda: bob_as_shown() == revoked)
        assert network.link()["pools"]["bob"] is None
    with network:
        assert bob_as_shown() == revoked
        assert "node 'bob' is revoked" in network.output.read_text()

    for key, dump in with_key.items():  # as if Bob had been down all the while
        redis_server.client.restore(key, 0, dump, replace=True)
    assert len(asyncio.run(rows_under(stolen))) > 2
    renew(network.state, "bob")
    with network:
        eventually(lambda: network.exchange(bits=20_000)["stored_bits"])
        drawn = network.draw()
        assert network.fetch(drawn) == drawn
    assert asyncio.run(rows_under(stolen)) == {"state", "version"}
    assert len(asyncio.run(rows_under(NodeKeys.load(keys_file).storage_key))) > 2


def test_a_new_node_is_one_enrolment_and_distant_nodes_learn_of_it_by_themselves(network, tmp_path):
    waiting = network.draw()
    network.stop()
    grown = triangle(pace="manual")
    grown["nodes"]["dora"] = {"saes": ["dora-app"]}
    grown["links"].append({"between": ["charlie", "dora"], "pace": "manual"})
    identities = {path: path.read_bytes() for path in network.state.glob("nodes/*/enrolment.json")}

    with LocalNetwork(tmp_path, grown) as network:
        assert {path: path.read_bytes() for path in identities} == identities
        assert network.fetch(waiting) == waiting
        network.exchange("charlie-dora", bits=20_000)
        # Alice restarts with what she was told before, as a node on another host would.
        config = network.state / "nodes/alice/service.json"
        old_config = network.config("nodes/alice")
        for names in (old_config["homes"]["saes"], old_config["homes"]["skip_saes"]):
            for name in [name for name in names if "dora" in name]:
                del names[name]
        config.write_text(json.dumps(old_config))
        alice = network.services()["alice"]
        alice.kill()
        eventually(lambda: not alice.is_running())
        drawn = eventually(lambda: network.try_draw("alice-app", "dora-app"))
        assert network.fetch(drawn, "alice-app", "dora-app") == drawn
        assert "dora-app" in (network.state / "nodes/alice/homes.json").read_text()


def test_an_unknown_or_ambiguous_name_is_refused(tmp_path):
    twins = Network(
        nodes={"lab": {"saes": ["lab"]}, "hub": {}}, links=[{"between": ["lab", "hub"]}]
    )
    layout = process_layout(twins, tmp_path, range(1, 7), "127.0.0.1")
    provision(twins, layout, Authority(layout.authority_folder), {})
    for name, words in (("lab", "write node/lab or sae/lab"), ("hubb", "did you mean 'hub'")):
        result = qkdnet("revoke", name, "--state", tmp_path)
        assert (result.returncode, words in result.stderr) == (2, True)
    assert "SAE 'lab' is revoked" in qkdnet("revoke", "sae/lab", "--state", tmp_path).stdout


SAES = [f"app-{number}" for number in range(24)]


@pytest.fixture
def bob(tmp_path):
    """A node's folder and directory, in a provisioned state folder."""
    described = Network(
        nodes={"alice": {"saes": SAES}, "bob": {}}, links=[{"between": ["alice", "bob"]}]
    )
    layout = process_layout(described, tmp_path, range(1, 9), "127.0.0.1")
    provision(described, layout, Authority(layout.authority_folder), {})
    folder = node_folder(tmp_path, "bob")
    return folder, Directory(folder, NodeConfig.load(folder.config), time.time)


def test_an_earlier_list_from_a_neighbour_does_not_replace_a_later_one(bob, tmp_path):
    folder, directory = bob
    revoke(tmp_path, "app-0")
    earlier = RevocationsFile.load(folder.revocations).signed
    revoke(tmp_path, "app-1")
    directory.adopt(earlier)
    directory.reread_revocations()
    assert directory.revocations.barred == {"sae/app-0", "sae/app-1"}
    assert revocations_in(folder) == directory.revocations


def test_a_start_that_overlaps_a_revocation_does_not_undo_it(bob, tmp_path):
    (folder, _), starting = bob, Authority(tmp_path / "authority").root
    revoke(tmp_path, "app-0")
    starting.tell(folder)
    assert revocations_in(folder).bars("sae", "app-0")


def test_revocations_at_once_all_hold_while_the_node_reads_them(bob, tmp_path):
    _, directory = bob
    with ThreadPoolExecutor(4) as pool:
        commands = [pool.submit(revoke, tmp_path, sae) for sae in SAES]
        while not all(command.done() for command in commands):
            directory.reread_revocations()
    assert all("is revoked" in command.result() for command in commands)
    directory.reread_revocations()
    assert directory.revocations.barred == {f"sae/{sae}" for sae in SAES}
    assert Authority(tmp_path / "authority").root.revocations == directory.revocations


@pytest.fixture
async def channel(bob, tmp_path):
    """The URL of a server that has the channel's first certificate, and keeps it."""
    port, stopping = free_port(), asyncio.Event()
    listener = Listener(
        create_app("test"), "127.0.0.1", port, CertificateGate(ServiceFolder(tmp_path / "channel"))
    )
    server = HttpServer(listener, 100, stopping)
    serving = asyncio.create_task(server.serve())
    await asyncio.to_thread(eventually, lambda: server.started)
    yield f"https://127.0.0.1:{port}"
    await close_connections()
    stopping.set()
    await serving


@pytest.mark.anyio
async def test_a_service_leaves_its_open_connection_to_a_certificate_that_is_void(
    bob, channel, tmp_path
):
    client = ServiceClient(channel, CHANNEL, bob[0])
    await client.call("GET", ("healthz",))
    renew(tmp_path, "channel")
    with pytest.raises(CallFailed, match="cannot be reached"):
        await client.call("GET", ("healthz",))


@pytest.mark.anyio
async def test_a_certificate_that_expires_loses_its_open_connection(bob, channel, monkeypatch):
    client = ServiceClient(channel, CHANNEL, bob[0])
    await client.call("GET", ("healthz",))
    later = time.time() + CERTIFICATE_LIFE.total_seconds()
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(CallFailed, match="this certificate has expired") as refusal:
        await client.call("GET", ("healthz",))
    assert refusal.value.refusal == "not-authorised"
