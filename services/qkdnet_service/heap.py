"""A busy service keeps the memory that it has freed, and one that is not gives it back."""

import asyncio
import ctypes
import math
import os
import platform
import time

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # see mallopt(3)
_LOOK_SECONDS, _BUSY_SHARE = 1.0, 0.25
# Of CPU time. With no trims, a busy heap would creep up to the most that it has ever needed.
_SECONDS_A_TRIM, _BUSY_SECONDS_A_TRIM = 0.03, 10.0
# A small block that waits in one of malloc's caches is never merged with the free space around it.
# As the threads' caches fill, the gaps get too short for a round's buffers, and the heap grows.
TUNABLES = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"


def service_environment() -> dict[str, str]:
    """glibc reads its tunables only when a program starts. The user's own come last, and so win."""
    tunables = filter(None, (TUNABLES, os.environ.get("GLIBC_TUNABLES")))
    return os.environ | {"GLIBC_TUNABLES": ":".join(tunables)}


def share_one_heap() -> None:
    """Before any thread starts, or each would in time keep as much as the largest step needs."""
    if _LIBC:
        _LIBC.mallopt(_ARENA_MAX, 1)


def return_freed_memory() -> None:
    if _LIBC:
        _LIBC.malloc_trim(0)


async def fit_heap_to_load() -> None:
    """A busy service would otherwise fetch each round's buffers anew, a page at a time."""
    is_busy, trimmed_at = False, -math.inf
    while _LIBC:
        _LIBC.mallopt(_TRIM_THRESHOLD, 128 << 20 if is_busy else 1 << 20)
        _LIBC.mallopt(_MMAP_THRESHOLD, 16 << 20 if is_busy else 128 << 10)
        used = time.process_time()
        if used > trimmed_at + (_BUSY_SECONDS_A_TRIM if is_busy else _SECONDS_A_TRIM):
            return_freed_memory()
            trimmed_at = used
        await asyncio.sleep(_LOOK_SECONDS)
        is_busy = time.process_time() - used > _BUSY_SHARE * _LOOK_SECONDS
