"""Relay and rerouting on a live ring, as applications and operators meet them."""

import itertools
import signal

import pytest

from harness import LocalNetwork, eventually, qkdnet, quiet_ring
from qkdnet_node.mesh.messages import MOST_BLOCK_BYTES

SHORT, LONG = list("abc"), list("aedc")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    ring = quiet_ring()
    ring["nodes"]["a"] = {"saes": ["a-app", "a-2", "greedy"], "quota_bps": {"greedy": 512}}
    ring["relay"] = ring.get("relay", {}) | {"end_to_end_kem": False}  # so relays are trusted
    with LocalNetwork(tmp_path_factory.mktemp("ring"), ring) as network:
        yield network


@pytest.fixture
def ring(running):
    for link in running.links():
        running.patch(link, fault=None, eve=None, pace=None)
    eventually(lambda: {link["state"] for link in running.links().values()} == {"running"})
    eventually(lambda: running.route_taken("a", "c") == SHORT)
    return running


def test_every_sae_gets_keys_with_every_other(ring):
    values = set()
    pairs = list(itertools.permutations(["a-app", "a-2", "b-app", "c-app", "d-app", "e-app"], 2))
    for pair in pairs:
        drawn = ring.draw(*pair, number=2)
        assert ring.fetch(drawn, *pair) == drawn
        assert ring.try_fetch(drawn, *pair).status_code == 400
        values |= set(drawn.values())
    assert len(values) == 2 * len(pairs)


def test_a_relayed_key_is_for_its_slave_alone(ring):
    drawn = ring.draw("c-app", "a-app")
    assert ring.try_fetch(drawn, "c-app", "a-2").status_code == 401
    assert ring.try_fetch(drawn, "c-app", "b-app").status_code == 400
    assert ring.fetch(drawn, "c-app", "a-app") == drawn


@pytest.mark.parametrize(
    "trouble",
    [
        {"fault": "fibre-cut"},
        {"eve": {"fraction": 0.5}},
        {"fault": "classical-cut"},
        {"pace": "manual"},
    ],
    ids=["cut", "tapped", "classical cut", "drained"],
)
def test_traffic_leaves_a_link_and_returns_after_its_repair(ring, trouble):
    before = ring.pad_bits()
    ring.patch("b-c", **trouble)
    eventually(lambda: ring.route_taken("a", "c") == LONG)
    eventually(lambda: all(ring.pad_bits()[k] > before[k] for k in ("e-a", "d-e", "c-d")))
    ring.patch("b-c", **dict.fromkeys(trouble))
    eventually(lambda: ring.route_taken("a", "c") == SHORT)


def test_neighbours_go_round_their_own_link_and_fetch_keys_of_both_kinds_at_once(ring):
    pair = ("a-app", "b-app")
    direct = ring.draw(*pair)
    ring.patch("a-b", fault="fibre-cut")
    eventually(lambda: ring.route_taken("a", "b") == list("aedcb"))
    both = direct | eventually(lambda: ring.try_draw(*pair))
    unknown = "00000000-0000-4000-8000-000000000000"
    assert ring.try_fetch([*both, unknown], *pair).status_code == 400
    assert ring.fetch(both, *pair) == both


def test_without_a_route_the_refusal_says_so_and_issued_keys_are_still_fetched(ring):
    drawn = ring.draw("a-app", "c-app")
    for link in ("b-c", "c-d"):
        ring.patch(link, fault="classical-cut")
    with ring.client("a-app", "c-app") as client:
        refusal = client.get("enc_keys?size=8192")
    assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
    assert refusal.json()["message"].startswith("no route to 'c'")

    old = ring.services()["c"]
    old.kill()
    eventually(lambda: not old.is_running())
    assert eventually(lambda: ring.fetch(drawn, "a-app", "c-app")) == drawn


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_nodes_route_round_a_dead_or_stalled_relay_without_the_manager(ring, blow):
    manager, relay = (ring.services()[name] for name in ("manager", "b"))
    manager.suspend()
    relay.send_signal(blow)
    try:
        for _ in range(5):  # more than the stock, so it must have been relayed since
            drawn = eventually(lambda: ring.try_draw("a-app", "c-app", size=4096))
            assert ring.fetch(drawn, "a-app", "c-app") == drawn
    finally:
        manager.resume()
        if blow == signal.SIGSTOP:
            relay.resume()
    eventually(lambda: all(node["up"] for node in ring.manager.get("/api/nodes").json()))


def test_a_destination_that_loses_its_pools_is_noticed_by_an_idle_source(ring):
    def stock():
        (route,) = (r for r in ring.routes() if (r["source"], r["destination"]) == ("e", "b"))
        return route["available_bits"]

    ring.draw("e-app", "b-app")
    eventually(
        lambda: any(
            r["source"] + r["destination"] == "eb" and not r["in_use"] for r in ring.routes()
        )
    )
    assert stock() > 0
    qkdnet("reset", "b", "--state", ring.state, check=True)
    eventually(lambda: stock() == 0)
    drawn = eventually(lambda: ring.try_draw("e-app", "b-app"))
    assert ring.fetch(drawn, "e-app", "b-app") == drawn


def test_a_quota_stops_one_application_and_not_its_neighbour(ring):
    with ring.client("greedy", "c-app") as greedy:
        assert "at once" in greedy.get("enc_keys?number=3").json()["message"]
        refusal = next(r for _ in range(100) if (r := greedy.get("enc_keys")).status_code == 503)
    assert "quota of 'greedy'" in refusal.json()["message"]
    assert len(ring.draw("a-app", "c-app", number=10)) == 10


def test_a_request_too_large_for_any_route_does_not_refuse_smaller_ones(ring):
    with ring.client("a-2", "c-app") as large, ring.client("a-app", "c-app") as small:
        for _ in range(3):
            assert "ask for fewer" in large.get("enc_keys?size=65536").json()["message"]
            assert small.get("enc_keys?size=2560").status_code == 200


def test_a_request_that_the_route_cannot_meet_spends_nothing_and_one_that_it_can_is_met(tmp_path):
    link = {"pace": "manual", "length_km": 0, "device": "ideal"}
    chain = {
        "nodes": {name: {"saes": [f"{name}-app"]} for name in "abc"},
        "links": [{"between": [*ends], **link} for ends in ("ab", "bc")],
    }
    with LocalNetwork(tmp_path, chain) as network:

        def stocks():
            return network.stock("a-app", "b-app"), network.stock("b-app", "c-app")

        for link_id in network.links():
            network.exchange(link_id, bits=2_500_000)
        eventually(lambda: network.stock("a-app", "c-app"))
        before = stocks()
        assert 2_400_000 < 256 * min(before) < 1024 * 8192
        with network.client("a-app", "c-app") as a:
            assert not a.get("status").json()["status_extension"]["qkdnet_relays_may_read"]
            assert a.get("enc_keys?number=1024&size=8192").status_code == 503
        assert stocks() == before
        drawn = network.draw("a-app", "c-app", number=290, size=8192)  # more than one block
        assert network.fetch(drawn, "a-app", "c-app") == drawn


def test_a_request_that_is_too_large_spends_nothing_right_after_another(tmp_path):
    link = {"pace": "manual", "length_km": 0, "device": "ideal", "pool_max_bits": 19e6}
    chain = {
        "nodes": {name: {"saes": [f"{name}-app"]} for name in "abc"},
        "links": [{"between": [*ends], **link} for ends in ("ab", "bc")],
        "relay": {"stock_seconds": 0},
    }
    with LocalNetwork(tmp_path, chain) as network:
        for link_id in network.links():
            network.exchange(link_id, bits=9_000_000)
        eventually(lambda: network.try_draw("a-app", "c-app"))
        before = network.stock("a-app", "b-app")
        assert 4 * 8 * MOST_BLOCK_BYTES < 256 * before < 1024 * 12288
        with network.client("a-app", "c-app") as a:
            assert a.get("enc_keys").status_code == 200
            assert a.get("enc_keys?number=1024&size=12288").status_code == 503
        assert 256 * (before - network.stock("a-app", "b-app")) < MOST_BLOCK_BYTES


def test_only_a_neighbour_can_use_the_mesh_routes(ring):
    url = ring.endpoints["nodes"]["a"]["kme"]

    def status(files):
        with ring.tls_client(url, **files) as client:
            return {
                client.post(f"/mesh/{r}", content=b"junk").status_code for r in ("news", "relay")
            }

    def node(name):
        return {part: ring.state / "nodes" / name / f"{part}.pem" for part in ("cert", "key")}

    assert status(ring.home("a-app")["saes"]["a-app"]) == status(node("c")) == {401}
    assert status(node("b")) == {400}


def test_a_network_without_pre_shared_keys_holds_no_secret_for_any_pair(ring):
    for name in "abcde":
        assert {p["pre_shared_key"] for p in ring.config(f"nodes/{name}")["peers"].values()} == {
            None
        }
    refusal = ring.manager.patch("/api/links/a-b", json={"auth": "wegman-carter"})
    assert (refusal.status_code, "pre_shared_keys" in refusal.text) == (400, True)
    assert ring.exchange("a-b", auth="falcon-512")["outcome"] == "key"


def test_stock_that_a_revoked_node_relayed_is_never_issued(ring):
    def stock():
        (route,) = (r for r in ring.routes() if r["source"] + r["destination"] == "ac")
        return None if route["in_use"] else route["available_bits"]

    eventually(stock)
    qkdnet("revoke", "b", "--state", ring.state, check=True)
    eventually(lambda: stock() == 0)
    eventually(lambda: ring.try_draw("b-app", "a-app") is None)  # each node hears in its own time
    eventually(lambda: ring.route_taken("a", "c") == LONG)
    qkdnet("renew", "b", "--state", ring.state, check=True)
    eventually(lambda: ring.route_taken("a", "c") == SHORT)
