"""After work and faults, each secret is found where it belongs, and nowhere else."""

import asyncio
import base64
import contextlib
import json
import os
import random
import sqlite3
import traceback

import pytest
import uvloop
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from harness import LocalNetwork, eventually, keys_of, triangle
from leaks import Search
from pool_ends import stored_reserve
from qkdnet_deploy.trust.authority import Authority
from qkdnet_kms.ledger import Ledger
from qkdnet_kms.stores import StoreUnavailable
from qkdnet_kms.stores.redis import RedisStore
from qkdnet_kms.stores.scrubbing import keep_scrubbed
from qkdnet_kms.stores.sqlite import SqliteStore
from qkdnet_service.config import NodeConfig, NodeKeys, ServiceFolder, StateError
from qkdnet_service.host import HOST
from qkdnet_service.tls.identity import demonstration_sae
from simulation.clock import now, simulate

LINKS = {"alice-bob": ("alice", "bob"), "bob-charlie": ("bob", "charlie")}
EXPERIMENT = "{sweep: {auth: [wegman-carter]}, link: {block_bits: 3e4}, repetitions: 1, warmup: 0}"

# Seeds never leave the services but under TLS, so each process notes those that it draws.
SEED_RECORDER = """
import os, sys

def urandom(size, draw=os.urandom):
    value, caller = draw(size), sys._getframe(1)
    while (module := caller.f_globals["__name__"]) == "qkdnet_service.host":
        caller = caller.f_back
    if size == 32 and module.startswith(("qkdnet_core.rounds.acquisition", "qkdnet_channel")):
        with open(os.path.join(os.path.dirname(__file__), "seeds"), "a") as seeds:
            seeds.write(f"{module} {value.hex()}\\n")
    return value

os.urandom = urandom
"""


class WatchedNetwork(LocalNetwork):
    """Keeps every key that it delivers, and every other answer that it gives."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.keys, self.places = [], []

    def start(self):
        super().start()
        self.manager.event_hooks["response"].append(self._note)
        return self

    def tls_client(self, url, **files):
        client = super().tls_client(url, **files)
        client.event_hooks["response"].append(self._note)
        return client

    def _note(self, response):
        path, body = response.url.path, response.read()
        if response.is_success and path.endswith("_keys"):
            self.keys += keys_of(response).values()
        else:
            self.places.append((f"{response.status_code} from {path}", body))
        self.places.append((f"the headers from {path}", repr(response.headers.raw).encode()))

    def files(self):
        found = []
        for path in self.folder.rglob("*"):
            with contextlib.suppress(IsADirectoryError, FileNotFoundError):
                name = str(path.relative_to(self.folder)).removeprefix(f"{self.state.name}/")
                found.append((name, path.read_bytes()))
        return found

    def look_everywhere(self):
        """A store's files change as keys leave, and a restart clears the metrics."""
        for url in (
            self.endpoints["channel"],
            *(n["kme"] for n in self.endpoints["nodes"].values()),
        ):
            with self.tls_client(url, **self.endpoints["monitor"]) as monitor:
                monitor.get("/metrics").raise_for_status()
        paths = ["/metrics", "/", *(f"/api/links/{link}/rounds" for link in LINKS)]
        paths += [f"/api/{name}" for name in ("links", "nodes", "services", "routes")]
        for run in self.manager.get("/api/experiments").json():
            paths += [f"/api/experiments/{run['id']}/results.{kind}" for kind in ("json", "csv")]
        for path in paths:
            self.manager.get(path).raise_for_status()
        self.places += self.files()


def work(network):
    for link in LINKS:
        assert network.exchange(link, bits=20_000)["outcome"] == "key"
    relayed = eventually(lambda: network.try_draw("alice-app", "charlie-app", number=4))
    network.look_everywhere()
    assert network.fetch(relayed, "alice-app", "charlie-app") == relayed

    shown = network.manager.post("/api/links/alice-bob/demonstration", json={"node": "alice"})
    folder = ServiceFolder(network.state / "manager").demonstration("bob")
    files = {"cert": folder.certificate, "key": folder.private_key}
    with network.tls_client(network.home("bob-app")["kme"], **files) as dashboard:
        path = f"/api/v1/keys/{demonstration_sae('alice')}/dec_keys"
        dashboard.get(path, params={"key_ID": shown.json()["key_id"]}).raise_for_status()

    run = network.manager.post("/api/experiments", json={"definition": EXPERIMENT}).json()
    eventually(lambda: network.manager.get(f"/api/experiments/{run['id']}").json()["finished_at"])
    assert network.manager.get(f"/api/experiments/{run['id']}").json()["done"] == 1


def provoke_errors(network):
    drawn = network.draw(number=2)
    (key_id, key), _ = drawn.items()
    with network.client("bob-app", "alice-app") as bob:
        refused = [
            network.try_fetch(drawn, "bob-app", "alice-app"),
            network.try_fetch(drawn, "alice-app", "charlie-app"),
            network.try_fetch([key_id, key_id]),
            bob.get("enc_keys?number=1024&size=8192"),
            bob.post("dec_keys", content=key),
            # A client that sends the master's whole answer on, and gets its shape wrong.
            bob.post("dec_keys", json={"keys": [{"key_ID": key_id, "key": key.hex()}]}),
            network.manager.get("/api/links", headers={"Authorization": f"Bearer {key.hex()}"}),
            network.manager.patch("/api/links/alice-bob", json={"auth": "rot13"}),
            network.manager.get(
                "/nothing", params={"token": network.endpoints["manager"]["token"]}
            ),
        ]
    assert network.fetch(drawn) == drawn
    refused.append(network.try_fetch(drawn))
    assert all(response.is_error for response in refused)

    for trouble in ({"eve": {}}, {"fault": "tamper"}, {"fault": "fibre-cut"}):
        network.patch(**trouble)
        assert network.exchange()["outcome"] != "key"
        network.patch(eve=None, fault="none")


def break_the_store(network, redis):
    """Redis refuses its password for a while. SQLite gets a damaged row, which is then mended."""
    drawn = network.draw("bob-app", "charlie-app")
    with contextlib.ExitStack() as mend:
        if redis:
            redis.client.execute_command("ACL", "SETUSER", "qkdnet", "off")
            mend.callback(redis.client.execute_command, "ACL", "SETUSER", "qkdnet", "on")
            redis.client.client_kill_filter(user="qkdnet")
        else:
            path = network.state / "nodes/charlie/pools.db"
            pools = mend.enter_context(
                contextlib.closing(sqlite3.connect(path, isolation_level=None))
            )
            rows = pools.execute("SELECT value, rowid FROM pool_rows").fetchall()
            mend.callback(pools.executemany, "UPDATE pool_rows SET value = ? WHERE rowid = ?", rows)
            pools.execute("UPDATE pool_rows SET value = substr(value, 1, 15)")
        assert network.try_fetch(drawn, "bob-app", "charlie-app").status_code == 503
        assert network.exchange("bob-charlie")["outcome"] == "aborted"
        network.look_everywhere()


def drain(network):
    """So that the stock, which has been in the stores all along, is known too."""
    pairs = [(f"{a}-app", f"{b}-app") for ends in LINKS.values() for a, b in (ends, ends[::-1])]
    for pair in (*pairs, ("alice-app", "charlie-app")):
        with network.client(*pair) as client:
            for number in (16, 1):
                while client.post("enc_keys", json={"number": number}).is_success:
                    pass


async def pool_secrets(network, redis_url):
    found = {"pads": [], "a key of key IDs": []}
    for near, far in LINKS.values():
        folder = ServiceFolder(network.state / "nodes" / near)
        store = RedisStore(redis_url) if redis_url else SqliteStore(folder.path / "pools.db")
        ledger = Ledger(store, NodeKeys.load(folder.node_keys).storage_key, far, HOST)
        found["pads"].append((await stored_reserve(ledger))[1])
        found["a key of key IDs"] += [mask.id_key for mask in ledger.state.link.epoch.in_masks]
        await store.close()
    return found


def credentials(network):
    """By name: each one's value, and the only places that should have it."""
    state, token = network.state, bytes.fromhex(network.endpoints["manager"]["token"])
    found = {"the token": (token, ["manager/service.json", "endpoints.json", "manager.token"])}
    for link, (near, far) in LINKS.items():
        key = NodeConfig.load(state / f"nodes/{near}/service.json").peers[far].pre_shared_key
        found[f"{link}'s key"] = key, [f"nodes/{end}/service.json" for end in (near, far)]

    def private_number(pem):
        return load_pem_private_key(pem, None).private_numbers().private_value.to_bytes(32)

    def private_part(secret_key, public_key):
        parts = (secret_key[start : start + 16] for start in (16, 32))
        return next(part for part in parts if part not in public_key)

    authority, root = (
        json.loads((state / f"authority/{name}.json").read_text()) for name in ("authority", "root")
    )
    root_keys = (base64.urlsafe_b64decode(root[name]) for name in ("secret_key", "public_key"))
    by_file = {
        ("authority/authority.json", "secret"): base64.urlsafe_b64decode(authority["secret"]),
        ("authority/authority.json", "key"): private_number(authority["private_key"].encode()),
        ("authority/root.json", "key"): private_part(*root_keys),
    }
    for path in (*state.rglob("key.pem"), *state.rglob("*.key")):
        by_file[str(path.relative_to(state)), "key"] = private_number(path.read_bytes())
    for path in state.glob("nodes/*/keys.json"):
        keys, file = NodeKeys.load(path), str(path.relative_to(state))
        by_file[file, "storage key"] = keys.storage_key
        for method, secret_key in keys.secret_keys.items():
            by_file[file, method] = private_part(secret_key, keys.public_keys[method])
    return found | {f"{file}'s {name}": (key, [file]) for (file, name), key in by_file.items()}


def plant(network, redis, key):
    """Writes a key as a careless service would, and returns the places where it should show."""
    with (network.state / "logs/bob.log").open("a") as log:
        print(json.dumps({"message": f"served {key.hex()}"}), file=log)
    if redis:
        redis.client.set("careless", key)
        return {"logs/bob.log", "the store"}
    with contextlib.closing(sqlite3.connect(network.state / "nodes/bob/pools.db")) as pools, pools:
        pools.execute("INSERT INTO pool_rows VALUES ('careless', 'row', ?)", (key,))
    return {"logs/bob.log", "the store"}


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_each_secret_is_only_where_it_belongs(
    request, tmp_path, tmp_path_factory, monkeypatch, store
):
    recorder = tmp_path_factory.mktemp("recorder")
    (recorder / "sitecustomize.py").write_text(SEED_RECORDER)
    monkeypatch.setenv("PYTHONPATH", str(recorder), prepend=os.pathsep)
    settings = triangle(pace="manual", auth="wegman-carter", auth_reserve_bits=8192)
    del settings["links"][1]
    redis, url, password, decoy = None, None, os.urandom(32), os.urandom(32)
    if store == "redis":
        redis = request.getfixturevalue("redis_server")
        redis.client.execute_command(
            "ACL SETUSER qkdnet on allkeys allcommands", f">{password.hex()}"
        )
        url = redis.url.replace("//", f"//qkdnet:{password.hex()}@")

    with WatchedNetwork(tmp_path, settings, *(["--redis", url] if url else [])) as network:
        work(network)
        provoke_errors(network)
        break_the_store(network, redis)
        drain(network)
        planted = plant(network, redis, decoy)
        network.look_everywhere()
        known = credentials(network)
    network.places += network.files()

    if redis:
        known["Redis's password"] = password, [f"nodes/{n}/service.json" for n in settings["nodes"]]
    known["the planted key"] = decoy, planted
    seeds = [line.split() for line in (recorder / "seeds").read_text().splitlines()]
    assert {module.partition(".")[0] for module, _ in seeds} == {"qkdnet_core", "qkdnet_channel"}
    assert len(set(network.keys)) > 100
    secrets = {
        "a delivered key": network.keys,
        "a seed": [bytes.fromhex(seed) for _, seed in seeds],
        **uvloop.run(pool_secrets(network, url)),
        **{name: [value] for name, (value, _) in known.items()},
    }
    found = Search(secrets).finds(network.places)
    store_files = ("appendonlydir/", "nodes/bob/pools.db")  # a row moves among them
    found = {(name, "the store" if at.startswith(store_files) else at) for name, at in found}
    assert found == {(name, place) for name, (_, places) in known.items() for place in places}


@pytest.mark.anyio
async def test_scrubbing_leaves_no_deleted_row_in_any_file(store, tmp_path):
    def on_disk():
        contents = []
        for path in tmp_path.rglob("*"):
            with contextlib.suppress(IsADirectoryError, FileNotFoundError):
                contents.append(path.read_bytes())
        return {name for name, row in rows.items() if any(row[:16] in c for c in contents)}

    version = None
    for size in (40, 4000):  # in a page of SQLite's, and in one of its own
        rows = {"kept": os.urandom(size), "deleted": os.urandom(size)}
        for changes in (rows, {"deleted": None}):
            assert await store.commit("pool", version, version := os.urandom(8), changes)
        assert on_disk() == {"kept", "deleted"}
        await store.scrub()
        eventually(lambda: on_disk() == {"kept"})  # Redis deletes the old files in a thread


@pytest.mark.anyio
async def test_a_redis_is_not_made_to_rewrite_in_vain_or_against_its_settings(redis_server):
    def rewrites():
        return redis_server.client.info("persistence")["aof_rewrites"]

    stores = [RedisStore(redis_server.url) for _ in range(4)]
    await asyncio.gather(*(store.scrub() for store in stores))
    before = rewrites()
    assert before > 0
    await stores[0].scrub()
    redis_server.client.config_set("auto-aof-rewrite-percentage", 0)
    assert await stores[1].commit("pool", None, b"1", {})
    await stores[1].scrub()
    assert rewrites() == before
    for store in stores:
        await store.close()


def test_a_store_is_scrubbed_each_minute_and_a_slow_one_less_often(caplog):
    class Store:
        async def scrub(self):
            started.append(now() - beginning)
            if len(started) in (2, 3):
                raise StoreUnavailable("it is away")
            await asyncio.sleep(2 * (len(started) == 4))

    async def watch():
        nonlocal beginning
        beginning = now()
        await asyncio.wait([asyncio.create_task(keep_scrubbed(Store(), now))], timeout=450)

    started, beginning = [], None
    simulate(0, watch())
    assert started == pytest.approx([60, 120, 180, 240, 442], abs=0.5)
    assert caplog.text.count("it is away") == 1


@pytest.mark.parametrize(
    "write",
    [
        lambda key: key,
        lambda key: key[5:21],
        lambda key: key.hex().upper().encode(),
        lambda key: f"input_value='{key.hex()[:24]}...'".encode(),
        *(lambda key, n=n: base64.b64encode(b"ab"[:n] + key + b"cd") for n in range(3)),
        lambda key: base64.urlsafe_b64encode(key),
        lambda key: str([bytearray(key)]).encode(),
        lambda key: json.dumps({"message": f"got {key}"}).encode(),
    ],
)
def test_the_search_finds_a_key_however_it_is_written(write):
    key, other = (random.Random(seed).randbytes(32) for seed in (1, 2))
    places = [("here", b"before " + write(key) + b" after"), ("there", write(other))]
    assert Search({"key": [key]}).finds(places) == {("key", "here")}


def test_a_damaged_file_of_secrets_is_named_and_not_quoted(tmp_path):
    Authority(tmp_path)
    path = tmp_path / "authority.json"
    fields = json.loads(path.read_text())
    search = Search({"secret": [base64.urlsafe_b64decode(fields["secret"])]})
    for damaged in (json.dumps(fields)[:-1], json.dumps(fields | {"secret": [fields["secret"]]})):
        path.write_text(damaged)
        with pytest.raises(StateError, match=r"authority\.json is damaged") as refusal:
            Authority(tmp_path)
        assert not search.finds(
            [("error", "".join(traceback.format_exception(refusal.value)).encode())]
        )
