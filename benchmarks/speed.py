"""Measures qkdnet beside its peers, in one run. Run it with `./run benchmark speed`.

It prints Markdown, and exits with 1 if a required figure is missed.
"""

import platform
import sys

import psutil

from measuring import footprint, reconciliation, rounds, serial_share, serving
from measuring.sections import run_sections

SECTIONS = {
    "rate": rounds.rate,
    "scaling": rounds.scaling,
    "links": rounds.several_links,
    "serial": serial_share.serial_share,
    "qiskit": rounds.qiskit,
    "reconciliation": reconciliation.efficiency,
    "serving": serving.serving,
    "workers": serving.workers,
    "default": footprint.default_network,
    "memory": footprint.largest_blocks,
}


if __name__ == "__main__":
    print(f"{psutil.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    sys.exit(run_sections(__doc__, SECTIONS))
