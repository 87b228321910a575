"""The framed connection between neighbours, on a real socket and at a real node."""

import asyncio
import math
import socket
import struct

import pytest
from uvicorn.server import ServerState

from harness import LocalNetwork, triangle, two_nodes
from qkdnet_deploy.layout import node_folder
from qkdnet_service import trunk
from qkdnet_service.client import ServiceClient, close_connections
from qkdnet_service.connection_limits import ConnectionLimit
from qkdnet_service.errors import CallFailed
from qkdnet_service.http_calls import TooLong
from qkdnet_service.taken_over import Handover
from qkdnet_service.tls.identity import Identity
from qkdnet_service.trunk_serving import AnsweringEnd

pytestmark = pytest.mark.anyio


class Neighbour:
    """It echoes each call, but one on the route `slow` only when it is told to."""

    def __init__(self):
        self.heard, self.ends, self.go_on = [], [], asyncio.Event()
        self.server = ServerState()

    async def answer(self, route, body):
        self.heard.append(body)
        if route == "slow":
            await self.go_on.wait()
        return body

    async def dial(self, protocol):
        loop, (near, far) = asyncio.get_running_loop(), socket.socketpair()
        state = {"identity": Identity("node", "a"), "generation": 0, "client": "a"}
        limit = ConnectionLimit("connections", 10)
        handover = Handover(None, state, math.inf, limit, self.server)
        end = AnsweringEnd(handover, lambda *call: self.answer(*call[2:]))
        self.ends.append(end)
        await loop.connect_accepted_socket(lambda: end, far)
        return (await loop.create_connection(protocol, sock=near))[1]


@pytest.fixture
async def neighbour():
    yield (neighbour := Neighbour())
    neighbour.go_on.set()
    for end in neighbour.ends:
        end.transport.abort()
    await asyncio.sleep(0.01)


async def test_calls_share_a_connection_and_overtake_a_slow_one(neighbour):
    calls, bodies = trunk.Trunk(neighbour.dial), [bytes([n]) * 7**n for n in range(8)]
    slow = asyncio.create_task(calls.request("slow", b"first", 60, 5))
    answers = await asyncio.gather(*(calls.request("echo", body, 60, 10**6) for body in bodies))
    assert ([answer.body for answer in answers], slow.done()) == (bodies, False)
    neighbour.go_on.set()
    assert ((await slow).body, len(neighbour.ends)) == (b"first", 1)
    with pytest.raises(TooLong):
        await calls.request("echo", b"long", 60, 3)


async def test_a_call_that_is_cut_off_or_unanswered_is_not_sent_again(neighbour):
    calls = trunk.Trunk(neighbour.dial)
    cut = asyncio.create_task(calls.request("slow", b"cut", 60, 9))
    await calls.request("echo", b"", 60, 9)
    neighbour.ends[0].transport.abort()
    with pytest.raises(ConnectionResetError):
        await cut
    await calls.request("echo", b"", 60, 9)
    with pytest.raises(TimeoutError):
        await calls.request("slow", b"late", 0.01, 9)
    assert (await calls.request("echo", b"new", 60, 9)).body == b"new"
    assert (neighbour.heard.count(b"cut"), len(neighbour.ends)) == (1, 3)


async def test_a_stop_answers_the_calls_under_way_and_takes_no_more(neighbour):
    calls = trunk.Trunk(neighbour.dial)
    slow = asyncio.create_task(calls.request("slow", b"begun", 60, 9))
    await calls.request("echo", b"", 60, 9)
    (end,) = neighbour.server.connections
    end.shutdown()
    late = asyncio.create_task(calls.request("echo", b"late", 60, 9))
    await asyncio.sleep(0.01)
    neighbour.go_on.set()
    assert (await slow).body == b"begun"
    with pytest.raises(ConnectionResetError):
        await late
    assert b"late" not in neighbour.heard
    assert not neighbour.server.tasks | neighbour.server.connections


@pytest.fixture(scope="module", params=[1, 2], ids=["alone", "with a worker"])
def network(request, tmp_path_factory):
    described = triangle(pace="manual") | {"links": two_nodes(pace="manual")["links"]}
    described["nodes"]["bob"]["workers"] = request.param
    with LocalNetwork(tmp_path_factory.mktemp("trunk"), described) as network:
        yield network


async def test_a_node_refuses_strangers_damaged_calls_and_other_routes(network):
    async def refusal(caller, route):
        folder, bob = node_folder(network.state, caller), Identity("node", "bob")
        with pytest.raises(CallFailed) as failure:
            await ServiceClient(network.home("bob-app")["kme"], bob, folder).call(
                "POST", ("mesh", route), b"damaged"
            )
        await close_connections()
        return failure.value

    for route in ("news", "relay"):
        assert "only a neighbour" in str(await refusal("charlie", route))
        assert (await refusal("alice", route)).refusal == "invalid-request"
    assert "there is no route" in str(await refusal("alice", "../control/positions"))


@pytest.mark.parametrize(("caller", "size"), [("node", trunk.MOST_BODY_BYTES + 1), ("sae", 0)])
def test_only_a_node_gets_a_trunk_and_only_for_frames_within_the_limit(network, caller, size):
    folder, url = node_folder(network.state, "alice"), network.home("bob-app")["kme"]
    files = {"cert": folder.certificate, "key": folder.private_key}
    context = network.tls_context(
        **files if caller == "node" else network.home("bob-app")["saes"]["bob-app"]
    )
    plain = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=60)
    with context.wrap_socket(plain, server_hostname="localhost") as connection:
        connection.sendall(struct.pack("!cQBI", trunk.MARK, 0, 4, size) + b"news")
        assert connection.recv(12) == (b"" if caller == "node" else b"HTTP/1.1 400")
