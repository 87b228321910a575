"""How a link's rounds follow one another in real time. Nodes keep to it, and planning counts it."""

import math

from qkdnet_core.auth.catalog import WEGMAN_CARTER
from qkdnet_core.settings.model import RoundSettings

REALTIME_TRAIN_SECONDS = 0.5
_LINKS_A_STEP, _LONGEST_TRAIN_SECONDS = 50, 4.0
# A real source keeps firing while the last block is distilled, so it may run a little behind.
MOST_SECONDS_BEHIND = 1.0
MOST_ROUNDS_AT_ONCE = 4
_LARGE_BLOCK_BITS = 25_000_000


def train_seconds(links: int) -> float:
    """Of real time. A large network has longer trains, or their messages would fill its cores."""
    return min(_LONGEST_TRAIN_SECONDS, REALTIME_TRAIN_SECONDS * math.ceil(links / _LINKS_A_STEP))


def can_distil_two(block_bits: int) -> bool:
    """Two rounds with large blocks do not reconcile at once, which bounds the memory."""
    return block_bits <= _LARGE_BLOCK_BITS


def can_overlap(link: RoundSettings) -> bool:
    """Wegman–Carter's pads for one round start where the last round's ended."""
    fills_memory = link.reconciler.fills_memory and not can_distil_two(link.block_bits)
    return link.auth != WEGMAN_CARTER and not fills_memory


def rounds_at_once(link: RoundSettings) -> int:
    """When the link is pressed for time. Unpaced, two more fill the gaps between messages."""
    if not can_overlap(link):
        return 1
    has_more = link.pace == "max" and can_distil_two(link.block_bits)
    return MOST_ROUNDS_AT_ONCE if has_more else 2


def round_seconds(
    link: RoundSettings,
    light: float,
    round_trips: float,
    distilling_delay: float,
    processing: float = 0.0,
) -> float:
    """From the end of one round to that of the next. docs/rounds.md explains it."""
    trip = link.round_trip_seconds
    # The ends compare pools and open the round, and then each train is answered.
    fewest_trips = 2 + math.ceil(light / REALTIME_TRAIN_SECONDS)
    before = max(fewest_trips * trip, (1 + round_trips) * trip - distilling_delay)
    distilling = distilling_delay + processing
    # No light goes during the first two of those trips, or the last.
    alone = max(light + 3 * trip - MOST_SECONDS_BEHIND, before) + distilling
    if not can_overlap(link):
        return max(light, alone)
    if not can_distil_two(link.block_bits):
        return max(light, before, distilling)
    return max(light, before, processing, alone / 2)


def with_wait_for_pass(link: RoundSettings, seconds: float, light: float) -> float:
    """A satellite's round also stands for its share of the time between passes."""
    return max(seconds, light / link.orbit.share_in_view) if link.orbit else seconds
