"""The runtime of a service that runs on a real machine."""

import functools
import os
import ssl
import time
from pathlib import Path

from qkdnet_service.client import ServiceClient
from qkdnet_service.foreign import ForeignKmeClient
from qkdnet_service.runtime import Runtime


@functools.cache
def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


HOST = Runtime(
    monotonic=time.monotonic,
    time_of_day=time.time,
    uptime=lambda: time.clock_gettime(time.CLOCK_BOOTTIME),
    cpu_time=time.thread_time,
    boot_id=_boot_id,
    randomness=os.urandom,
    connect=ServiceClient,
    reach=ForeignKmeClient,
    hash_seeds=ssl.RAND_bytes,
)
