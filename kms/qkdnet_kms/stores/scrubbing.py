"""Rids a store's log of deleted rows, which would give delivered keys to a later thief."""

import asyncio
import logging
import time

from qkdnet_kms.stores import Store, StoreUnavailable

_LEAST_PAUSE_SECONDS = 60.0
_MOST_SHARE_OF_TIME = 0.01  # a Redis may hold much besides the pools


async def keep_scrubbed(store: Store) -> None:
    pause, last_problem = _LEAST_PAUSE_SECONDS, ""
    while True:
        await asyncio.sleep(pause)
        started = time.monotonic()
        try:
            await store.scrub()
        except StoreUnavailable as error:
            if str(error) != last_problem:
                logging.warning("delivered keys are still in the store's log: %s", error)
            last_problem = str(error)
        else:
            seconds, last_problem = time.monotonic() - started, ""
            pause = max(_LEAST_PAUSE_SECONDS, seconds / _MOST_SHARE_OF_TIME)
