"""A slave's reply is lost, or its connection ends early, and its keys still reach it once."""

import asyncio
import contextlib
import itertools
import socket
import ssl
import struct
import threading

import httpx
import psutil
import pytest
from yarl import URL

import qkdnet
from harness import LocalNetwork, eventually, keys_of, two_nodes
from qkdnet_kms import receipts
from qkdnet_kms.errors import NotYours, UnknownKey
from qkdnet_kms.stores import StoreUnavailable


async def fetch(pair, keys, idempotency_key="one", slave="b"):
    ids = [key.id for key in keys]
    return await pair.receipts["bob"].claim("a", slave, ids, ["b", "other"], idempotency_key)


async def run_for(pair, seconds):
    for _ in range(seconds):
        pair.now += 1
        await pair.bob.sweep()
        await pair.receipts["bob"].sweep()


async def stored_receipts(pair):
    return [row for row in await pair.stores["bob"].copy() if row.startswith("receipts/")]


@pytest.mark.anyio
async def test_only_the_same_request_of_the_same_slave_is_a_repeat(pair):
    *keys, other = await pair.draw(4)
    assert await asyncio.gather(fetch(pair, keys), fetch(pair, keys)) == [keys, keys]
    assert await fetch(pair, keys[::-1]) == keys[::-1]
    for request, refusal in [
        (pair.fetch(keys), UnknownKey),
        (fetch(pair, keys, "another"), UnknownKey),
        (fetch(pair, keys[1:]), UnknownKey),
        (fetch(pair, [*keys, other]), UnknownKey),
        (fetch(pair, keys, slave="other"), NotYours),
    ]:
        with pytest.raises(refusal):
            await request
    assert await fetch(pair, [other]) == [other]


@pytest.mark.anyio
@pytest.mark.parametrize("pause", ["none", "stalled", "down"])
async def test_fetched_keys_stay_for_a_minute_of_running_time_and_then_leave_the_store(pair, pause):
    keys = await fetch(pair, await pair.draw(3))
    pair.now += 0 if pause == "none" else 1000
    if pause == "down":
        pair.restart("bob")
    await run_for(pair, 58)
    assert await fetch(pair, keys) == keys
    await run_for(pair, 3)
    assert await stored_receipts(pair) == []
    with pytest.raises(UnknownKey):
        await fetch(pair, keys)


@pytest.mark.anyio
async def test_a_claim_that_the_store_took_just_before_its_node_died_can_be_repeated(pair):
    keys = await pair.draw(3)
    pair.stores["bob"].losses = itertools.repeat("reply")
    with pytest.raises(StoreUnavailable):
        await fetch(pair, keys)
    pair.stores["bob"].losses = iter(())
    pair.restart("bob")
    assert await fetch(pair, keys) == keys


@pytest.mark.anyio
@pytest.mark.parametrize("restarted", [False, True])
async def test_receipts_that_share_a_commit_are_each_found_again(pair, restarted):
    requests = [([key], f"request {n}") for n, key in enumerate(await pair.draw(100))]

    def fetch_all():
        return asyncio.gather(*(fetch(pair, *request) for request in requests))

    assert await fetch_all() == [keys for keys, _ in requests]
    assert 1 < len(await stored_receipts(pair)) < 20
    if restarted:
        pair.restart("bob")
    assert await fetch_all() == [keys for keys, _ in requests]
    with pytest.raises(UnknownKey):
        await fetch(pair, requests[1][0], requests[2][1])
    await run_for(pair, 61)
    assert await stored_receipts(pair) == []


@pytest.mark.anyio
async def test_at_their_cap_the_oldest_receipts_go_and_a_reset_takes_all(pair, monkeypatch):
    monkeypatch.setattr(receipts, "MOST_BYTES", 4000)
    keys = await pair.draw(100)
    for key in keys:
        await fetch(pair, [key])
    assert 8 < len(await stored_receipts(pair)) < 16
    assert await fetch(pair, keys[-1:]) == keys[-1:]
    with pytest.raises(UnknownKey):
        await fetch(pair, keys[:1])
    pair.restart("bob")
    await pair.receipts["bob"].discard()
    assert await stored_receipts(pair) == []


@pytest.fixture(scope="module", params=[1, 2], ids=["alone", "with a worker"])
def network(request, tmp_path_factory):
    settings = two_nodes(pace="manual")
    settings["nodes"]["bob"]["workers"] = request.param
    with LocalNetwork(tmp_path_factory.mktemp("network"), settings) as network:
        network.exchange(bits=100_000)
        yield network


def bobs_connection(network, version=ssl.TLSVersion.TLSv1_3):
    node = network.home("bob-app")
    context, url = network.tls_context(**node["saes"]["bob-app"]), URL(node["kme"])
    context.maximum_version = version
    tcp = socket.create_connection((url.host, url.port), timeout=30)
    return context.wrap_socket(tcp, server_hostname=url.host)


def request_for(key_id):
    return (
        f"GET /api/v1/keys/alice-app/dec_keys?key_ID={key_id} HTTP/1.1\r\nHost: b\r\n\r\n".encode()
    )


@contextlib.contextmanager
def bob_stalled(network):
    bob = network.services()["bob"]
    processes = [bob, *bob.children()]
    try:
        for process in processes:
            process.suspend()
        eventually(lambda: {process.status() for process in processes} == {psutil.STATUS_STOPPED})
        yield bob
    finally:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("ending", ["close_notify", "FIN", "both"])
def test_a_caller_that_half_closes_gets_its_answers(network, version, ending):
    drawn = network.draw(number=2)
    with bobs_connection(network, version) as tls:
        with bob_stalled(network):  # so that the end is there before any answer
            tls.sendall(b"".join(map(request_for, drawn)))
            if ending != "FIN":
                tls.setblocking(False)
                with contextlib.suppress(ssl.SSLWantReadError):
                    tls.unwrap()
                tls.settimeout(30)
            if ending != "close_notify":
                socket.socket.shutdown(tls, socket.SHUT_WR)
        answers = b""
        with contextlib.suppress(ssl.SSLZeroReturnError):
            while part := tls.recv(1 << 16):
                answers += part
    fetched = {}
    for answer in answers.split(b"HTTP/1.1 200 OK")[1:]:
        fetched |= keys_of(httpx.Response(200, content=answer.partition(b"\r\n\r\n")[2]))
    assert fetched == drawn


def test_a_request_on_a_connection_that_was_reset_claims_nothing(network):
    drawn = network.draw()
    with bobs_connection(network) as tls:
        tls.sendall(request_for("unknown"))
        assert tls.recv(1 << 16).startswith(b"HTTP/1.1 400")
        with bob_stalled(network):
            tls.sendall(request_for(*drawn))
            tls.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            tls.close()
    assert network.fetch(drawn) == drawn


def test_a_client_that_timed_out_gets_its_keys_by_a_repeat(network):
    drawn = network.draw(number=3)
    body = {"key_IDs": [{"key_ID": key_id} for key_id in drawn]}
    with network.client("bob-app", "alice-app") as bob:
        assert bob.get("status").json()["status_extension"]["qkdnet_idempotency_key_seconds"] == 60
        with bob_stalled(network), pytest.raises(httpx.ReadTimeout):
            bob.post("dec_keys", json=body, headers={"Idempotency-Key": "mine"}, timeout=0.3)
    assert keys_of(network.try_fetch(drawn, idempotency_key="mine")) == drawn
    assert network.try_fetch(drawn, idempotency_key="another").status_code == 400
    assert network.try_fetch(drawn).status_code == 400
    refusal = network.try_fetch(network.draw(), idempotency_key="x" * 256)
    assert (refusal.status_code, "Idempotency-Key" in refusal.text) == (400, True)


class ReplyLoser:
    """Between a client and Bob. Once armed, it drops one reply and does `meanwhile`."""

    def __init__(self, port):
        self._port, self.meanwhile = port, None
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while near := self.listener.accept()[0]:
                try:
                    far = socket.create_connection(("127.0.0.1", self._port))
                except OSError:
                    near.close()
                    continue
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, is_reply):
        with source, contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if is_reply and (meanwhile := self.meanwhile):
                    self.meanwhile = None
                    meanwhile()
                    break
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def client_of(kind, **connection):
    """Either client, as a function that fetches."""
    if kind == "blocking":
        with qkdnet.KeyClient(**connection) as client:
            yield lambda drawn: client.fetch_keys("alice-app", [*drawn])
        return
    with asyncio.Runner() as runner:
        client = qkdnet.AsyncKeyClient(**connection)
        yield lambda drawn: runner.run(client.fetch_keys("alice-app", [*drawn]))
        runner.run(client.close())


@pytest.mark.parametrize("kind", ["blocking", "asynchronous"])
@pytest.mark.parametrize("repeat_seconds", [60, 0])
def test_the_client_loses_no_key_when_its_node_dies_with_the_reply(network, kind, repeat_seconds):
    node = network.home("bob-app")
    wire = ReplyLoser(URL(node["kme"]).port)
    url = f"https://127.0.0.1:{wire.listener.getsockname()[1]}"
    files = node["saes"]["bob-app"] | {"ca": network.endpoints["ca"]}
    with wire.listener, client_of(kind, url=url, repeat_seconds=repeat_seconds, **files) as fetch:
        fetch(network.draw())  # so that the next reply is the keys'
        drawn, bob = network.draw(number=3), network.services()["bob"]
        wire.meanwhile = bob.kill
        if not repeat_seconds:  # then the caller asks again itself
            with pytest.raises(qkdnet.OutcomeUnknown):
                fetch(drawn)

        def served():
            with contextlib.suppress(qkdnet.KmeUnreachable, qkdnet.OutcomeUnknown):
                return fetch(drawn)

        keys = fetch(drawn) if repeat_seconds else eventually(served)
        assert {key.id: key.value for key in keys} == drawn
        assert network.services()["bob"].pid != bob.pid
        with pytest.raises(qkdnet.KeyNotFound):
            fetch(drawn)
