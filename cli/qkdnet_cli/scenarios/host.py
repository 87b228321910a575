"""Tells from a run's samples whether the host, and not the network, set its figures."""

import itertools
from collections import deque
from collections.abc import Sequence

from qkdnet_cli.scenarios.results import Sample

_MOST_SECONDS_LOST, _WINDOW_SECONDS = 1.0, 10.0
_MOST_SECONDS_LATE = 1.0


def signs_of_a_slow_host(samples: Sequence[Sample]) -> list[str]:
    signs = []
    for link in samples[0].links if samples else ():
        losses = _losses(samples, link)
        if _most_in_a_window(losses) > _MOST_SECONDS_LOST:
            signs.append(f"{link} lost {sum(lost for _, lost in losses):.1f} s of light")
    if (late := max((sample.late_s for sample in samples), default=0)) > _MOST_SECONDS_LATE:
        signs.append(f"the applications stood still for {late:.1f} s")
    return signs


def unpaced_links(samples: Sequence[Sample]) -> list[str]:
    """They run as fast as the host lets them, by the user's choice."""
    paces = (pair for sample in samples for pair in sample.links.items())
    return list(dict.fromkeys(name for name, link in paces if link.pace == "max"))


def _losses(samples: Sequence[Sample], link: str) -> list[tuple[float, float]]:
    """As (time, seconds lost). A node's count starts again when it does."""
    counts = [(s.at_s, n) for s in samples if (n := s.links[link].lost_to_host_s) is not None]
    return [
        (at, later - earlier if later >= earlier else later)
        for (_, earlier), (at, later) in itertools.pairwise(counts)
    ]


def _most_in_a_window(losses: Sequence[tuple[float, float]]) -> float:
    window: deque[tuple[float, float]] = deque()
    most = 0.0
    for at, lost in losses:
        window.append((at, lost))
        while window[0][0] < at - _WINDOW_SECONDS:
            window.popleft()
        most = max(most, sum(lost for _, lost in window))
    return most
