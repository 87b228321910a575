"""The networks of SNDlib and the Topology Zoo, as the package topohub has them."""

import json
import re
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import topohub

from measuring.commands import qkdnet, succeeding
from measuring.report import Report, table

_DATA = Path(topohub.__file__).with_name("data")
_DEMANDS = 200


def import_and_check(report: Report) -> None:
    def outcome(path: Path) -> str:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "network.yaml")
            for how, options in (("as it is", []), ("with --max-km 1000", ["--max-km", 1000])):
                if not (done := qkdnet("import", path, "--out", file, *options)).status:
                    return "FAILED" if qkdnet("check", file).status else f"passes `check` {how}"
                if done.status != 2 or not re.search("the limit is", done.remarks):
                    return "FAILED"
        return "is refused: dividing its spans needs over 200 nodes"

    paths = [*_DATA.glob("sndlib/*.json"), *_DATA.glob("topozoo/*.json")]
    with ThreadPoolExecutor(2) as threads:
        outcomes = Counter(threads.map(outcome, paths))
    table(("Outcome", "Networks"), outcomes.most_common())
    report.at_most("Topologies that fail for no stated limit", outcomes["FAILED"], "{:.0f}", 0)


def plan_germany50(report: Report) -> None:
    """Its 200 largest demands, scaled to half of what it can carry and to twice that."""
    graph = json.loads((source := _DATA / "sndlib/germany50.json").read_text())
    names = {str(node["id"]): f"{node['name']}-app" for node in graph["nodes"]}
    demands = graph["graph"]["demands"].items()
    largest = sorted(((size, a, b) for a, row in demands for b, size in row.items()), reverse=True)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        succeeding("import", source, "--max-km", 150, "--out", file := Path(folder, "n.json"))
        network, scale = json.loads(file.read_text()), 1.0
        for wanted_headroom in (None, 2, 0.5):
            network["demands"] = [
                {
                    "master": names[a],
                    "slave": names[b],
                    "bits_per_second": size * scale / (wanted_headroom or 1),
                }
                for size, a, b in largest[:_DEMANDS]
            ]
            file.write_text(json.dumps(network))
            plan = json.loads((done := succeeding("plan", file, "--json")).printed)
            if not all(link["key_rate_bps"] for link in plan["links"]):
                raise SystemExit("a link gives no key")
            if not wanted_headroom:
                scale = plan["headroom"]
                continue
            sizes = len(network["nodes"]), len(plan["links"]), len(plan["failures"])
            rows.append((*sizes, f"{plan['headroom']:.2f}", f"{done.seconds:.1f} s"))
            title = f"Plan of germany50, with a headroom of {wanted_headroom}"
            report.at_most(title, done.seconds, "{:.1f} s", 120, 10)
    table(("Nodes", "Links", "Failures", "Headroom", "Time"), rows)
