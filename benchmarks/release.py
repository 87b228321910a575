"""Measures this checkout beside the last release. Run it with `./run benchmark release`.

It prints Markdown, and exits with 1 if a required figure is missed. `soak` takes over an hour.
"""

import sys

from measuring import footprint, relaying, rounds, serving
from measuring.sections import run_sections

SECTIONS = {
    "rate": rounds.rate_over_the_release,
    "relay": relaying.over_the_release,
    "fetching": serving.repeatable_fetches,
    "memory": footprint.chain_over_the_release,
    "mesh": relaying.largest_mesh,
    "soak": footprint.soak,
}

if __name__ == "__main__":
    sys.exit(run_sections(__doc__, SECTIONS))
