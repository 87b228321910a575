"""Several channel services, each with its share of the links."""

import collections
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import LocalNetwork, eventually, qkdnet, triangle
from qkdnet_core.settings.model import Network
from qkdnet_deploy.layout import node_folder
from qkdnet_deploy.sharing import share_links
from qkdnet_service.config import ManagerConfig
from qkdnet_service.tls.revocations import revocations_in

PAIRS = st.lists(
    st.frozensets(st.sampled_from("abcdefg"), min_size=2, max_size=2), min_size=1, unique=True
)


def described(pairs, channels):
    links = [{"between": sorted(pair)} for pair in pairs]
    return Network(nodes={name: {} for name in "abcdefg"}, links=links, channels=channels)


@given(PAIRS, PAIRS, st.integers(1, 5))
def test_shares_are_even_and_a_change_moves_no_link_that_stays(pairs, later_pairs, channels):
    shares = share_links(network := described(pairs, channels), None)
    counts = collections.Counter(shares.values())
    assert {counts[name] - len(pairs) // channels for name in network.channel_names} <= {0, 1}
    earlier = ManagerConfig.model_construct(
        channel_url="",
        further_channels=dict.fromkeys(network.channel_names[1:], ""),
        link_channels={link.id: shares[frozenset(link.between)] for link in network.links},
    )
    later = share_links(described(later_pairs, channels), earlier)
    assert all(later[pair] == shares[pair] for pair in later.keys() & shares.keys())


def test_no_node_can_have_a_further_channels_name():
    settings = {"nodes": {"a": {}, "Channel-2": {}}, "links": [{"between": ["a", "Channel-2"]}]}
    Network(**settings)
    with pytest.raises(ValueError, match="name of a channel service"):
        Network(**settings, channels=2)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    settings = triangle(pace="manual") | {"channels": 2}
    with LocalNetwork(tmp_path_factory.mktemp("channels"), settings) as network:
        yield network


def shares(network):
    found = {}
    for name in (name for name in network.services() if name.startswith("channel")):
        links = json.loads((network.state / name / "links.json").read_text())["links"]
        found[name] = ["-".join(link["between"]) for link in links]
    return found


def make_key(network, links=("alice-bob", "alice-charlie", "bob-charlie")):
    return all(network.exchange(link)["outcome"] == "key" for link in links)


def test_each_channel_knows_only_its_share_and_its_stall_stops_no_other(network):
    own = {"channel": ["alice-bob", "bob-charlie"], "channel-2": ["alice-charlie"]}
    assert shares(network) == own
    assert make_key(network)
    stalled = network.services()["channel-2"]
    stalled.suspend()
    try:
        assert make_key(network, own["channel"])
        assert "channel-2" in eventually(lambda: network.links()["alice-charlie"]["reason"])
        assert network.links()["alice-bob"]["state"] != "unreachable"
    finally:
        stalled.kill()
    eventually(lambda: make_key(network))


def test_eves_knowledge_comes_from_the_links_own_channel(network):
    network.patch("alice-charlie", eve="intercept-resend")
    assert network.exchange("alice-charlie")["eve_bits"] > 0
    network.patch("alice-charlie", eve=None)


def test_one_channel_is_renewed_alone(network):
    before = network.services()
    qkdnet("renew", "channel-2", "--state", network.state, check=True)
    eventually(lambda: not before["channel-2"].is_running())
    eventually(lambda: make_key(network))
    assert network.services()["channel"] == before["channel"]


@pytest.mark.parametrize("count", [3, 1])
def test_apply_changes_their_number_and_restarts_no_node(network, count):
    before, file = network.services(), network.folder / "network.json"
    file.write_text(json.dumps(triangle(pace="manual") | {"channels": count}))
    applied = qkdnet("apply", file, "--state", network.state)
    assert (applied.returncode, "Change channels from" in applied.stdout) == (0, True)
    eventually(lambda: [len(links) for links in shares(network).values()] == [3 // count] * count)
    eventually(lambda: make_key(network))
    assert network.services()["alice"] == before["alice"]
    targets = (network.state / "prometheus/services.yml").read_text()
    assert targets.count("service: channel") == count


def test_a_removed_channels_certificate_is_void_when_the_channel_comes_back(network):
    def apply(count):
        file = network.folder / "network.json"
        file.write_text(json.dumps(triangle(pace="manual") | {"channels": count}))
        qkdnet("apply", file, "--state", network.state, check=True)
        eventually(lambda: len(shares(network)) == count)

    def generation():
        alice = node_folder(network.state, "alice")
        return revocations_in(alice).generation("channel", "channel-2")

    apply(2)
    before = generation()
    apply(1)
    apply(2)
    assert generation() > before
    eventually(lambda: make_key(network))
