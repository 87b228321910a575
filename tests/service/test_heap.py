"""What glibc's malloc does in a service's environment."""

import subprocess
import sys

from qkdnet_service.heap import service_environment

# Prints how many of the bytes that it frees do not count as free. See mallinfo(3).
FREEING = """
import ctypes

class Info(ctypes.Structure):
    _fields_ = [("fields", ctypes.c_int * 10)]

libc = ctypes.CDLL(None)
libc.mallinfo.restype, libc.malloc.restype = Info, ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
blocks = [libc.malloc(size) for size in range(16, 1024, 16) for _ in range(20)]
size = sum(libc.malloc_usable_size(ctypes.c_void_p(block)) + 8 for block in blocks)
before = libc.mallinfo().fields[7]
for block in blocks:
    libc.free(block)
after = libc.mallinfo().fields
print(size - (before - after[7]) + after[6])
"""


def cached_bytes():
    command = [sys.executable, "-c", FREEING]
    return int(subprocess.check_output(command, env=service_environment()))


def test_freed_blocks_wait_in_no_cache_unless_the_user_asks_for_one(monkeypatch):
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    assert cached_bytes() == 0
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=7")
    assert cached_bytes() > 0
