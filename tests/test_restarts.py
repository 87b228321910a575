"""The promises through `kill -9`, with real processes, on both stores."""

import base64
import shutil

import pytest

from harness import LocalNetwork, eventually, qkdnet, two_nodes


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_a_key_issued_before_everything_is_killed_is_fetched_exactly_once(request, tmp_path, store):
    redis = request.getfixturevalue("redis_server") if store == "redis" else None
    options = ("--redis", redis.url) if redis else ()
    with LocalNetwork(tmp_path, two_nodes(pace="max", block_bits=200_000), *options) as network:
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

    secrets = [
        form
        for key in earlier.values()
        for form in (key, base64.b64encode(key), key.hex().encode())
    ]
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        content = file.read_bytes()
        assert not any(secret in content for secret in secrets), file


def test_each_service_is_restarted_and_the_link_keeps_its_changed_settings(tmp_path):
    with LocalNetwork(tmp_path, two_nodes(block_bits=50_000)) as network:
        network.patch(auth="falcon-512")
        eventually(network.stock)
        for name in ("bob", "alice", "channel", "manager"):
            drawn, victim = network.draw(), network.services()[name]
            victim.kill()
            eventually(
                lambda name=name, victim=victim: network.services().get(name, victim) != victim
            )
            total = eventually(network.link)["secret_bits"]
            eventually(lambda total=total: network.link()["secret_bits"] > total + 50_000)
            assert network.fetch(drawn) == drawn
            assert network.rounds(limit=1)[0]["auth"] == "falcon-512"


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
        eventually(lambda: network.stock() == 0)
        network.exchange(bits=10_000)
        drawn = network.draw()
        assert network.fetch(drawn) == drawn
