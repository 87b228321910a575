"""Today's code opens all that earlier versions stored, and leaves a later version's data alone."""

import base64
import contextlib
import dataclasses
import datetime
import io
import itertools
import json
import os
import shutil
import sqlite3
import zlib
from pathlib import Path

import msgspec
import pytest
from cryptography import x509

from harness import ROOT, LocalNetwork, eventually
from leaks import Search
from pool_ends import talk
from qkdnet import Key, SettingsError, load_network, model
from qkdnet_apps.qds import messaging
from qkdnet_apps.qds.distribution import make_swap
from qkdnet_apps.qds.documents import Offer, Signature, Swap
from qkdnet_apps.qds.errors import Refused
from qkdnet_apps.qds.keyring import Batch, Keyring, Slot
from qkdnet_apps.rekey.memory import Memory
from qkdnet_core.auth import trust
from qkdnet_core.auth.catalog import KEM
from qkdnet_core.auth.credentials import Credentials
from qkdnet_core.auth.kem import decapsulate, encapsulate
from qkdnet_core.rounds.record import RoundRecord
from qkdnet_deploy.applied import applied_network, last_applied
from qkdnet_deploy.endpoints import Endpoints
from qkdnet_deploy.layout import process_layout
from qkdnet_deploy.membership import renew, revoke
from qkdnet_deploy.provisioning import provision
from qkdnet_deploy.trust.authority import Authority, _AuthorityFile
from qkdnet_deploy.trust.root import _RootFile
from qkdnet_kms.errors import UnknownKey
from qkdnet_kms.masking import masked
from qkdnet_kms.pairs import Pairs
from qkdnet_kms.stores import VERSION_ROW, StoreUnavailable
from qkdnet_kms.stores.redis import RedisStore
from qkdnet_kms.stores.sqlite import SqliteStore
from qkdnet_lab.experiments.archive import Archive
from qkdnet_lab.experiments.planning import plan
from qkdnet_lab.experiments.results import Run
from qkdnet_lab.scenarios.definition import checked
from qkdnet_lab.scenarios.results import ScenarioRun
from qkdnet_manager.history import History
from qkdnet_node.links.outbox import Outbox
from qkdnet_node.outage import _OutageFile
from qkdnet_service import config
from qkdnet_service.config import NodeConfig, NodeKeys, ServiceFolder, SkipPsk, StateError
from qkdnet_service.config.folder import _LinksFile
from qkdnet_service.database import open_database
from qkdnet_service.host import HOST
from qkdnet_service.settings_files import read_settings
from qkdnet_service.tls import certificates
from qkdnet_service.tls.identity import MONITOR
from qkdnet_service.tls.revocations import client_context

V1 = Path(__file__).parents[1] / "stored/v1"
EXPECTED = json.loads((V1 / "expected.json").read_text())
NODES = ("alice", "bob", "charlie")


def network_file():
    return load_network(V1 / "files/network.yaml")


def from_json(model):
    return lambda path: model.model_validate_json(path.read_bytes())


# The first pattern that matches a file gives its reader.
JSON_READERS = {
    "authority.json": _AuthorityFile.load,
    "root.json": _RootFile.load,
    "endpoints.json": Endpoints.load,
    "channel/service.json": config.ChannelConfig.load,
    "manager/service.json": config.ManagerConfig.load,
    "service.json": NodeConfig.load,
    "links.json": _LinksFile.load,
    "keys.json": NodeKeys.load,
    "enrolment.json": config.Enrolment.load,
    "revocations.json": config.RevocationsFile.load,
    "homes.json": config.Homes.load,
    "outage.json": _OutageFile.load,
    "offer.json": Offer.read,
    "swap-*.json": Swap.read,
    "qds/*.json": Signature.read,
    "round.json": from_json(RoundRecord),
    "experiment-results.json": from_json(Run),
    "scenario-results.json": from_json(ScenarioRun),
}
OTHER_READERS = {
    "network.yaml": load_network,
    "experiment.yaml": lambda path: plan(read_settings(path), network_file().links[0], False),
    "scenario.yaml": lambda path: checked(read_settings(path), network_file()),
    "pools.db": SqliteStore,
    "outbox.db": Outbox,
    "history.db": History,
    "experiments.db": Archive,
    "keyring.db": lambda path: Keyring(path.parent),
}


def fixtures(*suffixes):
    paths = (path for path in V1.glob("*/**/*") if path.suffix in suffixes)
    return sorted(str(path.relative_to(V1)) for path in paths)


def read(path):
    readers = JSON_READERS | OTHER_READERS
    return next(reader for pattern, reader in readers.items() if path.match(pattern))(path)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(V1, tmp_path / "v1")


def assert_holds(actual, stored):
    """Later code may add fields, and may neither drop nor change one."""

    def within(actual, stored):
        if isinstance(stored, dict) and isinstance(actual, dict):
            return {name: within(actual[name], stored[name]) for name in stored if name in actual}
        if isinstance(stored, list) and isinstance(actual, list) and len(actual) == len(stored):
            return list(map(within, actual, stored))
        return actual

    if hasattr(actual, "model_dump_json"):
        actual = json.loads(actual.model_dump_json())
    assert within(actual, stored) == stored


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", fixtures(".json"))
def test_a_json_file_is_read_with_every_field(name):
    stored = json.loads((V1 / name).read_text())
    stored.pop("keys_match", None)  # `simulate` adds it to the record
    assert_holds(read(V1 / name), stored)


def test_user_files_mean_what_they_meant():
    network, meant = network_file(), EXPECTED["network"]
    tuned = ("id", "intensities", "intensity_probabilities", "key_basis_probability")
    links = [{k: v for k, v in link.items() if k not in tuned} for link in meant["links"]]
    assert_holds(network, meant | {"links": links})
    for name in ("channel", "manager", "nodes/bob"):
        assert tuple(ServiceFolder(V1 / "state" / name).load_links().values()) == network.links

    experiment, (part,) = read(V1 / "files/experiment.yaml")
    run = read(V1 / "files/experiment-results.json")
    assert (experiment.title, part.repetitions) == (run.title, run.parts[0].repetitions)
    assert [p.settings for p in part.points] == [p.settings for p in run.parts[0].points]
    assert_holds(
        read(V1 / "files/scenario.yaml"), read(V1 / "files/scenario-results.json").scenario
    )


def test_what_check_printed_is_a_network_file_that_still_gives_key(tmp_path):
    (file := tmp_path / "checked.json").write_text(json.dumps(EXPECTED["network"]))
    for link, printed in zip(load_network(file).links, EXPECTED["network"]["links"], strict=True):
        assert_holds(link, {name: value for name, value in printed.items() if name != "id"})
        assert model(link)["secret_bits"] > 0


def test_signed_documents_verify_and_every_key_pair_works():
    root_key, bob = read(V1 / "state/authority/root.json").public_key, V1 / "state/nodes/bob"
    keys, signed = read(bob / "keys.json"), read(bob / "enrolment.json").membership
    member = trust.verified(signed, trust.Membership, trust.ROOT_METHOD, root_key)
    assert (member.name, member.saes) == ("bob", ("bob-app",))
    assert member.public_keys_digest == trust.digest_of(keys.public_keys)
    signed = read(bob / "revocations.json").signed
    revocations = trust.verified(signed, trust.Revocations, trust.ROOT_METHOD, root_key)
    assert revocations.bars("sae", "lost-laptop")
    assert revocations.voids("sae", "lost-laptop", 0)

    ciphertext, secret = encapsulate(keys.public_keys[KEM])
    assert decapsulate(keys.secret_keys[KEM], ciphertext) == secret
    # SPHINCS+'s small variants take seconds to sign, and have the fast ones' form of key.
    for method in (m for m in keys.secret_keys if m != KEM and not m.endswith("s")):
        own = Credentials(None, keys.secret_keys, keys.public_keys).authenticator(
            method, os.urandom
        )
        own.verify(b"message", own.tag(b"message"))


class Sample:
    """The pools of one format version, on one kind of store."""

    def __init__(self, folder, kind, stores):
        self.folder, self.stores = folder, stores
        self.expected = json.loads((folder / "expected.json").read_text())[kind]

    def pairs_of(self, node, seconds_later=0):
        folder = ServiceFolder(self.folder / "state/nodes" / node)
        links = {({*link.between} - {node}).pop(): link for link in folder.load_links().values()}
        storage_key, relay = read(folder.node_keys).storage_key, read(folder.config).relay
        now = self.expected["at"] + seconds_later
        host = dataclasses.replace(HOST, time_of_day=lambda: now, boot_id=lambda: "a later one")
        pairs = Pairs(self.stores[node], storage_key, relay, host)
        for other, link in links.items():
            pairs[other].pool("link", link)
        return pairs


@pytest.fixture(params=itertools.product(["v1", "v2"], ["sqlite", "redis"]), ids="-".join)
async def sample(request, tmp_path):
    version, kind = request.param
    copy = shutil.copytree(V1.with_name(version), tmp_path / version)
    if kind == "sqlite":
        opened = {name: SqliteStore(copy / f"state/nodes/{name}/pools.db") for name in NODES}
    else:
        server = request.getfixturevalue("redis_server")
        for key, fields in json.loads((copy / "redis.json").read_text()).items():
            server.client.hset(key, mapping={f: base64.b64decode(v) for f, v in fields.items()})
        opened = {name: RedisStore(server.url) for name in NODES}
    yield Sample(copy, kind, opened)
    for store in opened.values():
        await store.close()


def as_hex(keys):
    return {key.id: key.value.hex() for key in keys}


@pytest.mark.anyio
async def test_pools_have_their_stock_their_waiting_keys_and_their_reserve(sample):
    nodes = {name: sample.pairs_of(name) for name in NODES}
    for pair in sample.expected["pairs"]:
        (near, far), saes = pair["between"], [f"{node}-app" for node in pair["between"]]
        ends = nodes[near][far], nodes[far][near]
        source, destination = (
            ends[0].pools.get("link", ends[0].sent),
            ends[1].pools.get("link", ends[1].received),
        )
        await ends[1].sweep()
        for key_id in pair["claimed"]:
            with pytest.raises(UnknownKey):
                await destination.claim(*saes, [key_id], ())
        if sample.folder.name != "v1":
            repeated = await ends[1].receipts.claim(*saes, [*pair["claimed"]], (), "sample")
            assert as_hex(repeated) == pair["claimed"]

        await talk(source, destination)
        drawn = await source.issue(*saes, len(pair["stock"]), 64)
        assert source.stock() < 64
        state = ends[1].ledger.state
        mask = (state.link.epoch or state.received.epoch).in_masks[0]
        unmasked = masked(mask.stream_key, mask.start, b"".join(key.value for key in drawn))
        assert unmasked.hex() == "".join(pair["stock"].values())
        keys = pair["waiting"] | as_hex(drawn)
        assert as_hex(await destination.claim(*saes, [*keys], ())) == keys

    for near, far in (("alice", "bob"), ("bob", "alice")):
        reserve = nodes[near][far].pools["link"].reserve
        pads = await reserve.read(None, 1 << 20)
        unmasked = masked(reserve.stream_key, pads.start, pads.data)
        assert {"start": pads.start, "pads": unmasked.hex()} == sample.expected["reserve"]


@pytest.mark.anyio
async def test_a_waiting_key_keeps_its_time_to_live(sample):
    pool = sample.pairs_of("bob", seconds_later=7200)["alice"].pools["link"]
    await pool.sweep()
    with pytest.raises(UnknownKey):
        await pool.claim("alice-app", "bob-app", [*sample.expected["pairs"][0]["waiting"]], ())


@pytest.mark.anyio
@pytest.mark.parametrize("node", NODES)
async def test_a_tally_fits_its_pools_and_shows_the_loss_of_one_commit(copy, node):
    path = copy / f"state/nodes/{node}/pools.db"
    for has_lost_one in (False, True):
        shutil.copy(V1 / f"state/nodes/{node}/pools.tally", path.parent)  # closing clears it
        store = SqliteStore(path)
        assert store.was_replaced() == has_lost_one
        await store.close()
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE commits SET count = count - 1")


def test_records_and_experiments_are_all_there(copy):
    history = read(copy / "state/manager/history.db")
    for link, records in EXPECTED["history"].items():
        assert history.totals(link) == (len(records), sum(r["secret_bits"] for r in records))
        for stored, record in zip(history.latest(link, 1000), records, strict=True):
            assert_holds(stored, record)
    assert_holds(read(copy / "state/nodes/bob/outbox.db").collect([])[-1], EXPECTED["outbox"])

    archive = read(copy / "state/manager/experiments.db")
    (summary,) = archive.summaries()
    run, exported = archive.load(summary.id), read(V1 / "files/experiment-results.json")
    for point, as_exported in zip(run.parts[0].points, exported.parts[0].points, strict=True):
        assert len(point.samples) == 2
        point.summarise()
        point.metrics = as_exported.metrics  # the archive keeps the samples alone
    assert run == exported


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_keyrings_remember_the_used_key_and_still_sign_with_the_other(tmp_path, version):
    def message(text):
        return messaging.Message(io.BytesIO(text))

    qds = shutil.copytree(V1.with_name(version) / "qds", tmp_path / "qds")
    with contextlib.ExitStack() as stack:
        alice, bob, charlie = (
            stack.enter_context(contextlib.closing(Keyring(qds / name))) for name in NODES
        )
        old, forwarded = message((qds / "message.txt").read_bytes()), qds / "forwarded.json"
        assert messaging.forward(bob, old, read(qds / "signature.json"))[0] == read(forwarded)
        assert messaging.verify(charlie, old, read(forwarded)).bad_blocks == 0
        offer = read(qds / "offer.json")
        assert make_swap(bob, None, "bob-app", offer) == read(qds / "swap-bob.json")

        new = message(b"Pay Charlie 20 euros.")
        copied = shutil.copytree(qds / "alice", tmp_path / "copied")
        with contextlib.closing(Keyring(copied)) as copy, pytest.raises(Refused, match="a copy"):
            messaging.sign(copy, new)
        if version != "v1":  # the sample is a copy too, and its format shows that
            with alice.transaction():
                messaging.adopt(alice, alice.batch(offer.batch), 1)
        signature = messaging.sign(alice, new)
        assert signature.key_name == f"{offer.batch}:2"
        assert messaging.verify(bob, new, messaging.forward(charlie, new, signature)[0])
        with pytest.raises(Refused, match="every key has signed once"):
            messaging.sign(alice, new)


def test_a_keyring_in_the_clear_is_encrypted_and_leaves_no_trace(copy):
    home, fetched, later = copy / "qds/bob", bytes(range(32)), bytes(range(100, 132))
    with contextlib.closing(sqlite3.connect(home / "keyring.db")) as database, database:
        database.execute("INSERT INTO fetched VALUES ('alice-app/old', ?)", (fetched,))
        ((batch,),) = database.execute("SELECT record FROM batches")
        batch = Batch.model_validate_json(batch)
        rows = database.execute("SELECT number, record FROM slots")
        slots = {number: msgspec.msgpack.decode(row, type=Slot) for number, row in rows}
    secrets = {
        "signing": [key for slot in slots.values() for key in (slot.key, *slot.borrowed.values())],
        "tags": [*batch.tag_keys.values(), *batch.forwarding_keys.values()],
        "fetched": [fetched, later],
    }

    def exposed():
        return {name for name, _ in Search(secrets).finds(contents(home).items())}

    assert exposed() == secrets.keys()
    with contextlib.closing(Keyring(home)) as keyring:
        with keyring.transaction():
            assert ([*keyring.batches()], keyring.slots(batch.offer.batch)) == ([batch], slots)
            keyring.keep_fetched("alice-app", {"new": Key("new", later)})
            assert keyring.fetched("alice-app", ["old", "new"]) == {"old": fetched, "new": later}
        assert exposed() == set()
    assert exposed() == set()
    assert (home / "keyring-key.json").stat().st_mode & 0o077 == 0


def test_a_keyring_without_its_own_key_is_refused_and_left_whole(tmp_path):
    qds = shutil.copytree(V1.with_name("v2") / "qds", tmp_path / "qds")
    key = qds / "bob/keyring-key.json"
    own = key.rename(tmp_path / "own")
    with pytest.raises(StateError, match=r"keyring-key\.json is missing; put it back"):
        Keyring(key.parent)
    shutil.copy(qds / "alice/keyring-key.json", key)
    refusal = pytest.raises(StateError, match="another home's")
    with contextlib.closing(Keyring(key.parent)) as keyring, refusal:
        list(keyring.batches())
    own.replace(key)
    with contextlib.closing(Keyring(key.parent)) as keyring:
        assert len(list(keyring.batches())) == 1


def test_a_network_starts_on_the_state_folder_and_goes_on_where_it_stopped(tmp_path):
    network = LocalNetwork(tmp_path, None, V1 / "files/network.yaml")
    shutil.copytree(V1 / "state", network.state)
    with network:
        assert network.endpoints["manager"]["token"] == EXPECTED["token"]
        for pair in EXPECTED["sqlite"]["pairs"]:
            saes = [f"{node}-app" for node in pair["between"]]
            drawn = network.draw(*saes, number=len(pair["stock"]), size=512)
            assert network.fetch(drawn, *saes) == drawn
            # The release went on to issue these, so this folder is an old copy of its own.
            assert not drawn.keys() & pair["stock"].keys()
            assert not {key.hex() for key in drawn.values()} & {*pair["stock"].values()}
        with network.client("lost-laptop", "bob-app") as revoked:
            assert revoked.get("status").status_code == 401
        (record,) = eventually(
            lambda: network.manager.get("/api/links/bob-charlie/rounds?limit=1").json()
        )
        assert record["round_id"] == EXPECTED["outbox"]["round_id"]
        for link in network.links():
            assert network.exchange(link)["outcome"] == "key"

        for name in ("authority/root.json", "nodes/bob/keys.json"):
            assert_holds(read(network.state / name), json.loads((V1 / "state" / name).read_text()))
        # A new kind of file needs a fixture.
        kinds = (".json", ".db", ".tally")
        names = {path.name for path in network.state.rglob("*") if path.suffix in kinds}
        assert names <= {path.name for path in V1.parent.rglob("*")}


def test_an_authority_that_has_run_out_is_prolonged_and_its_certificates_stay_good(tmp_path):
    files = tmp_path / "cert.pem", tmp_path / "key.pem"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(certificates, "_AUTHORITY_LIFE", datetime.timedelta(0))
        Authority(tmp_path).certify(MONITOR, *files)
    pem = Authority(tmp_path).pem
    authority = x509.load_pem_x509_certificate(pem.encode())
    assert not certificates.runs_out_soon(authority)
    x509.load_pem_x509_certificate(files[0].read_bytes()).verify_directly_issued_by(authority)
    assert Authority(tmp_path).pem == pem


def test_opening_a_database_again_commits_nothing(tmp_path):
    arguments = tmp_path / "some.db", "CREATE TABLE IF NOT EXISTS some (thing)", "FULL"
    open_database(*arguments).close()
    with contextlib.closing(open_database(*arguments)):
        assert (tmp_path / "some.db-wal").stat().st_size == 0


def test_only_a_damaged_file_is_to_be_deleted(tmp_path):
    (tmp_path / "damaged.db").write_bytes(b"not a database" * 100)
    for open_it, remedy in (
        (lambda: History(tmp_path / "damaged.db"), "restore it or delete it"),
        (lambda: History(tmp_path / "nowhere/history.db"), "check its permissions"),
        (lambda: NodeConfig.load(tmp_path / "service.json"), "provisions it anew"),
        (lambda: client_context(ServiceFolder(tmp_path)), "provisions it anew"),
    ):
        with pytest.raises(StateError, match=remedy):
            open_it()


def make_later(path):
    if path.suffix == ".db":
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 3")
    elif path.suffix == ".json":
        path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    else:
        path.write_text(path.read_text().replace("version: 1", "version: 2"))


@pytest.mark.parametrize("name", fixtures(".json", ".yaml", ".db"))
def test_a_file_of_a_later_version_is_refused_and_left_unchanged(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(parents=True)
    shutil.copyfile(V1 / name, path)
    make_later(path)
    before = contents(tmp_path)
    with pytest.raises((StateError, SettingsError, ValueError)) as refusal:
        read(path)
    reason = str(refusal.value).replace(str(tmp_path), "")
    assert "newer qkdnet" in reason or "version" in reason
    assert contents(tmp_path) == before


def test_a_tally_of_a_later_version_is_refused_and_left_unchanged(copy):
    tally = copy / "state/nodes/bob/pools.tally"
    later = b"\2" + tally.read_bytes()[1:9]
    tally.write_bytes(later + zlib.crc32(later).to_bytes(4) + b"more")
    before = contents(copy)
    with pytest.raises(StateError, match=r"pools\.tally is from a newer qkdnet"):
        SqliteStore(tally.with_suffix(".db"))
    assert contents(copy) == before


def test_one_later_file_stops_every_command_that_writes_to_the_state_folder(copy):
    state, network = copy / "state", network_file()
    layout = process_layout(network, state, range(1, 9), "127.0.0.1")
    authority = Authority(layout.authority_folder)
    for path in state.glob("*/**/*.json"):
        original = path.read_bytes()
        make_later(path)
        before = contents(state)
        for command in (
            lambda: provision(network, layout, authority, {}),
            lambda: revoke(state, "bob"),
            lambda: renew(state, "bob"),
        ):
            with pytest.raises(StateError, match=f"{path.name} is from a newer qkdnet"):
                command()
        assert contents(state) == before
        path.write_bytes(original)


@pytest.mark.anyio
async def test_a_pool_of_a_later_version_is_refused_and_left_unchanged(sample):
    async def rows(pool):
        names = await store.names(pool)
        return dict(zip(names, await store.read(pool, names), strict=True))

    store, later = sample.stores["alice"], {}
    in_redis = json.loads((sample.folder / "redis.json").read_text())
    # A pool has the same name in either store.
    for name in (key.removeprefix("qkdnet:") for key in in_redis):
        if stored := await rows(name):
            changes = {
                row: b"\3" + value[1:] for row, value in stored.items() if row != VERSION_ROW
            }
            assert await store.commit(name, stored[VERSION_ROW], b"later", changes)
            later[name] = await rows(name)
    pool = sample.pairs_of("alice")["bob"].pools["link"]
    for use in (pool.sweep, pool.report, lambda: pool.issue("alice-app", "bob-app", 1, 32)):
        with pytest.raises(StoreUnavailable, match="newer qkdnet"):
            await use()
    assert {name: await rows(name) for name in later} == later


def test_the_record_of_what_was_applied_opens_whole():
    state = V1.parent / "v2/state"
    stored = json.loads((state / "applied.json").read_text())
    assert_holds(last_applied(state), stored)
    assert_holds(applied_network(state), stored["network"])


def test_a_pre_shared_key_and_a_daemons_memory_open():
    psk = SkipPsk.load(ROOT / "tests/stored/v2/skip-psk.json")
    memory = Memory.load(ROOT / "tests/stored/v2/rekey-memory.json")
    assert (psk.sae, memory.proved_at, memory.unproved.since) == ("enc-1", 120.5, 240.5)
    assert psk.key == memory.unproved.value == bytes(range(32))
