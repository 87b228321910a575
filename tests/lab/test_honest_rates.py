"""Planned rates are net of authentication, and count a setting or name it as left out."""

import json
import statistics
import time

import pytest

import qkdnet as api
from harness import link, qkdnet
from qkdnet_core.rounds.transcript import Transcript
from qkdnet_lab.planning.simulation import simulate

PER_MESSAGE = {"auth": "wegman-carter", "auth_schedule": "per-message"}


def test_a_round_that_spends_more_than_it_makes_has_no_rate():
    settings = {"block_bits": 2e4, "auth_schedule": "per-message"}
    (record,) = api.sweep({"auth": ["wegman-carter"]}, settings, seed=1)
    net = record["secret_bits"] - record["auth_key_bits"]
    assert record["secret_bits"] > 0 > net
    assert record["key_rate_bps"] == pytest.approx(net / record["modelled_seconds"])
    assert record["bits_per_pulse"] == pytest.approx(net / record["pulses"])
    found = api.model(settings | PER_MESSAGE)
    assert (found["key_rate_bps"], found["bits_per_pulse"], found["reach_km"]) == (0, 0, 0)
    assert "its tags use up" in found["reason"]


@pytest.mark.parametrize("schedule", ["once", "per-stage"])
def test_the_model_takes_off_just_the_pads_that_a_round_spends(schedule):
    settings = {"block_bits": 2e4, "auth_schedule": schedule}
    (record,) = api.sweep({"auth": "wegman-carter"}, settings, seed=1)
    paid, free = api.model(settings | {"auth": "wegman-carter"}), api.model(settings)
    assert paid["auth_key_bits"] == record["auth_key_bits"] > 0
    lost = (free["key_rate_bps"] - paid["key_rate_bps"]) * paid["round_seconds"]
    assert lost == pytest.approx(record["auth_key_bits"])
    assert paid["reach_km"] < free["reach_km"]


@pytest.mark.parametrize(
    "settings",
    [
        PER_MESSAGE,
        PER_MESSAGE | {"length_km": 120},  # many trains
        PER_MESSAGE | {"protocol": "e91"},
    ],
)
@pytest.mark.usefixtures("no_reach")
def test_the_model_expects_the_messages_that_real_rounds_send(settings):
    """Each is a mean over 32 rounds or trials."""
    settings = settings | {"block_bits": 2e5}
    values = [record["auth_key_bits"] for record in api.sweep({}, settings, repetitions=32, seed=1)]
    sigma = statistics.stdev(values) * (2 / 32) ** 0.5
    assert api.model(settings)["auth_key_bits"] == pytest.approx(
        statistics.fmean(values), abs=5 * sigma
    )


def test_delay_sets_the_rate_once_distilling_outlasts_the_light():
    near, far = api.sweep({"classical_delay_ms": [1, 1000]}, seed=1)
    assert near["key_rate_bps"] == pytest.approx(near["secret_bits"] / near["modelled_seconds"])
    # Two rounds run at once. Each has a trip to compare pools, and three trains in place of one.
    assert far["key_rate_bps"] == pytest.approx(far["secret_bits"] / (far["round_trips"] + 3))


@pytest.mark.parametrize("fault", ["fibre-cut", "classical-cut", "tamper"])
@pytest.mark.usefixtures("no_reach")
def test_a_link_with_a_fault_has_no_rate(fault):
    found, (record,) = api.model({"fault": fault}), api.sweep({"fault": fault}, seed=1)
    assert (found["key_rate_bps"], record["key_rate_bps"]) == (0, 0)
    assert fault in found["reason"]


# For each setting, a value at which it would matter, and the settings that it matters beside.
MATTER = {
    "backend": (
        "qiskit",
        {"protocol": "bb84", "block_bits": 1e5, "length_km": 10, "device": "metro"},
    ),
    "protocol": ("bbm92", {}),
    "length_km": (50, {}),
    "loss_db": (10, {}),
    "auth": ("sphincs-shake-256s", {}),
    "auth_schedule": ("per-stage", {"auth": "wegman-carter"}),
    "pace": ("manual", {}),
    "block_bits": (1e5, {}),
    "epsilon_secret": (1e-20, {}),
    "reconciliation": ("efficient", {}),
    "pool_max_bits": (1024, {}),
    "auth_reserve_bits": (1024, PER_MESSAGE),
    "classical_delay_ms": (1000, {}),
    "device": ("gys", {}),
    "intensities": ([0.3, 0.1, 0], {}),
    "intensity_probabilities": ([0.2, 0.2, 0.6], {}),
    "key_basis_probability": (0.5, {}),
    "state_overlap": (0.5, {"protocol": "b92"}),
    "mean_pairs": (0.01, {"protocol": "bbm92"}),
    "send_probability": (0.01, {"protocol": "twin-field"}),
    "phase_slice_deg": (5, {"protocol": "twin-field"}),
    "modulation_variance": (2, {"protocol": "cv"}),
    "disclosed_share": (0.5, {"protocol": "cv"}),
    "orbit": ({}, {}),
    "raman": ({"launch_dbm": -10}, {}),
    "noise_model": ('{"errors": []}', {"backend": "qiskit"}),
    "eve": ("cloner", {}),
    "fault": ("tamper", {}),
}
# Two are for a study, the last is for a back end that is named, and the rest change no rate.
OTHERS = {
    "outside",
    "profile",
    "max_flips",
    "between",
    "name",
    "unclaimed_max_bits",
    "key_ttl_s",
    "accept_bound",
    "qubits_per_circuit",
}


@pytest.mark.parametrize("name", sorted(api.Link.model_fields.keys() - OTHERS))
@pytest.mark.usefixtures("no_reach")
def test_every_setting_is_counted_or_named(name):
    value, beside = MATTER[name]
    usual, changed = api.model(beside), api.model(beside | {name: value})
    named = [setting for setting in changed["left_out"] if setting not in usual["left_out"]]
    assert named == ([name] if changed["key_rate_bps"] == usual["key_rate_bps"] else [])


@pytest.mark.usefixtures("no_reach")
def test_the_pace_changes_no_planned_figure_though_real_time_costs_more_pads():
    settings = PER_MESSAGE | {"length_km": 140, "block_bits": 2e5}
    paces = ["realtime", "max"]
    assert [api.model(settings | {"pace": pace})["key_rate_bps"] for pace in paces] == [0, 0]
    assert all(r["key_rate_bps"] < 0 for r in api.sweep({"pace": paces}, settings, seed=1))


def test_a_sweep_names_what_a_round_in_one_process_ignores():
    settings = PER_MESSAGE | {"pace": "max", "reconciliation": "efficient", "pool_max_bits": 512}
    (record,) = api.sweep({"block_bits": 2e4}, settings | {"eve.fraction": 0}, seed=1)
    assert record["left_out"] == "auth_reserve_bits; pace; pool_max_bits"


def test_waiting_for_the_host_is_no_part_of_a_links_rate(monkeypatch):
    write = Transcript.write

    def held_up(transcript, message):
        time.sleep(0.01)
        return write(transcript, message)

    monkeypatch.setattr(Transcript, "write", held_up)
    result = simulate(link(block_bits=2e4), 1)
    record = result.record
    assert 0 < record.cpu_seconds < record.wall_seconds - 0.02 * record.round_trips
    seconds = max(record.modelled_seconds, record.cpu_seconds)
    assert result.rates["link_rate_bps"] == pytest.approx(record.secret_bits / seconds)


def test_both_ends_signing_is_part_of_a_links_rate():
    result = simulate(link(block_bits=2e4, auth="sphincs-sha2-128f", auth_schedule="per-stage"), 1)
    assert result.record.cpu_seconds > result.record.signing_seconds > 0


def test_the_commands_show_net_rates(tmp_path):
    described = {"between": ["a", "b"], "block_bits": 2e4, **PER_MESSAGE}
    (tmp_path / "n.json").write_text(
        json.dumps({"nodes": {"a": {}, "b": {}}, "links": [described]})
    )
    shown = {c: qkdnet(c, "n.json", cwd=tmp_path).stdout for c in ("check", "model", "simulate")}
    assert "no key is expected: a round makes" in shown["check"]
    assert "no key: a round makes" in shown["model"]
    assert "Link rate    -" in shown["simulate"]
