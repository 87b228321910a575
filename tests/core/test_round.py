"""Whole rounds in one process, through the state machines that the nodes drive."""

import dataclasses
import functools
import gc
import itertools
import random
import weakref

import pytest

from harness import BlockEnd, link, within_five_sigma
from pool_ends import secret
from qkdnet_core.auth.methods import Authenticated
from qkdnet_core.physics.finite_key import binary_entropy
from qkdnet_core.physics.knowledge import Knowledge
from qkdnet_core.physics.tuning import plan_for_exchange, tuned_plan
from qkdnet_core.rounds import correction, messages
from qkdnet_core.rounds.bound import Bound
from qkdnet_core.rounds.keys import ReconciledKey, SecretKey, VerifiedKey
from qkdnet_core.rounds.quantum import Clicks
from qkdnet_core.rounds.sender import Sender
from qkdnet_core.rounds.waits import Reply
from qkdnet_core.settings.model import patched
from qkdnet_lab.planning import simulation
from qkdnet_lab.planning.simulation import simulate


def test_the_default_link_gives_equal_keys():
    result = simulate(link(), seed=1, wire=(wire := BlockEnd()))
    record = result.record
    assert (record.outcome, record.sifted_bits, result.keys_match) == ("key", 1_000_000, True)
    assert record.secret_bits == result.receiver.key.length > 300_000
    assert within_five_sigma(
        int.from_bytes(result.sender.key.packed).bit_count(), record.secret_bits, 0.5
    )
    assert within_five_sigma(
        record.sifted_bits,
        wire.pulses,
        record.detections / record.pulses * record.key_basis_probability**2,
    )
    assert sum(record.stage_seconds.values()) == pytest.approx(record.wall_seconds)


@pytest.mark.parametrize(
    "settings",
    [{"block_bits": 1e4}, {}, {"protocol": "b92"}, {"profile": "zhao"}, {"protocol": "bbm92"}],
)
def test_a_record_counts_all_the_light_that_the_channel_carried(settings, monkeypatch):
    honest, trains = simulation.measure, []

    def counting(link, train, *rest):
        measured = honest(link, train, *rest)
        trains.append((train.pulses, measured.clicks.count))
        return measured

    monkeypatch.setattr(simulation, "measure", counting)
    record = simulate(link(**settings), seed=1).record
    assert (record.pulses, record.detections) == tuple(map(sum, zip(*trains, strict=True)))
    assert record.modelled_seconds == record.pulses / 5e7


def test_a_seed_repeats_a_round_and_no_seed_does_not():
    keys = [simulate(link(block_bits=20_000), seed).sender.key for seed in (1, 1, 2, None, None)]
    assert keys[0] == keys[1]
    assert len(set(keys)) == 4


@pytest.mark.parametrize("percent", [1, 2, 3, 4, 5])
def test_cascade_is_efficient_when_the_error_rate_is_not_the_one_tuned_for(percent):
    """Eve raises the rate from the model's 1%, and a round knows nothing of earlier ones."""
    result = simulate(link(protocol="bb84", eve={"fraction": (percent - 1) / 24.5}), seed=percent)
    record = result.record
    assert result.keys_match
    assert within_five_sigma(record.qber * 1e6, 1e6, percent / 100 + 4e-6)
    assert 1 < record.leaked_bits / (1e6 * binary_entropy(record.qber)) <= 1.2


@pytest.mark.parametrize(
    "settings", [{}, {"protocol": "bb84"}, {"backend": "qiskit", "block_bits": 3000}]
)
def test_full_interception_shows_a_quarter_of_errors_and_gives_no_key(settings):
    tapped = link(eve={"attack": "intercept-resend", "fraction": 1}, **settings)
    result = simulate(tapped, seed=3)
    record = result.record
    assert (record.outcome, record.secret_bits, record.leaked_bits) == ("no-key", 0, 0)
    assert result.sender.key is result.receiver.key is None
    assert "too high" in record.reason
    tests = sum(i.test_clicks for i in record.intensities)
    assert within_five_sigma(record.qber * tests, tests, 0.25 + tapped.device.misalignment / 2)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"block_bits": 1000}, "a larger block_bits may"),
        ({"block_bits": 2000, "epsilon_secret": 1e-50}, "block_bits or epsilon_secret"),
        ({"fault": "fibre-cut"}, "the fibre may be cut"),
        ({"fault": "fibre-cut", "backend": "qiskit"}, "the fibre may be cut"),
        ({"length_km": 1000}, "almost no light"),
        (
            {"length_km": 1000, "device": {"preset": "ideal", "attenuation_db_per_km": 100}},
            "almost no light",
        ),
        ({"block_bits": 256, "key_basis_probability": 0.999}, "no click fell in the test basis"),
    ],
)
def test_a_round_without_key_says_why(settings, reason):
    record = simulate(link(**settings), seed=4).record
    assert (record.outcome, record.signatures) == ("no-key", 2)
    assert reason in record.reason


@pytest.mark.parametrize(
    "settings",
    [{}, {"protocol": "bb84"}, {"device": {"preset": "ideal"}}, {"device": {"preset": "gys"}}],
)
@pytest.mark.parametrize("bits", [8, 256, 20_000])
def test_an_exchange_gives_at_least_the_bits_asked(settings, bits):
    plan = plan_for_exchange(link(**settings), bits)
    assert all(
        simulate(link(**settings), seed, plan).record.secret_bits >= bits for seed in range(5)
    )


def test_the_receivers_key_rests_on_his_own_measurements(monkeypatch):
    """Randomising his key-basis outcomes leaves the test basis clean, and must spoil the round."""
    honest = simulation.measure

    def scrambled(*arguments):
        clicks = (measured := honest(*arguments)).clicks
        noise = simulation.seeded_randomness(0, "noise")(len(clicks.bits))
        bits = bytes(
            b ^ n & k for b, n, k in zip(clicks.bits, noise, clicks.key_basis, strict=True)
        )
        return measured._replace(clicks=Clicks(clicks.count, clicks.slots, clicks.key_basis, bits))

    monkeypatch.setattr(simulation, "measure", scrambled)
    result = simulate(link(block_bits=20_000), seed=5)
    assert result.record.test_qber < 0.03
    assert result.sender.key is result.receiver.key is None


def test_verification_catches_one_bit_left_wrong(monkeypatch):
    flips = itertools.count()  # the receiver's key comes first

    def off_by_one(packed, length):
        return ReconciledKey(bytes([packed[0] ^ next(flips)]) + packed[1:], length)

    monkeypatch.setattr(correction, "ReconciledKey", off_by_one)
    result = simulate(link(block_bits=20_000), seed=6)
    assert (result.record.outcome, result.receiver.key) == ("no-key", None)
    assert "still differed" in result.record.reason


def test_the_receiver_refuses_a_key_longer_than_the_bound(monkeypatch):
    honest = Bound.length
    monkeypatch.setattr(Bound, "length", lambda *counts: honest(*counts) + 2)
    result = simulate(link(block_bits=20_000), seed=7)
    assert (result.record.outcome, result.receiver.key) == ("aborted", None)
    assert "longer key" in result.record.reason


def test_no_bound_can_stretch_a_block(monkeypatch):
    chosen = link(protocol="bb84", block_bits=2000)
    plan = tuned_plan(chosen)
    monkeypatch.setattr(chosen.rules, "secret_bits", lambda plan, evidence: 2001)
    result = simulate(chosen, 1, plan)
    assert result.sender.key is result.receiver.key is None
    assert "longer than its block" in result.record.reason


def test_no_repr_shows_key():
    key = simulate(link(block_bits=20_000), seed=8).sender.key
    assert repr(key) == f"SecretKey(length={key.length})"


def test_the_efficient_setting_discloses_less_and_so_gives_more_key():
    fast, efficient = (
        simulate(link(reconciliation=name), seed=1) for name in ("fast", "efficient")
    )
    record = efficient.record
    assert efficient.keys_match
    assert record.leaked_bits < 1.06 * record.sifted_bits * binary_entropy(record.qber)
    assert record.secret_bits > fast.record.secret_bits
    assert record.round_trips > fast.record.round_trips


def test_a_large_blocks_detections_come_in_parts_and_only_the_last_is_tagged():
    kinds = []

    def listen(frame):
        kinds.append(messages.KINDS[frame[1]])
        return frame

    large = link(block_bits=5_000_000, auth_schedule="per-stage")
    result = simulate(large, seed=1, wire=listen)
    assert (result.keys_match, result.record.signatures) == (True, 6)
    assert kinds.count(messages.SomeDetections) >= 2
    assert kinds.count(messages.Detections) == 1

    def change_a_part(frame):
        is_part = messages.KINDS[frame[1]] is messages.SomeDetections
        return frame[:-9] + bytes([frame[-9] ^ 1]) + frame[-8:] if is_part else frame

    assert "authentication failed" in simulate(large, seed=1, wire=change_a_part).record.reason


def test_a_receiver_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        result = simulate(link(block_bits=20_000), seed=1)
        receiver = weakref.ref(result.receiver._side)
        del result
        assert receiver() is None
    finally:
        gc.enable()


def test_only_a_check_that_has_passed_gives_the_next_kind_of_key():
    for kind in (VerifiedKey, SecretKey):
        with pytest.raises(TypeError, match="only from the stage before"):
            kind(bytes(8), 64)
    with pytest.raises(TypeError, match="only a tag that verifies"):
        Authenticated(None)
    with pytest.raises(TypeError, match="only from the stage before"):
        dataclasses.replace(secret(bytes(8)), packed=b"made up!")

    key = ReconciledKey(bytes(8), 64)
    assert key.verified(b"own", b"other") is None
    with pytest.raises(TypeError, match="needs proof"):
        key.verified(b"own", b"own").amplify(bytes(9), 8, proof=True)


@pytest.mark.parametrize(
    ("settings", "outcome", "cause"),
    [
        ({}, "key", None),
        ({"eve": "intercept-resend"}, "no-key", "no-secret-left"),
        ({"fault": "fibre-cut"}, "no-key", "no-signal"),
        ({"fault": "classical-cut"}, "aborted", "unreachable"),
        (
            {"auth": "wegman-carter", "auth_schedule": "per-message", "auth_reserve_bits": 1024},
            "aborted",
            "reserve-dry",
        ),
        (
            {"profile": "mono-auth", "block_bits": 256, "device.misalignment": 0.04},
            "no-key",
            "keys-differ",
        ),
    ],
)
def test_a_record_gives_its_cause_as_a_code(settings, outcome, cause):
    record = simulate(patched(link(block_bits=20_000), settings), seed=1).record
    assert (record.outcome, record.cause) == (outcome, cause)


def test_the_parties_neither_hold_nor_sign_what_only_the_channel_knows():
    quiet = link(block_bits=20_000)
    tapped = patched(quiet, {"eve.fraction": 0.01, "fault": "fibre-cut", "pool_max_bits": 1024})
    assert tapped.digest == quiet.digest != patched(quiet, {"epsilon_secret": 1e-9}).digest
    assert not hasattr(simulate(tapped, seed=1).sender._context.link, "eve")
    seen = tapped.as_nodes_see_it()
    assert (seen.eve, seen.fault, seen.pool_max_bits) == (None, "none", 1024)
    assert patched(quiet, {"fault": "tamper"}).as_nodes_see_it().fault == "tamper"


def test_the_sender_says_what_she_waits_for(monkeypatch):
    waits, step = [], Sender.step

    def watched(sender, awaited):
        wait = step(sender, awaited)
        waits.append(messages.KINDS[wait.frame[1]] if isinstance(wait, Reply) else type(wait))
        return wait

    monkeypatch.setattr(Sender, "step", watched)
    assert simulate(link(protocol="bbm92", length_km=0, block_bits=20_000), seed=1).keys_match
    assert [kind.__name__ for kind in dict.fromkeys(waits)] == [
        *("Open", "Sent", "OwnOutcomes", "RoomToDistil", "Announce", "Sifted", "Parities"),
        *("SettledPool", "Verify", "Finish", "NoneType"),
    ]


def test_eve_is_credited_only_with_the_part_of_a_round_that_she_saw():
    known = Knowledge()
    known.add({1: (500, 0), 2: (0, 500)}, clicks=2000)
    known.add({}, clicks=6000)
    assert known.fields(4000, 8000) == {"eve_bits": 1000, "eve_guess_rate": 0.625}


def test_the_source_of_hash_seeds_gives_only_what_the_wire_shows(monkeypatch):
    drawn, frames, context = [], [], simulation.RoundContext

    def public_bytes(size):
        drawn.append(random.Random(len(drawn)).randbytes(size))
        return drawn[-1]

    monkeypatch.setattr(
        simulation, "RoundContext", functools.partial(context, hash_seeds=public_bytes)
    )
    result = simulate(link(), seed=1, wire=lambda frame: frames.append(frame) or frame)
    assert result.keys_match
    assert [any(seed in frame for frame in frames) for seed in drawn] == [True, True]
