import itertools
import json
import random

import numpy as np
import pytest
from scipy.optimize import linprog

from harness import qkdnet, seeds
from qkdnet import model
from qkdnet_lab.capacity import planner
from qkdnet_lab.capacity.planner import plan_network
from qkdnet_lab.capacity.supply import Supply, supply_of
from qkdnet_lab.reports.network_plan import report
from qkdnet_node.mesh.stocking import pad_bits_per_bit
from small_networks import RATE, network_of

RING = "ab bc cd de ea"
TAGS = 1 + 32 / 528  # a transfer is half of a stock of 1,024 bytes, and half of a key


def near(value):
    return pytest.approx(value, rel=1e-3)


def by_part(plan):
    return {failure.link or failure.node: failure for failure in plan.failures}


def test_a_chain_is_as_strong_as_its_weakest_link():
    plan = plan_network(network_of({"ab": {"loss_db": 7}, "bc": {}}, {"ac": 500, "ab": 100}))
    assert (plan.headroom, plan.bottlenecks) == (near(RATE / 500 / TAGS), ["b-c"])
    assert [link.used_bps for link in plan.links] == near([100 + 500 * TAGS, 500 * TAGS])
    assert [demand.served_bps for demand in plan.demands] == [500, 100]


def test_a_ring_serves_by_both_ways_and_from_stock_after_a_cut():
    plan = plan_network(network_of(RING, {"ac": 3000}, pool_max_bits=1e6))
    assert (plan.headroom, len(plan.bottlenecks)) == (near(2 * RATE / 3000 / TAGS), 5)
    assert sorted("".join(route.nodes) for route in plan.demands[0].routes) == ["abc", "aedc"]
    failures, shortfall = by_part(plan), 3000 * TAGS - RATE
    assert (failures["a-b"].headroom, failures["a-b"].unmet) == (near(RATE / 3000 / TAGS), [0])
    assert failures["a-b"].served_bps == near(RATE / TAGS)
    assert failures["a-b"].lasts_s == near(2e6 / shortfall)  # the cut link's stock, and the ring's
    assert failures["b"].lasts_s == near(1e6 / shortfall)
    assert (failures["a"].headroom, failures["a"].lasts_s, failures["a"].lost) == (0, 0, [0])


def test_under_overload_the_demands_share_fairly():
    plan = plan_network(network_of("ab bc cd", {"ab": 6000, "ba": 2000, "bc": 4000, "cd": 10}))
    assert (plan.headroom, plan.bottlenecks) == (near(0.25), ["a-b"])
    assert [demand.served_bps for demand in plan.demands] == near([1500, 500, 2000, 10])


def test_a_demand_with_no_route_leaves_the_others_served():
    plan = plan_network(network_of({"ab": {}, "bc": {"loss_db": 90}}, {"ab": 100, "ac": 1}))
    assert (plan.headroom, plan.lasts_s, plan.bottlenecks) == (0, 0, ["b-c"])
    assert [demand.served_bps for demand in plan.demands] == [100, 0]
    assert "too much loss" in plan.links[1].reason


@pytest.mark.parametrize(
    ("network", "headroom"),
    [
        (lambda: network_of("ab ab2", {"ab": 1000}), 4),
        (lambda: network_of(RING, {"ac": 1000}, relay={"max_hops": 2}), 2 / TAGS),
        (lambda: network_of(RING, {"ab": 1000}, relay={"max_hops": 1}), 2),
        (lambda: network_of("ab bc", {"ac": 100}, relay={"stock_seconds": 0}), 10),
        (lambda: network_of("ab", {"ab": 100}, nodes={"a": {"quota_bps": {"a-app": 300}}}), 3),
        (lambda: network_of("ab", {"ab": 1e-4}), 2e7),
        (lambda: network_of("ab", {"ab": 1e9}), 2e-6),
        (lambda: network_of("ab", {"ab": 1}, pace="manual"), 0),
        (lambda: network_of("ab", {"ab": 1}, eve="intercept-resend"), 0),
        (lambda: network_of("ab", {"ab": 1}, 4096, nodes={"a": {"quota_bps": {"a-app": 99}}}), 0),
        (lambda: network_of("ab", {"ab": 1}, 4096, pool_max_bits=4096), 0),
        (lambda: network_of("ab bc", {"ac": 1}, 4096, pool_max_bits=8192), 0),
        (lambda: network_of("ab", {"aa": 100}), None),
        (lambda: network_of("ab"), None),
    ],
)
def test_the_headroom_counts_each_limit(network, headroom):
    plan = plan_network(network := network())
    assert plan.headroom == (headroom and near(headroom))
    assert "<svg" in report("Plan", network, plan).html()


@pytest.mark.usefixtures("no_reach")
def test_a_links_rate_is_net_of_its_tags_and_of_what_its_pool_cannot_hold():
    (paid,) = network_of("ab", auth="wegman-carter", auth_schedule="per-stage").links
    assert supply_of(paid).rate_bps == pytest.approx(model(paid)["key_rate_bps"])
    assert supply_of(paid).rate_bps < 0.99 * RATE
    small = network_of("ab", {"ab": 100}, pool_max_bits=8000)
    half_a_round = 4000 / model(small.links[0])["round_seconds"]
    assert plan_network(small).headroom == near(half_a_round / 100)


def headroom_by_arcs(network, rates, without=None):
    """The textbook programme: a flow for each demand on each arc. No demand here has a link."""
    nodes, demands, links = list(network.nodes), network.demands, network.links
    arcs = [ends for link in links for ends in (link.between, link.between[::-1])]
    balance = np.zeros((len(demands), len(nodes), len(demands) * len(arcs) + 1))
    use = np.zeros((len(links), balance.shape[2]))
    for k, demand in enumerate(demands):
        for a, (tail, head) in enumerate(arcs):
            balance[k, [nodes.index(tail), nodes.index(head)], k * len(arcs) + a] = 1, -1
            use[a // 2, k * len(arcs) + a] = pad_bits_per_bit(demand.rate_bps, 256, network.relay)
        ends = [nodes.index(sae[0]) for sae in (demand.master, demand.slave)]
        balance[k, ends, -1] = -demand.rate_bps, demand.rate_bps
    room = [rates[link.id] * (link.id != without) for link in links]
    equal = balance.reshape(-1, use.shape[1])
    return linprog([0] * (use.shape[1] - 1) + [-1], use, room, equal, [0] * len(equal)).x[-1]


@pytest.mark.parametrize("seed", seeds(6))
def test_the_paths_that_it_generates_reach_the_optimum_over_all_flows(seed, monkeypatch):
    chance, names = random.Random(seed), "abcdefgh"
    pairs = ["".join(pair) for pair in itertools.combinations(names, 2)]
    links = {*map("".join, itertools.pairwise(names)), *chance.sample(pairs, 7)}
    demands = {p: chance.uniform(10, 900) for p in chance.sample(sorted({*pairs} - links), 6)}
    network = network_of(" ".join(sorted(links)), demands)
    rates = {link.id: 10 ** chance.uniform(2, 4) for link in network.links}
    monkeypatch.setattr(planner, "supply_of", lambda k: Supply(*[rates[k.id]] * 2, 1e6, None, []))
    plan = plan_network(network)
    assert plan.headroom == near(headroom_by_arcs(network, rates))
    for link in plan.links:
        expected = headroom_by_arcs(network, rates, without=link.id)
        assert by_part(plan)[link.id].headroom == pytest.approx(expected, rel=1e-3, abs=1e-9)
        # A bottleneck is a link whose slightest loss lowers the headroom.
        weaker = headroom_by_arcs(network, rates | {link.id: 0.999 * link.key_rate_bps})
        assert (link.id in plan.bottlenecks) == (
            weaker < headroom_by_arcs(network, rates) * 0.999999
        )


def test_the_command_prints_the_plan_and_writes_a_report(tmp_path):
    network = network_of("ab bc", {"ac": 100}).model_dump_json(exclude_unset=True)
    (file := tmp_path / "<i>.json").write_text(network)
    done = qkdnet("plan", file, "--json", "--out", tmp_path / "out")
    plan = json.loads(done.stdout)
    assert plan == json.loads((tmp_path / "out/plan.json").read_text())
    assert [sorted({"link", "node"} & {*f}) for f in plan["failures"]] == [["link"]] * 2 + [
        ["node"]
    ] * 3
    page = (tmp_path / "out/report.html").read_text()
    assert ("<svg" in page, "<i>" in page, "The headroom is 18.9" in page) == (True, False, True)
