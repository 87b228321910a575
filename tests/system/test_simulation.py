"""The protocol, the pools and the relay together, under seeded faults."""

import asyncio
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, seeds
from qkdnet_core.settings.model import patched
from simulation.clock import simulate
from simulation.disks import CRASHES, Disk, NeverSyncs, random_fates
from simulation.network import CHAIN, World, provisioned, storm


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return provisioned(tmp_path_factory.mktemp("state"))


def weathered(seed, state, folder, disk=Disk, seconds=40):
    world = World(seed, state, folder, random_fates(seed, odds=40), disk)
    return world, simulate(seed, storm(world, seconds))


@pytest.mark.parametrize("seed", seeds(4))
def test_the_promises_hold_through_a_storm(state, tmp_path, seed):
    world, wrong = weathered(seed, state, tmp_path / "state")
    assert wrong == [], f"to replay it: QKDNET_SEEDS={seed} ./run test -k through_a_storm"
    assert world.wires.mishaps.total() > world.wires.mishaps[""]


def test_a_seed_gives_the_same_run_in_another_process(state, tmp_path):
    def story(name, hash_seed):
        script = "import sys, test_simulation as t; print(t.story(*sys.argv[1:]))"
        command = [sys.executable, "-c", script, state, tmp_path / name]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": "../support"}
        return subprocess.check_output(command, cwd=ROOT / "tests/system", env=environment)

    assert story("first", "1") == story("second", "2")


def story(state, folder):
    world, _ = weathered(0, Path(state), Path(folder), seconds=60)
    assert len(world.history.keys) > 20
    return world.writes, world.wires.mishaps, list(world.history.keys.values())


@pytest.mark.parametrize("seed", seeds(1))
def test_the_promises_hold_through_a_crash_at_every_write(state, tmp_path, seed):
    """From empty stores, through both links' first rounds, to a relayed key at its slave.

    A crash comes before or after its write by turns, and the next seed has them the other way.
    """

    async def first_key(world):
        async with world.running():
            await world.serve([("a", "c")])
            return await world.verdict([("a", "c")])

    for write in itertools.count():
        fate = CRASHES[(seed + write) % 2]
        world = World(seed // 2, state, tmp_path / str(write), [None] * write + [fate])
        assert simulate(seed // 2, first_key(world)) == [], f"QKDNET_SEEDS={seed}, write {write}"
        if not world.crashes:
            break
    assert write > 30


def test_a_store_that_forgets_its_last_write_is_caught(state, tmp_path):
    runs = (weathered(seed, state, tmp_path / str(seed), NeverSyncs, 15) for seed in range(10))
    assert any(wrong for _, wrong in runs)


@pytest.mark.parametrize("seed", seeds(2))
def test_the_promises_hold_while_stock_moves_between_the_halves(state, tmp_path, seed):
    """Each end in turn draws until it runs out, with no rounds, while messages and writes fail."""
    world = World(seed, state, tmp_path / "state")

    async def drain():
        async with world.running():
            await world.serve([("a", "b")])
            world.describe(*(patched(link, {"pace": "manual"}) for link in CHAIN.links))
            await asyncio.sleep(3)
            halves = [world.nodes[end].links["a-b"].pool.stock() for end in "ab"]
            world.wires.mishap_rate, world.fates, drawn = 0.05, random_fates(seed, odds=60), []
            for _ in range(200):
                keys = await world.draw(*"ab"[:: (-1) ** seed], size=8 * (min(halves) // 20))
                drawn += keys
                await (world.fetch(keys) if keys else asyncio.sleep(1))
            world.wires.mishap_rate, world.fates = 0.0, iter(())
            await asyncio.sleep(30)
            for key_id in {*drawn} & {*world.history.waiting()}:
                await world.fetch([key_id])
            return len(drawn)

    assert simulate(seed, drain()) > 22  # its own half holds 20
    assert [*world.complaints, *world.history.violations()] == []
