"""Reads a pool's bookkeeping in any format version. Pages of key are the same in all."""

import math
from typing import Any

import msgspec

from qkdnet_kms.state import Issued, Mask, PairState


def read_state(stored: bytes, version: int) -> PairState:
    state = msgspec.msgpack.decode(stored)
    if version == 1:
        for lane in (state["link"], state["sent"], state["received"]):
            for epoch in filter(None, (lane["epoch"], *lane["retired"])):
                _upgrade_epoch(epoch)
    return msgspec.convert(state, PairState)


def _upgrade_epoch(epoch: dict[str, Any]) -> None:
    """Version 1 had one key for all IDs, and deadlines for all that lay below a position."""
    epoch["in_masks"] = [Mask(epoch["id"], epoch["id_key"])]
    starts = [epoch["in_expired"], *(end for end, _ in epoch["expiries"])]
    epoch["unexpired"] = [
        Issued(start, end, deadline, ttl=math.inf)
        for start, (end, deadline) in zip(starts, epoch["expiries"], strict=False)
    ]
