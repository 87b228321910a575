"""Positions, measured loss, names, data sheets and demands, in the network file."""

import json

import pytest

from harness import link, qkdnet
from qkdnet import Network, SettingsError, load_network, model
from qkdnet_core.settings.model import Position, patched
from qkdnet_core.settings.reading import SettingsFile

RATED = {"rated": {"key_rate_bps": 2000, "loss_db": 12}}
NODES = """\
nodes:
  graz: {saes: [enc], position: {lat: 47, lon: 15}}
  linz: {saes: [hub], position: {lat: 48, lon: 15}}
"""


def read(text):
    return SettingsFile(text.encode(), "n.yaml").validated(Network)


@pytest.mark.parametrize(
    ("near", "far", "km"),
    [((0, 0), (0, 90), 10_007.5), ((0, 179.5), (0, -179.5), 111.2), ((60, 0), (60, 1), 55.6)],
)
def test_the_distance_is_along_the_great_circle(near, far, km):
    near, far = (Position(lat=lat, lon=lon) for lat, lon in (near, far))
    assert near.fibre_km_to(far, detour_factor=1) == pytest.approx(km, abs=0.05)


@pytest.mark.parametrize(
    ("more", "km"),
    [("}]", 166.79), ("}]\ndetour_factor: 1", 111.19), (", length_km: 130}]", 130)],
)
def test_a_link_without_a_length_gets_one_from_its_nodes(more, km):
    assert read(f"{NODES}links: [{{between: [graz, linz]{more}").links[0].length_km == km


@pytest.mark.usefixtures("no_reach")
def test_a_measured_loss_stands_for_length_times_attenuation():
    measured = model({"length_km": 3, "loss_db": 10, "device.extra_loss_db": 2})
    assert measured["loss_db"] == 12
    assert measured["key_rate_bps"] == pytest.approx(model({"length_km": 60})["key_rate_bps"])


def test_a_new_length_replaces_a_measured_loss():
    assert patched(link(loss_db=30), {"length_km": 50}).total_loss_db == 10
    assert patched(link(loss_db=30), {"length_km": 50, "loss_db": 7}).total_loss_db == 7
    assert link(loss_db=30).of_length(50).total_loss_db == 10


@pytest.mark.parametrize(
    "beside", [{}, {"protocol": "bb84"}, {"block_bits": 1e6}, {"device.dead_time_ns": 30_000}]
)
@pytest.mark.usefixtures("no_reach")
def test_a_rated_device_gives_its_rate_at_its_loss(beside):
    found = model({"device": RATED, "loss_db": 12} | beside)
    assert found["key_rate_bps"] == pytest.approx(2000, rel=0.003)


def test_a_fit_is_made_once_so_that_later_noise_costs_key():
    fitted = link(device=RATED, loss_db=20)
    assert fitted.device.pulse_rate_hz == link(device=RATED, loss_db=3).device.pulse_rate_hz
    noisy = patched(fitted, {"device.misalignment": 0.02})
    assert noisy.device.pulse_rate_hz == fitted.device.pulse_rate_hz
    twice = patched(fitted, {"device.rated": {"key_rate_bps": 4000, "loss_db": 12}})
    assert twice.device.pulse_rate_hz == pytest.approx(2 * fitted.device.pulse_rate_hz, rel=1e-3)


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("links: [{between: [graz, linz]}, {between: [linz, graz]}]", "give it a `name`"),
        ("links: [{between: [graz, linz], name: x}, {between: [linz, graz], name: x}]", "id 'x'"),
        ("links: [{between: [graz, linz]}]\ndetour_factor: 10", "1,000 km is the limit"),
        (
            "links: [{between: [graz, linz], device: {rated: {key_rate_bps: 9, loss_db: 80}}}]",
            "gives no key at 80 dB",
        ),
        (
            "links: [{between: [graz, linz], device: {pulse_rate_hz: 1e9, "
            "rated: {key_rate_bps: 9, loss_db: 8}}}]",
            "given too",
        ),
        (
            "links: [{between: [graz, linz], device: {dead_time_ns: 1e6, "
            "rated: {key_rate_bps: 1e6, loss_db: 8}}}]",
            "no pulse rate gives",
        ),
        ("links: [{between: [graz, linz]}]\ndemands: [{master: enc, slave: hub}]", "exactly one"),
        (
            "links: [{between: [graz, linz]}]\ndemands: [{master: enc, slave: hbu, every_s: 1}]",
            "'hbu' is no SAE",
        ),
    ],
)
def test_a_mistake_is_refused_with_its_line(rest, words):
    with pytest.raises(SettingsError, match=f"n.yaml, line [45]: .*{words}"):
        read(NODES + rest)


def test_what_check_prints_is_the_same_network(tmp_path):
    (tmp_path / "n.yaml").write_text(
        f"{NODES}links:\n  - {{between: [graz, linz], loss_db: 14, device: {json.dumps(RATED)}}}\n"
        "  - {between: [linz, graz], name: spare, length_km: 20}\n"
        "demands: [{master: ENC, slave: hub, every_s: 60}]"
    )
    (tmp_path / "n.json").write_text(qkdnet("check", tmp_path / "n.yaml", "--json").stdout)
    first, second = (load_network(tmp_path / name) for name in ("n.yaml", "n.json"))
    assert [each.id for each in second.links] == ["graz-linz", "spare"]
    assert (second.demands[0].master, second.nodes) == ("enc", first.nodes)
    assert [(k.device, k.block_bits, k.total_loss_db) for k in second.links] == [
        (k.device, k.block_bits, k.total_loss_db) for k in first.links
    ]
