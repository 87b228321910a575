"""The relay's own code and real stores, in one process, on wires that fail or cheat."""

import os
import shutil
import time
from collections import defaultdict

import msgspec
import pytest

from pool_ends import secret, talk
from qkdnet import Network
from qkdnet_core.auth.trust import IDENTITY_METHOD
from qkdnet_deploy.layout import node_folder, process_layout
from qkdnet_deploy.provisioning import provision
from qkdnet_deploy.trust.authority import Authority
from qkdnet_kernel import xor
from qkdnet_kms.errors import Shortage
from qkdnet_kms.pairs import Pairs
from qkdnet_kms.stores.sqlite import SqliteStore
from qkdnet_kms.sync import PoolSync
from qkdnet_node.directory import Directory
from qkdnet_node.mesh import pads
from qkdnet_node.mesh.destination import Destination
from qkdnet_node.mesh.end_to_end import session_name
from qkdnet_node.mesh.hops import Hops
from qkdnet_node.mesh.messages import Envelope
from qkdnet_node.mesh.neighbour import Neighbour, RelayLink
from qkdnet_node.mesh.origin import Origin, Undelivered
from qkdnet_node.mesh.topology import Topology
from qkdnet_node.sessions import Leader
from qkdnet_service.config import NodeConfig, NodeKeys
from qkdnet_service.host import HOST
from qkdnet_service.runtime import Reply

pytestmark = pytest.mark.anyio

PATH = ("a", "b", "c", "d")
CHAIN = Network(
    nodes={name: {} for name in PATH},
    links=[{"between": PATH[i : i + 2], "auth_reserve_bits": 1024} for i in range(3)],
)


def provisioned(state):
    provision(CHAIN, process_layout(CHAIN, state, range(1, 11), "127.0.0.1"), Authority(state), {})
    return state


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return provisioned(tmp_path_factory.mktemp("state"))


class Chain:
    """`meddle(moment, receiver, envelope)` is called before and after each delivery."""

    def __init__(self, state, store):
        self.state, self.store, self.mixing = state, store, None
        self.pairs, self.hops, self.neighbours, self.directories = {}, {}, {}, {}
        self.wire, self.meddle = [], lambda *_: None

    def restart(self, *names):
        for name in names:
            folder = node_folder(self.state, name)
            config, keys = NodeConfig.load(folder.config), NodeKeys.load(folder.node_keys)
            links = {(set(k.between) - {name}).pop(): k for k in folder.load_links().values()}
            pairs = self.pairs[name] = Pairs(self.store, keys.storage_key, config.relay, HOST)
            directory = self.directories[name] = Directory(folder, config, time.time)
            key, mixes = keys.secret_keys[IDENTITY_METHOD], config.relay.end_to_end_kem
            if self.mixing is not None:
                mixes = name in self.mixing
            self.neighbours[name] = {
                other: Neighbour(
                    other,
                    Wire(self, name, other),
                    {link.id: RelayLink(link, pairs[other].pool("link", link))},
                )
                for other, link in links.items()
            }
            deliver = Destination(name, key, directory, pairs, mixes).deliver
            self.hops[name] = Hops(name, self.neighbours[name], deliver)
            if name == "a":
                far = node_folder(self.state, "d")
                directory.admit(
                    Directory(far, NodeConfig.load(far.config), time.time).own_certificate
                )
                view = Topology("a", bool)
                leader = Leader(session_name("a", "d"), PoolSync(pool := pairs["d"].sent))
                self.origin = Origin(pool, leader, key, directory, view, self.hops["a"], mixes)

    def link_ends(self):
        ends = (link.between for link in CHAIN.links)
        return [(self.pairs[a][b].pools["link"], self.pairs[b][a].pools["link"]) for a, b in ends]

    async def talk_on_links(self):
        for sender, receiver in self.link_ends():
            await talk(sender, receiver)

    async def fill_links(self):
        await self.talk_on_links()
        for sender, receiver in self.link_ends():
            key = secret(os.urandom(400_000))
            placement = sender.place(400_000, 0, 128, level=False)
            await receiver.deposit(key, placement, as_sender=False)
            await sender.deposit(key, placement, as_sender=True)

    async def relay(self, size):
        await self.talk_on_links()
        await self.origin.sync(PATH)
        await self.origin.transfer(PATH, size)

    async def draw(self, size=32):
        return await self.pairs["a"]["d"].sent.issue("x", "y", 1, size)

    async def fetch(self, keys):
        return await self.pairs["d"]["a"].received.claim("x", "y", [key.id for key in keys], ())


class Wire:
    def __init__(self, chain, sender, receiver):
        self._chain, self._sender, self._receiver = chain, sender, receiver

    async def call(self, method, path, body, **limits):
        chain, envelope = self._chain, msgspec.msgpack.decode(body, type=Envelope)
        chain.wire.append((self._sender, self._receiver, envelope))
        envelope = chain.meddle("before", self._receiver, envelope) or envelope
        outcome = await self.deliver(envelope)
        chain.meddle("after", self._receiver, envelope)
        return Reply(msgspec.msgpack.encode(outcome), {})

    async def deliver(self, envelope):
        sender = self._chain.neighbours[self._receiver][self._sender]
        return await self._chain.hops[self._receiver].receive(sender, envelope)


@pytest.fixture
async def chain(state, tmp_path):
    store = SqliteStore(tmp_path / "pools.db")
    chain = Chain(shutil.copytree(state, tmp_path / "state"), store)
    chain.restart(*PATH)
    await chain.fill_links()
    yield chain
    await store.close()


def spy_on(chain, relay, change=lambda block: block):
    seen, send = [], chain.hops[relay].send

    def spying(path, seconds, message, block):
        seen.extend(filter(None, [block]))
        return send(path, seconds, message, block and change(block))

    chain.hops[relay].send = spying
    return seen


@pytest.mark.parametrize("size", [8, 8160, 8161, 20_000])
async def test_every_link_pays_for_the_block_and_none_shows_it(chain, size):
    await chain.relay(size)
    keys = await chain.draw(min(size, 8192))
    assert await chain.fetch(keys) == keys
    blocks = [envelope.padded_block.padded for *_, envelope in chain.wire if envelope.padded_block]
    assert len(set(blocks)) == 3
    assert not any(keys[0].value[:8] in msgspec.msgpack.encode(sent) for sent in chain.wire)
    for near, far in (link.between for link in CHAIN.links):
        spent = 400_000 - chain.pairs[near][far].pools["link"].status().available_bits // 8
        assert size + 32 <= spent <= size + 34


@pytest.mark.parametrize("mixing", ["", None], ids=["turned off", "by default"])
async def test_a_relay_knows_the_key_unless_the_kem_secret_is_mixed_in(chain, mixing):
    chain.mixing = mixing
    chain.restart("a", "d")
    seen = spy_on(chain, "b")
    await chain.relay(32)
    keys = await chain.draw()
    assert await chain.fetch(keys) == keys
    assert (seen == [keys[0].value]) == (mixing == "")


async def test_a_destination_that_wants_the_kem_takes_nothing_less(chain):
    chain.mixing = "d"
    chain.restart("a", "d")
    with pytest.raises(Undelivered, match="end_to_end_kem"):
        await chain.relay(32)


async def test_a_block_changed_by_a_relay_or_on_a_link_is_refused(chain):
    def flipped(data):
        return bytes([data[0] ^ 1]) + data[1:]

    spy_on(chain, "b", flipped)
    with pytest.raises(Undelivered, match="a relay changed the block"):
        await chain.relay(32)
    chain.restart("b")

    def flip_on_the_middle_link(moment, receiver, envelope):
        if receiver == "c" and (padded_block := envelope.padded_block):
            padded_block = msgspec.structs.replace(
                padded_block, padded=flipped(padded_block.padded)
            )
            return msgspec.structs.replace(envelope, padded_block=padded_block)
        return None

    chain.meddle = flip_on_the_middle_link
    with pytest.raises(Undelivered, match="tag does not verify") as caught:
        await chain.relay(32)
    assert caught.value.failure.hop == ("b", "c")
    with pytest.raises(Shortage):
        await chain.draw()


async def test_a_node_certified_by_another_root_gets_no_session(chain, tmp_path):
    folder = node_folder(provisioned(tmp_path / "other"), "a")
    stranger = Directory(folder, NodeConfig.load(folder.config), time.time)
    chain.directories["a"].own_certificate = stranger.own_certificate
    with pytest.raises(Undelivered, match="signature does not verify"):
        await chain.relay(32)


async def burst(chain, blocks=12, size=500):
    """Returns the pads that the first link has used."""
    await chain.relay(size)
    seen = spy_on(chain, "a")
    for _ in range(blocks):
        await chain.origin.transfer(PATH, size)
    sent = [e.padded_block.padded for near, _, e in chain.wire if near == "a" and e.padded_block]
    return [xor(block, padded) for block, padded in zip(seen, sent[-blocks:], strict=True)]


@pytest.fixture
def one_long_burst(monkeypatch):
    monkeypatch.setattr(pads, "_BURST_GAP_SECONDS", 1e6)


@pytest.mark.usefixtures("one_long_burst")
async def test_in_a_burst_pads_are_leased_ahead_and_none_is_used_twice(chain):
    used = await burst(chain, blocks=40)
    blocks = [e.padded_block for near, _, e in chain.wire if near == "a" and e.padded_block]
    assert len({piece.lease for block in blocks for piece in block.pads.pieces}) < 15
    words = [pad[at : at + 16] for pad in used for at in range(len(pad) - 16)]
    assert len(set(words)) == len(words)
    (link,) = chain.neighbours["a"]["b"].links.values()
    assert 0 < link.pads.held_bytes <= 400_000 / 8
    keys = await chain.draw(8000)
    assert await chain.fetch(keys) == keys


@pytest.mark.usefixtures("one_long_burst")
async def test_the_links_of_a_path_do_not_all_lease_at_once(chain, monkeypatch):
    """Of seven even chances, three links draw the same seven times with a chance of 7⁻¹⁴."""
    moments, lease_ahead = defaultdict(list), pads.OutgoingPads._lease_ahead

    def noting(own, hop, size):
        moments[hop].append(sum(near == hop[0] for near, *_ in chain.wire))
        return lease_ahead(own, hop, size)

    monkeypatch.setattr(pads, "MOST_BLOCK_BYTES", 8500)
    monkeypatch.setattr(pads.OutgoingPads, "_lease_ahead", noting)
    await burst(chain, blocks=140)
    assert min(map(len, moments.values())) >= 8
    assert len({tuple(each) for each in moments.values()}) > 1


@pytest.mark.usefixtures("one_long_burst")
@pytest.mark.parametrize("restarted", [False, True])
async def test_a_block_under_leased_pads_cannot_be_replayed(chain, restarted):
    await burst(chain)
    if restarted:
        chain.restart("b")
    for near, far, envelope in [*chain.wire]:
        if near == "a" and envelope.padded_block:
            assert (await Wire(chain, near, far).deliver(envelope)).hop == ("a", "b")


@pytest.mark.usefixtures("one_long_burst")
async def test_a_relay_that_has_lost_its_leases_gets_new_ones_at_once(chain):
    await burst(chain)
    assert chain.neighbours["a"]["b"].links["a-b"].pads.held_bytes > 600
    chain.restart("b")
    await chain.relay(32)
    keys = await chain.draw(6000)
    assert await chain.fetch(keys) == keys


@pytest.mark.usefixtures("one_long_burst")
@pytest.mark.parametrize("node", "ab")
async def test_a_reset_at_either_end_voids_the_leased_pads(chain, node):
    await burst(chain)
    old = chain.wire[-3][2].padded_block.pads.pieces[-1].lease
    await chain.pairs[node]["b" if node == "a" else "a"].reset()
    with pytest.raises(Undelivered) as refusal:
        await chain.origin.transfer(PATH, 32)
    assert refusal.value.failure.hop == ("a", "b")
    await chain.fill_links()
    await chain.relay(32)
    assert old not in [piece.lease for piece in chain.wire[-3][2].padded_block.pads.pieces]
