"""What counts as a leak."""

import ctypes
import ctypes.util

import psutil
import pytest

from transcribe.conformance.lifecycle import CYCLES, ROUNDS, find_leak

BLOCK = 50_000  # bytes; small enough to come from the heap


@pytest.mark.skipif(not hasattr(psutil, "heap_info") or psutil.WINDOWS, reason="needs a Unix heap that keeps count")
def test_a_leak_that_fills_holes_in_the_heap_is_caught():
    """The process does not grow, since the holes belong to it already."""
    libc = ctypes.CDLL(ctypes.util.find_library("c"))
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    blocks = [ctypes.memset(libc.malloc(BLOCK), 1, BLOCK) for _ in range(4 * ROUNDS * CYCLES)]
    for hole in blocks[::2]:
        libc.free(hole)
    held = blocks[1::2]
    verdict = find_leak(lambda: held.append(libc.malloc(BLOCK)), lambda: 0)
    for block in held:
        libc.free(block)
    assert "bytes of the heap" in str(verdict)


def test_a_cache_that_fills_and_then_stays_is_no_leak():
    cache = []
    assert find_leak(lambda: len(cache) < 2 * CYCLES and cache.append(b"x" * 10**6), lambda: 0) is None
