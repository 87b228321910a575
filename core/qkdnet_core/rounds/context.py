"""What a party to a round is given from outside, since it does no I/O of its own."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from qkdnet_core.auth.methods import Authenticator
from qkdnet_core.randomness import Randomness
from qkdnet_core.settings.model import RoundSettings


@dataclass(frozen=True)
class RoundContext:
    link: RoundSettings
    round_id: str
    authenticator: Authenticator
    randomness: Randomness
    clock: Callable[[], float]
    cpu_clock: Callable[[], float]  # of the calling thread, so other work on the host is not in it
    link_seconds: float = 0.0  # when it starts, on the clock of the link's drift and loss table
    longest_train_seconds: float = math.inf
    hash_seeds: Randomness | None = None  # in place of `randomness`, for those public seeds alone
