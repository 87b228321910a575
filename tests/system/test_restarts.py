"""A whole network that is killed, stalled or wiped. test_faults.py has the faults under load."""

import contextlib
import json
import re
import shutil
import sqlite3
import subprocess

import pytest

from harness import LocalNetwork, eventually, qkdnet, two_nodes
from qkdnet import Network
from qkdnet_deploy.layout import node_folder, process_layout
from qkdnet_deploy.provisioning import provision
from qkdnet_deploy.trust.authority import Authority
from qkdnet_kms.ledger import STATE_ROW
from qkdnet_kms.pool import NewEpoch
from qkdnet_kms.stores.redis import RedisStore
from qkdnet_node.node import Node
from qkdnet_service.config import NodeConfig
from qkdnet_service.host import HOST


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_a_key_issued_before_everything_is_killed_is_fetched_exactly_once(request, tmp_path, store):
    redis = request.getfixturevalue("redis_server") if store == "redis" else None
    options = ("--redis", redis.url) if redis else ()
    with LocalNetwork(tmp_path, two_nodes(block_bits=200_000), *options) as network:
        eventually(lambda: min(network.stock(), network.stock("bob-app", "alice-app")) >= 40)
        pending, delivered = network.draw(number=20), network.draw(number=20)
        backwards = network.draw("bob-app", "alice-app", number=20)
        assert network.fetch(delivered) == delivered
        records = eventually(network.rounds)
        network.kill_everything()
        if redis:
            redis.kill()
            redis.start()
            assert redis.client.dbsize() == 2
        network.start()

        assert network.fetch(pending) == pending
        assert network.fetch(backwards, "bob-app", "alice-app") == backwards
        for key_id in (*pending, *delivered):
            assert network.try_fetch([key_id]).status_code == 400
        eventually(lambda: network.stock() >= 1024)
        later = network.draw(number=1024)
        assert network.fetch(later) == later
        earlier = pending | delivered | backwards
        assert not earlier.keys() & later.keys()
        assert not any(key[:16] in b"".join(later.values()) for key in earlier.values())
        assert network.rounds(before=records[0]["number"] + 1) == records


def test_stalled_services_stop_neither_keys_nor_records(tmp_path):
    with LocalNetwork(tmp_path, two_nodes(block_bits=50_000)) as network:
        services = network.services()
        before, stock = network.link()["secret_bits"], network.stock()
        try:
            services["manager"].suspend()
            eventually(lambda: network.stock() > stock + 200)
            services["bob"].suspend()
            drawn = network.draw(number=200)
            services["alice"].suspend()
            services["bob"].resume()
            assert network.fetch(drawn) == drawn
            services["manager"].resume()
            assert network.manager.post("/api/links/alice-bob/exchanges").status_code == 503
        finally:
            for service in services.values():
                service.resume()
        network.patch(pace="manual")
        idle = eventually(lambda: (link := network.link())["state"] == "idle" and link)
        stored = sum(record["stored_bits"] for record in network.rounds(limit=1000))
        assert stored == idle["pools"]["alice"]["deposited_bits"] > before


def test_a_wiped_or_reset_node_starts_a_new_epoch(tmp_path):
    network = LocalNetwork(tmp_path, two_nodes(pace="manual"))
    with network:
        network.exchange(bits=10_000)
        drawn = network.draw()
    shutil.rmtree(network.state / "nodes/alice")
    with network:
        assert network.stock() == 0
        assert network.fetch(drawn) == drawn
        network.exchange(bits=10_000)
        drawn = network.draw()
        assert network.fetch(drawn) == drawn

        assert qkdnet("reset", "bob", "--state", network.state).returncode == 0
        assert_starts_anew(network)


def run_sql(path, statement, *values):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute(statement, values)


def assert_starts_anew(network):
    eventually(lambda: network.stock() == 0)
    eventually(lambda: network.exchange(bits=10_000)["stored_bits"])
    drawn = network.draw()
    assert network.fetch(drawn) == drawn


def test_a_restored_or_damaged_file_gives_no_key_twice_and_a_reset_mends_it(tmp_path):
    network = LocalNetwork(tmp_path, two_nodes(pace="manual"))
    store, copy = network.state / "nodes/bob/pools.db", network.state / "nodes/bob/copy.db"

    def bobs_trouble():
        services = network.manager.get("/api/services").json()
        return next(service["reason"] for service in services if service["name"] == "bob")

    with network:
        network.exchange(bits=10_000)
        drawn = network.draw()
        run_sql(store, "VACUUM INTO ?", str(copy))
        assert network.fetch(drawn) == drawn
        run_sql(store, "PRAGMA wal_checkpoint(TRUNCATE)")  # or the log would hide the copy
        copy.rename(store)
        assert_starts_anew(network)
        assert network.try_fetch(drawn).status_code == 400

        waiting = network.draw()
        run_sql(store, "PRAGMA wal_checkpoint(TRUNCATE)")
        store.write_bytes(b"damaged!" * (store.stat().st_size // 8))
        assert network.try_fetch(waiting).status_code == 503
        assert "qkdnet reset NODE" in eventually(bobs_trouble)
        qkdnet("reset", "bob", "--state", network.state, check=True)
        assert_starts_anew(network)
        eventually(lambda: not bobs_trouble())

    assert list(network.state.rglob("*.db-*")) == []  # so a copy of each file alone is whole
    store.write_bytes(b"damaged!" * 1000)
    qkdnet("reset", "bob", "--state", network.state, check=True)
    with network:
        assert_starts_anew(network)


@pytest.mark.anyio
async def test_a_damaged_pool_holds_up_neither_the_others_nor_a_reset(tmp_path, redis_server):
    chain = Network(
        nodes={name: {"saes": [f"{name}-app"]} for name in "abcd"},
        links=[{"between": [*pair]} for pair in ("ab", "bc", "cd")],
    )
    provision(
        chain, process_layout(chain, tmp_path, range(1, 11), "127.0.0.1"), Authority(tmp_path), {}
    )
    folder, store = node_folder(tmp_path, "b"), RedisStore(redis_server.url)

    def start():
        return Node(folder, NodeConfig.load(folder.config), store, HOST)

    pairs = start().pairs
    for name in "ad":  # the first neighbour, and a node that is reached by relay
        await pairs[name].sent.report()
    for pool in redis_server.client.scan_iter():
        redis_server.client.hset(pool, STATE_ROW, b"\1" + bytes(60))
    await pairs["c"].pools["link"].begin_epoch(NewEpoch(bytes(8), bytes(32), bytes(128)))

    node = start()
    assert not await node.maintenance.sweep()
    assert node.pairs["c"].pools["link"].has_epoch
    folder.request_reset()
    assert await start().maintenance.sweep()
    await store.close()


@pytest.mark.parametrize("change", ["node renamed", "both renamed", "SAE moved"])
def test_a_start_that_would_strand_keys_says_so_and_asks(tmp_path, monkeypatch, change):
    before = two_nodes(pace="manual")
    before["nodes"]["bob"]["saes"].append("spare")
    old, new = {"node renamed": ('bob"', 'Bob"'), "both renamed": ("bob", "Bob")}.get(change, "aa")
    after = json.loads(json.dumps(before).replace(old, new))
    if change == "SAE moved":
        after["nodes"]["alice"]["saes"].append(after["nodes"]["bob"]["saes"].pop(0))
    if change == "SAE moved":  # the rest differs only in how a change is found, so once is enough
        with LocalNetwork(tmp_path, before) as network:
            network.exchange(bits=10_000)
            network.fetch(network.draw())
        with LocalNetwork(tmp_path, after):  # no key waits, so there is nothing to ask
            pass
    with LocalNetwork(tmp_path, before) as network:
        eventually(lambda: network.exchange(bits=10_000)["stored_bits"])
        pending = network.draw()

    (tmp_path / "after.json").write_text(json.dumps(after))
    command = ("up", "after.json", "--state", network.state, "--port", 0)
    refusal = qkdnet(*command, cwd=tmp_path, stdin=subprocess.DEVNULL)
    assert refusal.returncode == 2
    assert re.search(r"'bob-app' .* node 'bob'.* Up to 256 bits.*STRAND_KEYS", refusal.stderr)
    with network:
        assert network.fetch(pending) == pending

    monkeypatch.setenv("QKDNET_STRAND_KEYS", "1")
    with LocalNetwork(tmp_path, after) as network:
        assert network.endpoints["nodes"].keys() == after["nodes"].keys()


def test_an_ordinary_stop_wastes_no_key(tmp_path):
    with LocalNetwork(tmp_path, two_nodes(pace="manual")) as network:
        network.exchange(bits=100_000)
        pending, stock = network.draw(number=3), network.stock()
    with network:
        assert network.stock() == stock
        keys = pending | network.draw(number=stock)
        assert network.fetch(keys) == keys
