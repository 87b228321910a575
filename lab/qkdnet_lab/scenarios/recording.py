"""Counts a load's requests and keys, in memory that does not grow with the run."""

import hashlib
import math
import re
from collections import Counter

from qkdnet_lab.scenarios.definition import Scenario
from qkdnet_lab.scenarios.results import LoadResult

_MOST_INTERVALS = 180
_ROUND_INTERVALS = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600)
_MOST_REASONS, OTHER_REASONS = 20, "other reasons"
_KEYS_A_GENERATION = 100_000


def keeps_every_request(scenario: Scenario) -> bool:
    return scenario.duration_s <= 3600 and len(scenario.load) <= 20


def interval_seconds(scenario: Scenario) -> int:
    return next(s for s in _ROUND_INTERVALS if scenario.duration_s <= s * _MOST_INTERVALS)


class Recorder:
    def __init__(self, result: LoadResult, scenario: Scenario) -> None:
        self.result, self._keeps_all = result, keeps_every_request(scenario)
        self._interval = interval_seconds(scenario)
        count = math.ceil(scenario.duration_s / self._interval)
        result.served_by_interval, result.refused_by_interval = [0] * count, [0] * count
        self._waits: Counter[float] = Counter()  # to two digits
        self._refused_since: float | None = None

    def served(self, at: float, waited: float, bits: int) -> None:
        result, waited = self.result, round(waited, 4)
        result.served += 1
        result.served_bits += bits
        self._add_to_interval(result.served_by_interval, at)
        self._waits[float(f"{waited:.2g}")] += 1
        result.longest_wait_s = max(waited, result.longest_wait_s or 0.0)
        self._end_outage(at)
        if self._keeps_all:
            result.served_at.append(round(at, 3))
            result.wait_seconds.append(waited)

    def refused(self, at: float, reason: str) -> None:
        result, reason = self.result, _in_general(reason)
        result.refused += 1
        self._add_to_interval(result.refused_by_interval, at)
        has_room = reason in result.reasons or len(result.reasons) < _MOST_REASONS
        result.reasons[reason if has_room else OTHER_REASONS] += 1
        self._refused_since = at if self._refused_since is None else self._refused_since
        if self._keeps_all:
            result.refusals.append((round(at, 3), reason))

    def finish(self, at: float) -> None:
        self._end_outage(at)
        below = 0
        for wait, count in sorted(self._waits.items()):
            if 2 * (below := below + count) >= self.result.served:
                self.result.median_wait_s = min(wait, self.result.longest_wait_s or 0.0)
                break

    def _add_to_interval(self, counts: list[int], at: float) -> None:
        counts[min(int(at // self._interval), len(counts) - 1)] += 1

    def _end_outage(self, at: float) -> None:
        if self._refused_since is not None:
            outage = round(at - self._refused_since, 3)
            self.result.longest_outage_s = max(self.result.longest_outage_s, outage)
        self._refused_since = None


class RecentKeys:
    """A hash of each of the last hundred thousand keys at least, over all loads."""

    def __init__(self) -> None:
        self._newer: set[bytes] = set()
        self._older: set[bytes] = set()

    def is_repeated(self, key: bytes) -> bool:
        digest = hashlib.blake2b(key, digest_size=16).digest()
        if digest in self._newer or digest in self._older:
            return True
        if len(self._newer) == _KEYS_A_GENERATION:
            self._newer, self._older = set(), self._newer
        self._newer.add(digest)
        return False


def _in_general(reason: str) -> str:
    """Without the amounts, which would make every refusal a kind of its own."""
    reason = re.sub(r" \(\d+ bits\)|: \d+ bits asked, \d+ in the pool", "", reason)
    head, _, causes = reason.partition(": ")
    return ": ".join(filter(None, [head, "; ".join(sorted(set(causes.split("; "))))]))
