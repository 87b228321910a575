"""The fixture, in a project of its own."""

import subprocess
import sys

NETWORK = """
nodes: {a: {saes: [x]}, b: {saes: [y]}}
links: [{between: [a, b], length_km: 60, pool_max_bits: 200000, unclaimed_max_bits: 60000}]
"""
SUITE = """
import pytest, qkdnet, httpx

def link(network, **changes):
    url, token = f"{network.manager_url}/api/links/a-b", network.manager_token
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.patch(url, json=changes, headers=headers, trust_env=False).json()

@pytest.mark.parametrize("turn", range(3))
def test_each_finds_it_clean_and_leaves_a_mess(qkd_network, turn):
    found = link(qkd_network)
    assert (found["fault"], found["eve"], found["length_km"]) == ("none", None, 60)
    with qkd_network.client("x") as x, qkd_network.client("y") as y:
        for master, slave, names in ((x, y, "yx"), (y, x, "xy")):
            keys = master.get_keys(names[0], number=100)
            assert slave.fetch_keys(names[1], [key.id for key in keys]) == keys
        qkd_network.cut_link()
        with pytest.raises(qkdnet.KeysUnavailable):
            while True:
                x.get_keys("y", number=10)
    link(qkd_network, eve={"fraction": 1}, length_km=300)
    qkd_network.inject("b", "hang")

class TestWithAWiderFixture:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def broken(qkd_network):
        qkd_network.cut_link("a-b")
        qkd_network.inject("a", 401)
        yield
        qkd_network.repair_link()
        qkd_network.clear_faults()

    @pytest.mark.parametrize("turn", range(2))
    def test_what_it_set_up_stays(self, qkd_network, turn):
        assert link(qkd_network)["fault"] == "fibre-cut"
        with pytest.raises(qkdnet.NotAuthorised):
            qkd_network.client("x").status("y")

def test_one_that_asks_for_it_late(request):
    request.getfixturevalue("qkd_network").inject("a", 500)

def test_a_mistake_is_a_value_error(qkd_network):
    assert qkd_network.client("x").status("y")
    assert link(qkd_network)["fault"] == "none"
    with pytest.raises(ValueError, match="there is no node 'c'"):
        qkd_network.inject("c")
"""


def run_pytest(folder, *options):
    (folder / "test_app.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "-q", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_each_test_finds_the_files_network_clean_and_stocked(tmp_path):
    (tmp_path / "net.yaml").write_text(NETWORK)
    (tmp_path / "pytest.ini").write_text("[pytest]\nqkd_network = net.yaml\n")
    assert "7 passed" in (printed := run_pytest(tmp_path)), printed


def test_a_mistake_in_the_file_is_named_without_a_traceback(tmp_path):
    (tmp_path / "net.yaml").write_text(NETWORK.replace("length_km", "lenght_km"))
    printed = run_pytest(tmp_path, "--qkd-network=net.yaml", "-x")
    assert "did you mean 'length_km'?" in printed
    assert "pytest_plugin.py" not in printed
