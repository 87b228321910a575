"""`qkdnet model`, sweeps, and links that change with time."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import qkdnet as api
from harness import ROOT, BlockEnd, link, qkdnet, within_five_sigma
from qkdnet_cli.commands import planning as commands
from qkdnet_core.physics.conditions import at
from qkdnet_core.physics.expectation import expectation
from qkdnet_core.physics.tuning import tuned_plan
from qkdnet_lab.planning import progress
from qkdnet_lab.planning.expected_round import expected_round
from qkdnet_lab.planning.simulation import simulate


def test_the_asymptotic_reach_with_the_gys_parameters_is_142_km():
    (found,) = json.loads(qkdnet("model", "--set", "device.preset=gys", "--json").stdout)
    assert abs(found["asymptotic_reach_km"] - 142) < 1
    assert found["reach_km"] < found["asymptotic_reach_km"]


def test_real_rounds_give_key_within_the_reach_and_none_beyond():
    reach = api.model()["reach_km"]
    records = api.sweep({"length_km": [reach - 5, reach + 5]}, seed=1)
    assert [record["outcome"] for record in records] == ["key", "no-key"]


@pytest.mark.parametrize("block_bits", [1e4, 2e4, 1e5])
def test_the_key_dwindles_to_nothing_at_the_reach_and_the_tuning_does_not_lose_it(block_bits):
    reach = api.model({"block_bits": block_bits})["reach_km"]
    last, before = (
        expected_round(link(block_bits=block_bits, length_km=reach - km)).secret_bits
        for km in (0.1, 1.1)
    )
    assert 0 < last < before - last  # at that slope it ends within a kilometre


@pytest.mark.parametrize("protocol", ["decoy-bb84", "bbm92", "b92"])
def test_the_model_counts_the_light_that_a_small_round_sends(protocol):
    """One train does, but for a chance of three sigma, and its length is no matter of chance."""
    settings = {"protocol": protocol, "block_bits": 1e4}
    found, (record,) = api.model(settings), api.sweep({}, settings, seed=1)
    assert found["block_seconds"] * 5e7 == pytest.approx(record["pulses"], abs=1)
    assert record["key_rate_bps"] * found["block_seconds"] == pytest.approx(
        record["secret_bits"] + record["study_bits"], abs=1
    )


def test_a_sweep_drops_into_pandas_and_a_seed_repeats_it():
    points = {"eve.fraction": np.linspace(0, 1, 3), "protocol": ["bb84", "e91"]}
    first, second = (
        pd.DataFrame(
            api.sweep(points, {"block_bits": 2e4, "eve": "breidbart"}, repetitions=2, seed=1)
        )
        for _ in range(2)
    )
    assert len(first) == first.round_id.nunique() == 12
    assert first.groupby("eve.fraction").qber.mean().is_monotonic_increasing
    assert first[first.protocol == "e91"].chsh.notna().all()
    assert first.pulses.equals(second.pulses)
    assert first[first["eve.fraction"] == 1].eve_guess_rate.min() > 0.8


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"device.dead_time_ns": -1}, "device.dead_time_ns: must be from 0 to 1000000 ns"),
        ({"device.afterpulse_probability": 4}, "must be from 0 to 0.5, as a fraction"),
        ({"length_km": 1e4}, "must be from 0 to 1000 km"),
        ({"eve": {"attack": "cloner", "angle_deg": 100}}, "from 0 to 90 degrees"),
        ({"device.drift.loss_db": 300}, "from 0 to 200 dB"),
        ({"device.receiver_efficiency": 0}, "above 0 and at most 1"),
        ({"device.loss_table": [[0, 1], [5, 2], [5, 3]]}, "later than 5 s"),
        ({"protocol": "bb84", "eve": "beam-splitting"}, "needs the laser pulses"),
        ({"protocol": "e91", "device.dead_time_ns": 10}, "not modelled for entangled pairs"),
        ({"protocol": "sixstate"}, "did you mean 'six-state'"),
        ({"state_overlap": 0.5}, "only to b92"),
    ],
)
def test_impossible_settings_are_refused_with_their_range_and_unit(settings, words):
    with pytest.raises(api.SettingsError, match=words):
        api.model(settings)


def test_a_preset_brings_its_published_decoy_settings():
    plan = tuned_plan(link(device="garcia-cid"))
    assert (plan.intensities, plan.intensity_probabilities) == ((0.45, 0.225, 0), (0.2, 0.6, 0.2))
    assert link(device="garcia-cid", protocol="bb84").intensities is None
    # Lim et al.'s 4% of afterpulses add about two points to their 0.5% of misalignment.
    assert round(api.model({"device": "lim"})["qber"], 3) == 0.025


def test_extra_loss_is_as_good_as_fibre():
    near, far = (
        api.model({"length_km": 0, "device.extra_loss_db": 10}),
        api.model({"length_km": 50}),
    )
    assert near["key_rate_bps"] == pytest.approx(far["key_rate_bps"])


def test_loss_and_alignment_follow_the_table_and_the_drift():
    drift = {"period_s": 40, "misalignment": 0.02, "loss_db": 1}
    changing = link(device={"loss_table": [[0, 10], [10, 0], [80, 0]], "drift": drift})
    for seconds, loss, misalignment in [
        (0, 10, 0.01),
        (20, 1, 0.03),
        (90, 0.5, 0.02),
        (120, 0, 0.01),
    ]:
        device = at(changing, seconds).device
        assert (device.extra_loss_db, device.misalignment) == pytest.approx((loss, misalignment))


def test_rounds_and_their_tuning_follow_a_satellite_pass():
    (satellite,) = api.load_network(ROOT / "examples/satellite.yaml").links
    low, gone = (simulate(satellite, 1, at_seconds=s).record for s in (5, 110))
    high = simulate(satellite, 1, wire=(wire := BlockEnd()), at_seconds=50).record
    assert (low.outcome, high.outcome, gone.outcome) == ("key", "key", "no-key")
    assert low.intensities[0].probability != high.intensities[0].probability
    plan = tuned_plan(satellite, 50)
    middle = expectation(at(satellite, 50 + high.modelled_seconds / 2), plan)
    assert within_five_sigma(high.sifted_bits, wire.pulses, plan.block_bits / middle.block_pulses)
    assert low.pulses > 4 * high.pulses


def test_a_sweep_of_time_follows_a_satellite_pass():
    (satellite,) = api.load_network(ROOT / "examples/satellite.yaml").links
    low, high, gone = api.sweep({"at_seconds": np.array([5, 50, 110])}, satellite, seed=1)
    assert [(r["at_seconds"], r["link_seconds"]) for r in (low, high)] == [(5, 5), (50, 50)]
    assert high["modelled_key_rate_bps"] > 4 * low["modelled_key_rate_bps"] > 0
    assert gone["outcome"] == "no-key"


@pytest.mark.parametrize("moment", [-1, float("nan"), "noon"])
def test_a_sweep_refuses_an_impossible_moment(moment):
    with pytest.raises(api.SettingsError, match="at_seconds: must be 0 s or more"):
        api.sweep({"at_seconds": [0, moment]})


def test_the_example_runs():
    printed = subprocess.check_output([sys.executable, ROOT / "examples/sweep.py"], text=True)
    assert printed.count("b/s measured") == 6


@pytest.mark.parametrize("page", ["planning", "channel"])
def test_the_docs_python_runs(tmp_path, page):
    for block in (ROOT / f"docs/{page}.md").read_text().split("```python\n")[1:]:
        subprocess.run([sys.executable, "-c", block.split("```")[0]], cwd=tmp_path, check=True)


def test_the_model_takes_a_table_and_says_what_it_leaves_out():
    table = "device.loss_table=[[0, 3], [10, 5]]"
    shown = qkdnet("model", "--set", table, "--set", "eve=cloner", "--at", 10 - 1e-9).stdout
    assert "25 km, 10.0 dB" in shown
    assert re.search(r"Left out +eve", shown)


def test_a_sweep_checks_its_noise_model_first_and_takes_a_lone_value():
    unusable = {"backend": "qiskit", "noise_model": '{"errors": [{"type": "other"}]}'}
    with pytest.raises(api.SettingsError, match=r"noise_model: .*qerror or roerror"):
        api.sweep({"length_km": 10}, unusable)


def shares_shown(text, title):
    return [int(share) for share in re.findall(rf"{title}: +(\d+)%", text)]


def test_slow_work_shows_its_progress_and_quick_work_nothing(monkeypatch, capsys, tmp_path):
    points, link = {"length_km": [0, 1]}, {"block_bits": 2e4, "device": {"dead_time_ns": 1e4}}
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1e6)
    api.sweep(points, link)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    api.sweep(points, link, progress=False)
    assert tuple(capsys.readouterr()) == ("", "")

    slow = {"between": ["a", "b"], "protocol": "b92", **link}
    (file := tmp_path / "slow.json").write_text(
        json.dumps({"nodes": {"a": {}, "b": {}}, "links": [slow]})
    )
    for title, work in (
        ("Sweeping 2 rounds", lambda: api.sweep(points, {"protocol": "b92", **link})),
        ("Simulating a round", lambda: commands.simulate(file, as_json=True)),
        ("Modelling alice-bob", lambda: api.model({"protocol": "bb84"})),
    ):
        work()
        printed = capsys.readouterr()
        shares = shares_shown(printed.err, title)
        assert (shares == sorted(shares), len(set(shares)) > 10, shares[-1] > 90) == (True,) * 3
        assert title not in printed.out


def test_simulate_takes_settings_as_model_does():
    changes = ("--set", "protocol=bb84", "--set", "block_bits=1e4")
    record = json.loads(qkdnet("simulate", *changes, "--json").stdout)
    assert (record["protocol"], record["sifted_bits"]) == ("bb84", 10_000)
    refused = qkdnet("simulate", "--set", "protocol=bb85")
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)


def test_a_path_in_place_of_a_link_is_refused_with_the_remedy():
    with pytest.raises(api.SettingsError, match="load_network"):
        api.sweep({}, "examples/satellite.yaml")
