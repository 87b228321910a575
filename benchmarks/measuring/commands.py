"""Runs qkdnet as a user would, and times it from start to exit."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple


class Finished(NamedTuple):
    status: int
    printed: str
    remarks: str
    seconds: float
    megabytes: float


def qkdnet(*arguments: object) -> Finished:
    command = [sys.executable, "-m", "qkdnet_cli", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as remarks:
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=printed, stderr=remarks)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - started, os.waitstatus_to_exitcode(status)
        for file in (printed, remarks):
            file.seek(0)
        texts = printed.read(), remarks.read()
    return Finished(process.returncode, *texts, seconds, usage.ru_maxrss / 1024)


def succeeding(*arguments: object) -> Finished:
    if (done := qkdnet(*arguments)).status:
        raise SystemExit(f"qkdnet {arguments[0]} ended with {done.status}: {done.remarks[-500:]}")
    return done
