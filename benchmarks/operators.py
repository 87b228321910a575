"""An operator's questions: importing real topologies, planning, routing, and virtual time.

Run it with `./run benchmark operators`, and name sections to run only those.
"""

import argparse
import sys

from measuring import delivery, topologies
from measuring.report import Report

SECTIONS = {
    "topologies": topologies.import_and_check,
    "plan": topologies.plan_germany50,
    "routing": delivery.share_of_the_plan,
    "virtual": delivery.virtual_speed,
    "agreement": delivery.plan_virtual_and_live,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    names, report = parser.parse_args().sections or [*SECTIONS], Report()
    if unknown := set(names) - SECTIONS.keys():
        parser.error(f"there is no section {min(unknown)}")
    for name in names:
        print(f"\n## {name.capitalize()}", flush=True)
        SECTIONS[name](report)
    sys.exit(0 if report.summarise() else 1)
