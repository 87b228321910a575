"""A chain of three real nodes and the real channel, with applications that record what they see."""

import asyncio
import base64
import contextlib
import itertools
import json
import logging
import random
import shutil
from unittest import mock

from history import History
from qkdnet import Network
from qkdnet_channel.app import channel_app
from qkdnet_channel.channel import Channel
from qkdnet_deploy.layout import process_layout
from qkdnet_deploy.provisioning import provision
from qkdnet_deploy.trust.authority import Authority
from qkdnet_kms.stores import StoreUnavailable
from qkdnet_node.api.classical import classical_app
from qkdnet_node.api.secure import secure_app
from qkdnet_node.links import peer_client
from qkdnet_node.links.shifting import lead_shift
from qkdnet_node.mesh.pads import OutgoingPads
from qkdnet_node.node import Node
from qkdnet_service.config import NodeConfig
from qkdnet_service.control import Poll
from qkdnet_service.description import Description
from qkdnet_service.errors import CallFailed
from qkdnet_service.tls.identity import Identity
from simulation.clock import Process, now, simulated_runtime, skip_ahead, time_of_day
from simulation.disks import Connection, Disk
from simulation.wires import Unsent, Wires

TTL = 600
NODES = "abc"
PAIRS = list(itertools.permutations(NODES, 2))
_LINK = {
    "protocol": "bb84",
    "block_bits": 12_000,
    "length_km": 0,
    "key_ttl_s": TTL,
    "device": {"preset": "ideal", "misalignment": 0.002, "pulse_rate_hz": 5e4},
}
CHAIN = Network(
    nodes={name: {"saes": [f"{name}-app"]} for name in NODES},
    links=[
        {"between": ["a", "b"], "pace": "max", **_LINK},  # so its rounds overlap
        {"between": ["b", "c"], "auth": "wegman-carter", "auth_schedule": "per-stage", **_LINK},
    ],
    relay={"key_ttl_s": TTL},
)


def _layout(state, chain=CHAIN):
    return process_layout(chain, state, range(1, 9), "127.0.0.1")


def provisioned(state, chain=CHAIN):
    provision(chain, _layout(state, chain), Authority(state / "authority"), {})
    return state


class World(logging.Handler):
    """`fates` says what becomes of each write, at whichever node."""

    names, services = NODES, (*NODES, "channel")

    def __init__(self, seed, state, folder, fates=(), disk=Disk):
        super().__init__(logging.WARNING)
        self._layout = _layout(shutil.copytree(state, folder))
        self.chance, self.fates = random.Random(f"world {seed}"), iter(fates)
        self.wires, self.history = Wires(self.chance), History(TTL)
        self._runtime = simulated_runtime(seed, self.wires.connect, self._reach)
        self.disks = {name: disk() for name in self.names}
        self.nodes, self._pairs_of, self._keepers = {}, {}, []
        self.processes, self.complaints = {}, []
        self.writes = self.crashes = self._bits_of_failed_shifts = 0

    def emit(self, record):
        """No fault here gives a node cause to log an error, or to think that it was rolled back."""
        if record.levelno >= logging.ERROR or "rolled back" in record.getMessage():
            self.complaints.append(self.format(record))

    @contextlib.asynccontextmanager
    async def running(self):
        logging.root.addHandler(self)
        try:
            with mock.patch.object(peer_client, "lead_shift", self._lead_shift):
                async with asyncio.TaskGroup() as group:
                    keepers = [group.create_task(self._keep(n)) for n in self.services]
                    await asyncio.sleep(0.1)
                    yield self
                    for keeper in keepers:
                        keeper.cancel()
        finally:
            logging.root.removeHandler(self)
            for process in self.processes.values():
                process.kill()

    async def use(self, seconds):
        """Each pair draws and fetches keys, and asks again for some that it has had."""

        async def application(master, slave):
            drawn = []
            while now() < end:
                await asyncio.sleep(self.chance.expovariate(1))
                drawn += await self.draw(master, slave, *self.chance.choice([(1, 256), (3, 72)]))
                if drawn and self.chance.random() < 0.7:
                    recent = drawn[-6:]
                    await self.fetch(self.chance.sample(recent, min(2, len(recent))))

        end = now() + seconds
        await asyncio.gather(*(application(*pair) for pair in PAIRS))

    def describe(self, *links):
        """As the manager would."""
        for node in self.nodes.values():
            node.reconcile(Description(links=links))
            self._record_pads(node)

    def records(self, name):
        return self.nodes[name].report(Poll()).records

    async def draw(self, master, slave, number=1, size=256):
        asked_at = time_of_day()
        with contextlib.suppress(CallFailed):
            _, keys = await self._ask(master, slave, "enc_keys", number=number, size=size)
            for key_id, value in keys.items():
                self.history.issued(key_id, value, (master, slave), asked_at)
                self._pairs_of[key_id] = master, slave
            return list(keys)
        return []

    async def fetch(self, key_ids):
        master, slave = self._pairs_of[key_ids[0]]
        try:
            named = [{"key_ID": key_id} for key_id in key_ids]
            status, keys = await self._ask(slave, master, "dec_keys", key_IDs=named)
        except Unsent:
            return
        except CallFailed:
            status = None
        for key_id in key_ids:
            if status == 200:
                self.history.fetched(key_id, keys[key_id])
            elif status is None:
                self.history.unanswered(key_id)
            elif status == 503:
                self.history.refused(key_id)
            elif len(key_ids) == 1:
                self.history.not_found(key_id, time_of_day())

    async def serve(self, pairs):
        """Waits for a key for each, and fetches it."""
        for pair in pairs:
            deadline = now() + 120
            while not (drawn := await self.draw(*pair)):
                links = (link for node in self.nodes.values() for link in node.sending.values())
                assert now() < deadline, (pair, [link.status() for link in links])
                await asyncio.sleep(0.25)
            await self.fetch(drawn)

    async def verdict(self, pairs=PAIRS):
        """Ends the faults, and returns all that is wrong."""
        self.fates, self.wires.mishap_rate, self.wires.cut_off = iter(()), 0.0, set()
        await self.serve(pairs)
        for key_id in self.history.waiting():
            if key_id in self._pairs_of:
                await self.fetch([key_id])
        return [*self.complaints, *self.history.violations(), *await self._audit()]

    async def _audit(self):
        """With the light off and every unclaimed key expired, the books must balance."""
        self.wires.cut_off = {"channel"}
        for _ in range(3):  # for late messages, then the reports, and then the keys' expiry
            await asyncio.sleep(1.5)
            skip_ahead(2 * TTL)
        await asyncio.sleep(3)
        deposited = undelivered = 0
        for near, far in PAIRS:
            own, other = self.nodes[near].pairs[far], self.nodes[far].pairs[near]
            for issuer, holder, share in (
                (own.sent, other.received, 1),
                (own.pools.get("link"), other.pools.get("link"), 0.5),
            ):
                if issuer:
                    deposited += share * issuer.status().deposited_bits
                    undelivered += issuer.status().available_bits + holder.status().expired_bits
        return self.history.unaccounted(deposited, undelivered, self._bits_of_failed_shifts)

    async def _lead_shift(self, pool, leader, transport, to_sender, sparing):
        """One that fails half way wastes its block, as a lost reply does its key."""
        try:
            return await lead_shift(pool, leader, transport, to_sender, sparing)
        except BaseException:
            self._bits_of_failed_shifts += 8 * abs(to_sender)
            raise

    async def _ask(self, own, other, call, **request):
        caller, path = Identity("sae", f"{own}-app"), ("api/v1/keys", f"{other}-app", call)
        body = json.dumps(request).encode()
        status, answer, _ = await self.wires.request(caller, (own, True), "POST", path, body)
        self._last_answer = answer[:300] * (status != 200)
        keys = json.loads(answer).get("keys", ())
        return status, {key["key_ID"]: base64.b64decode(key["key"]) for key in keys}

    def _folder(self, node):
        return self._layout.node_folder(node)

    def _reach(self, remote, *_):
        raise AssertionError(f"the chain has no business with {remote.url}")

    async def _keep(self, name):
        while True:
            process = self.processes[name] = Process(name)
            life = process.start(
                self._channel(process) if name == "channel" else self._node(process)
            )
            await asyncio.wait([life])
            if not process.is_dead:
                life.result()
            self.crashes += 1
            self.history.crashed(name)
            if name in self.disks:
                self.disks[name].lose_power()
            await asyncio.sleep(self.chance.random())

    async def _channel(self, process):
        app = channel_app(Channel(self._layout.channel_folder("channel"), self._runtime))
        self.wires.listeners["channel", True] = process, app
        await asyncio.Event().wait()

    async def _node(self, process):
        def fate():
            self.writes += 1
            return next(self.fates, None)

        name, folder = process.name, self._folder(process.name)
        store = Connection(self.disks[name], process, fate, self.chance)
        node = self.nodes[name] = Node(folder, NodeConfig.load(folder.config), store, self._runtime)
        self._record_pads(node)
        await node.maintenance.sweep()
        self.wires.listeners[name, True] = process, secure_app(node)
        self.wires.listeners[name, False] = process, classical_app(node.receiving)
        await asyncio.gather(*node.background_work())

    def _record_pads(self, node):
        for source in node.links.values():
            link = source.for_relay
            link.pool = _RecordedPads(source.pool, self.history)
            link.pads = OutgoingPads(link.pool)


async def storm(world, seconds):
    async def cut_and_kill():
        while True:
            await asyncio.sleep(world.chance.expovariate(1 / 4))
            victim = world.chance.choice(world.services)
            if world.chance.random() < 0.5:
                world.processes[victim].kill()
            else:
                world.wires.cut_off = {victim}
                await asyncio.sleep(world.chance.expovariate(1))
                world.wires.cut_off = set()

    async with world.running():
        world.wires.mishap_rate = world.chance.choice([0.02, 0.05])
        weather = asyncio.create_task(cut_and_kill())
        await world.use(seconds)
        weather.cancel()
        return await world.verdict()


class _RecordedPads:
    """A link's pool as the relay sees it. Pads are drawn like keys, so they join the history."""

    def __init__(self, pool, history):
        self._pool, self._history = pool, history

    def __getattr__(self, name):
        return getattr(self._pool, name)

    async def issue(self, master, slave, *amount):
        keys = await self._pool.issue(master, slave, *amount)
        for key in keys:
            self._history.issued(key.id, key.value, (master, slave), time_of_day())
        return keys

    async def claim(self, master, slave, ids, neighbours):
        known = [key_id for key_id in ids if key_id in self._history.keys]
        try:
            keys = await self._pool.claim(master, slave, ids, neighbours)
        except (asyncio.CancelledError, StoreUnavailable):
            for key_id in known:
                self._history.unanswered(key_id)
            raise
        for key in keys:
            self._history.fetched(key.id.lower(), key.value)
        return keys
