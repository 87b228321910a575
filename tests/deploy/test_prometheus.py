"""The shipped configuration and alerts, with a real Prometheus."""

import json
import re
import shutil
import subprocess

import httpx
import pytest
from ruamel.yaml import YAML

from harness import ROOT, LocalNetwork, eventually, free_port, needs, two_nodes

ALERTS = ROOT / "deploy/qkdnet_deploy/monitoring/alerts.yml"
RULES = {rule["alert"]: rule for rule in YAML(typ="safe").load(ALERTS)["groups"][0]["rules"]}

# For each alert: its series, and their values a minute apart when it should fire and when not.
CASES = {
    "QkdServiceDown": {'up{job="qkdnet-services"}': ("0x40", "1x40")},
    "QkdKeysRefused": {'qkdnet_sae_refusals_total{call="enc_keys"}': ("0+1x40", "7x40")},
    "QkdLinkMakesNoKey": {
        'qkdnet_link_state{state="aborted"}': ("1 0 " * 20, "0x40"),
        'qkdnet_link_state{state="no-key"}': ("0 1 " * 20, "0x40"),
        'qkdnet_link_state{state="idle"}': ("0x40", "1x40"),
    },
    "QkdErrorRateHigh": {
        "qkdnet_link_qber": ("0.035x40", "0.01x40"),
        "qkdnet_link_qber_limit": ("0.04x40", "0.04x40"),
    },
    "QkdPoolRunningOut": {"qkdnet_pool_available_bits": ("6000-100x40", "6000-10x40")},
    "QkdKeyRequestsSlow": {
        'qkdnet_key_request_seconds_bucket{le="1.0"}': ("0+90x40", "0+100x40"),
        'qkdnet_key_request_seconds_bucket{le="3.0"}': ("0+100x40", "0+100x40"),
        'qkdnet_key_request_seconds_bucket{le="+Inf"}': ("0+100x40", "0+100x40"),
    },
    "QkdHostTooSlow": {"qkdnet_link_lost_to_host_seconds_total": ("0+30x40", "0+1x40")},
}


@pytest.mark.parametrize("alert", RULES)
def test_each_alert_fires_on_its_trouble_and_on_nothing_less(alert, tmp_path):
    needs(shutil.which("promtool"), "promtool")

    def case(which, firing):
        series = [{"series": s, "values": v[which].strip()} for s, v in CASES[alert].items()]
        count = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)'
        check = {"expr": count, "eval_time": "35m", "exp_samples": [{"value": firing}]}
        return {"interval": "1m", "input_series": series, "promql_expr_test": [check]}

    tests = {"rule_files": [str(ALERTS)], "tests": [case(0, 1), case(1, 0)]}
    (file := tmp_path / "tests.yml").write_text(json.dumps(tests))
    done = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_prometheus_scrapes_every_service_and_alerts_on_a_cut(tmp_path):
    needs(shutil.which("prometheus"), "Prometheus")
    with LocalNetwork(tmp_path, two_nodes(block_bits=1e5, pool_max_bits=1e5)) as network:
        config, address = network.state / "prometheus/prometheus.yml", f"127.0.0.1:{free_port()}"
        config.write_text(config.read_text().replace("15s", "1s"))
        command = ["prometheus", f"--config.file={config}", f"--web.listen-address={address}"]

        def query(expression):
            answer = httpx.get(
                f"http://{address}/api/v1/query", params={"query": expression}, trust_env=False
            )
            found = answer.json()["data"]["result"] if answer.is_success else []
            return [(series["metric"], float(series["value"][1])) for series in found]

        with subprocess.Popen([*command, f"--storage.tsdb.path={tmp_path}/data"]) as prometheus:
            try:
                eventually(lambda: [up for _, up in query("up")] == [1] * 4)
                for metric in {
                    m for r in RULES.values() for m in re.findall(r"qkdnet_\w+", r["expr"])
                }:
                    eventually(lambda metric=metric: query(metric))
                network.fetch(eventually(lambda: network.try_draw(number=3)))
                served = {("alice", "alice-app", "enc_keys"): 3, ("bob", "bob-app", "dec_keys"): 3}
                eventually(
                    lambda: (
                        served
                        == {
                            (s["node"], s["sae"], s["call"]): n
                            for s, n in query("qkdnet_sae_keys_total > 0")
                        }
                    )
                )
                assert query('qkdnet_key_request_seconds_count{node="bob"} == 1')

                network.patch(fault="fibre-cut")
                eventually(lambda: not network.try_draw("alice-2", number=100))
                eventually(lambda: query('ALERTS{alertname="QkdKeysRefused", sae="alice-2"}'))
                eventually(lambda: query('ALERTS{alertname="QkdLinkMakesNoKey", link="alice-bob"}'))
            finally:
                prometheus.terminate()
