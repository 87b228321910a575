"""Tells from a run's samples whether the host, and not the network, set its figures."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qkdnet_lab.scenarios.results import Sample

_MOST_SECONDS_LOST, _WINDOW_SECONDS = 1.0, 10.0
_MOST_SECONDS_LATE = 1.0


class _Loss(NamedTuple):
    """Seconds of light, up to the time `at`."""

    at: float
    to_host: float
    to_delay: float


def signs_of_a_slow_host(samples: Sequence[Sample]) -> list[str]:
    """A link that its delay holds back has no time in hand, and loses some light to any host."""
    signs = [
        f"{link} lost {lost:.1f} s of light"
        for link, (lost, was_chiefly_the_hosts) in links_slowed(samples).items()
        if was_chiefly_the_hosts
    ]
    if (late := max((sample.late_s for sample in samples), default=0)) > _MOST_SECONDS_LATE:
        signs.append(f"the applications stood still for {late:.1f} s")
    return signs


def links_slowed(samples: Sequence[Sample]) -> dict[str, tuple[float, bool]]:
    """The light that each lost to the host, and whether its delay ever took less than that."""
    slowed = {}
    for link in samples[0].links if samples else ():
        losses = _losses(samples, link)
        if bad := [window for window in _windows(losses) if window.to_host > _MOST_SECONDS_LOST]:
            in_all = sum(loss.to_host for loss in losses)
            slowed[link] = in_all, any(window.to_host > window.to_delay for window in bad)
    return slowed


def unpaced_links(samples: Sequence[Sample]) -> list[str]:
    """They run as fast as the host lets them, by the user's choice."""
    paces = (pair for sample in samples for pair in sample.links.items())
    return list(dict.fromkeys(name for name, link in paces if link.pace == "max"))


def _losses(samples: Sequence[Sample], link: str) -> list[_Loss]:
    """Between one sample and the next. A node's counts start again when it does."""
    counts = [
        _Loss(sample.at_s, seen.lost_to_host_s, seen.lost_to_delay_s)
        for sample in samples
        if (seen := sample.links[link]).lost_to_host_s is not None
    ]
    return [
        later
        if later.to_host < earlier.to_host or later.to_delay < earlier.to_delay
        else _Loss(later.at, later.to_host - earlier.to_host, later.to_delay - earlier.to_delay)
        for earlier, later in itertools.pairwise(counts)
    ]


def _windows(losses: Sequence[_Loss]) -> Iterator[_Loss]:
    window: deque[_Loss] = deque()
    earlier = 0.0
    for loss in losses:
        window.append(loss)
        while window[0].at < loss.at - _WINDOW_SECONDS:
            window.popleft()
        # In a long run the samples are further apart than a window.
        share = min(1.0, _WINDOW_SECONDS / max(loss.at - earlier, 1e-9))
        yield _Loss(loss.at, *(share * sum(w[part] for w in window) for part in (1, 2)))
        earlier = loss.at
