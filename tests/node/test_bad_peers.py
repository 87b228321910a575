"""Nodes and a channel in one process, one of which has a bug that damages a message.

The message is damaged before it is authenticated, so it gets past every MAC and signature.
"""

import asyncio
import dataclasses
import functools
import logging

import httpx
import msgspec
import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from fuzzing import Bug, capped, examples, nested
from qkdnet import Network
from qkdnet_channel.app import channel_app
from qkdnet_channel.channel import Channel
from qkdnet_core.auth import kem
from qkdnet_core.auth.methods import AuthenticationError
from qkdnet_core.rounds import messages as round_messages
from qkdnet_core.rounds.quantum import Clicks, Train
from qkdnet_core.wire import Malformed
from qkdnet_deploy.layout import node_folder, process_layout
from qkdnet_deploy.provisioning import provision
from qkdnet_deploy.trust.authority import Authority
from qkdnet_kms.agreement import Placement
from qkdnet_kms.errors import Declined
from qkdnet_kms.stores.sqlite import SqliteStore
from qkdnet_node import sessions
from qkdnet_node.api.classical import classical_app
from qkdnet_node.api.secure import secure_app
from qkdnet_node.links import messages as peer_messages
from qkdnet_node.links import shifting
from qkdnet_node.mesh import messages as mesh
from qkdnet_node.mesh.origin import Undelivered
from qkdnet_node.mesh.relays import RelaySource
from qkdnet_node.node import Node
from qkdnet_service.config import NodeConfig, ServiceFolder
from qkdnet_service.control import RoundOrder
from qkdnet_service.errors import CODE_HEADER, CallFailed
from qkdnet_service.host import HOST
from qkdnet_service.runtime import Reply
from qkdnet_service.tls.identity import Identity

PATH = ("a", "b", "c")
LINK = {"protocol": "bb84", "length_km": 0, "device": "ideal", "pace": "manual"}
LINK |= {"auth": "wegman-carter", "auth_reserve_bits": 4096}
CHAIN = Network(
    nodes={name: {} for name in PATH},
    links=[{"between": PATH[i : i + 2], **LINK} for i in range(2)],
)


class Client:
    def __init__(self, services, caller, url, server, folder):
        self._services, self.caller, self.port = (
            services,
            caller if folder else "",
            httpx.URL(url).port,
        )

    def call(self, *request, **limits):
        return self._services.call(self, *request)


class Services:
    """Calls go straight to the called service's application, with the caller's identity."""

    def __init__(self, state):
        layout = process_layout(CHAIN, state, range(1, 9), "127.0.0.1")
        provision(CHAIN, layout, Authority(state), {})
        self.nodes, self.stores, self._apps = {}, [], {}
        for name in PATH:
            folder = node_folder(state, name)
            config = NodeConfig.load(folder.config)
            self.stores.append(SqliteStore(folder.path / "pools.db"))
            runtime = dataclasses.replace(HOST, connect=functools.partial(Client, self, name))
            node = self.nodes[name] = Node(folder, config, self.stores[-1], runtime)
            self._apps[config.port] = secure_app(node)
            self._apps[config.classical_port] = classical_app(node.receiving)
        channel = channel_app(Channel(ServiceFolder(state / "channel"), HOST))
        self._apps[httpx.URL(config.channel_url).port] = channel

    async def call(self, client, method, path, content=b""):
        app = self._apps[client.port]
        state = {"identity": Identity("node", client.caller), "generation": 0}

        async def as_the_caller(scope, receive, send):
            await app(scope | {"state": state}, receive, send)

        request = httpx.Request(method, f"http://service/{'/'.join(path)}", content=content)
        response = await httpx.ASGITransport(as_the_caller).handle_async_request(request)
        await response.aread()
        if not response.is_success:
            assert "internal error" not in response.text
            raise CallFailed(response.json()["message"], response.headers[CODE_HEADER])
        return Reply(response.content, response.headers)

    async def exchange(self, link_id="a-b", bits=256):
        return await self.nodes[link_id[0]].sending[link_id].exchange(RoundOrder(bits=bits))

    async def start_over(self):
        """From the handshake and a new epoch to a key."""
        self.nodes["a"].sending["a-b"]._peer.leader.forget_session()
        await self.nodes["a"].pairs["b"].reset()
        return (await self.exchange()).outcome == "key"

    async def shift(self):
        """Some stock goes to the receiver's half, and comes back."""
        peer, pool = self.nodes["a"].sending["a-b"]._peer, self.nodes["a"].links["a-b"].pool
        while min(half.stock for half in pool.halves()) < 500:
            await self.exchange(bits=8000)
        try:
            for size in (-100, 100):
                await peer.sync()
                if await shifting.lead_shift(pool, peer.leader, peer, size, ()) != 100:
                    return False
        except (CallFailed, Declined, AuthenticationError, sessions.SessionRefused, Malformed):
            return False
        return True

    async def gossip(self):
        for names in (PATH, PATH[::-1], PATH):
            for relays in (self.nodes[name].relays for name in names):
                gossip = relays.gossip
                gossip._advertise()
                for name, neighbour in relays.neighbours.items():
                    await gossip._tell(neighbour, *gossip._news_for(gossip._contacts[name]))

    async def spread_news(self):
        self.nodes["b"].relays.announce_reset()
        await self.gossip()
        return RelaySource(self.nodes["a"].relays, "c").bits_on_demand() is not None

    async def relay(self):
        """From the handshake to a key that the far end has too."""
        origin = self.nodes["a"].relays.refiller("c")._origin
        origin.leader.forget_session()
        try:
            await origin.sync(PATH)
            await origin.transfer(PATH, 32)
            keys = await origin.pool.issue("x", "y", 1, origin.pool.stock())
            far_end = self.nodes["c"].pairs["a"].received
            return await far_end.claim("x", "y", [keys[0].id], ()) == keys
        except (Undelivered, Declined):
            return False


@pytest.fixture(scope="module")
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture(scope="module")
def services(tmp_path_factory, run):
    services = Services(tmp_path_factory.mktemp("state"))
    yield services
    for store in services.stores:
        run(store.close())


SENT_IN = {
    Services.start_over: [
        *(peer_messages.Introduction, sessions.Sync, sessions.Synced),
        *(peer_messages.OpenRound, Train, float, Clicks, Placement, round_messages.Verified),
    ],
    Services.shift: [shifting.Shift, shifting.Shifted],
    Services.spread_news: [mesh.News, mesh.Advert],
    Services.relay: [
        *(mesh.Envelope, mesh.Delivered, mesh.ChallengeRequest, mesh.Hello, mesh.Sealed),
        *(sessions.Sync, sessions.Synced, mesh.Deposit, Placement),
    ],
}
CASES = [(act, kind) for act, kinds in SENT_IN.items() for kind in kinds]


def test_every_kind_of_message_is_among_those_damaged():
    defined = {
        kind
        for module in (peer_messages, sessions, mesh, shifting)
        for kind in vars(module).values()
        if isinstance(kind, type(msgspec.Struct)) and kind.__module__ == module.__name__
    }
    parts_of_others, tested_below = (
        {mesh.LinkOffer, mesh.Congestion, mesh.PaddedBlock, mesh.Pads, mesh.PadPiece},
        {
            mesh.Failure,
            peer_messages.Collect,
            peer_messages.Collected,
        },  # two in test_bad_letters.py
    )
    assert defined - {kind for _, kind in CASES} == parts_of_others | tested_below


@pytest.fixture(scope="module")
def kinds_sent(services, run):
    @functools.cache
    def listen(act):
        if act is Services.relay:
            for link_id in ("a-b", "b-c") * 2:  # one exchange for each end
                run(services.exchange(link_id, 500_000))
        run(services.gossip())
        run(act(services))
        with Bug() as listener:
            assert run(act(services))
        return listener.kinds

    return listen


@pytest.mark.parametrize(("act", "kind"), CASES, ids=lambda value: value.__name__)
@examples(0.05)
@given(chance=st.randoms(use_true_random=True))
def test_a_damaged_message_is_no_internal_error_and_the_peers_recover(
    services, run, kinds_sent, caplog, act, kind, chance
):
    with Bug.among(kinds_sent(act), chance, kind) as bug, capped():
        try:
            run(act(services))
        finally:
            note(f"{bug.sent!r:.600}")
    assert kind in bug.kinds
    with capped():
        assert any(run(act(services)) for _ in range(3))
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


@examples(0.3)
@given(chance=st.randoms(use_true_random=True))
def test_a_damaged_failure_still_ends_a_relay(services, run, kinds_sent, chance):
    kinds_sent(Services.relay)
    origin = services.nodes["a"].relays.refiller("c")._origin
    with Bug(mesh.Failure, chance) as bug, capped():
        outcome = run(origin.hops.send(("a", "b", "nowhere"), 5, b"", None))
    assert bug.sent is not None
    assert isinstance(outcome, mesh.Failure)


def test_a_nested_message_from_a_stranger_is_refused(services, run):
    certificate = msgspec.msgpack.encode((msgspec.msgpack.encode({"a": nested(20_000)}), b""))
    stranger = services.nodes["a"].sending["a-b"]._peer._client
    for message in ({"a": nested(20_000)}, peer_messages.Introduction(certificate, {})):
        body = msgspec.msgpack.encode(message)
        with capped(), pytest.raises(CallFailed, match="the handshake was refused"):
            run(stranger.call("POST", ("links", "a-b", "challenge"), body))


def test_a_malformed_public_key_ends_only_that_handshake(services, run, monkeypatch):
    secret_key, public_key = kem.generate_kem_key_pair()
    with monkeypatch.context() as patch:
        patch.setattr(kem, "generate_kem_key_pair", lambda: (secret_key, b"\xff" * len(public_key)))
        assert not run(services.start_over())
    assert run(services.start_over())


def test_a_rounds_message_has_a_limit(services, run, monkeypatch):
    call = services.call

    def padded(client, method, path, content=b""):
        return call(client, method, path, content + bytes(2_000_000 * ("rounds" in path)))

    monkeypatch.setattr(services, "call", padded)
    with capped():
        assert "the body is over" in run(services.exchange()).reason


def test_a_dropped_rounds_late_train_does_not_displace_the_next_rounds(services, run, monkeypatch):
    call = services.call

    async def followed_by_a_late_train(client, method, path, content=b""):
        reply = await call(client, method, path, content)
        if method == "PUT":
            await call(client, method, peer_messages.train_path("a-b", "dropped", 3), content)
        return reply

    monkeypatch.setattr(services, "call", followed_by_a_late_train)
    assert run(services.exchange()).outcome == "key"
