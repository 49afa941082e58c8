"""What counts as a leak."""

import ctypes
import mmap
import platform

import pytest

from transcribe.conformance.lifecycle import CYCLES, ROUNDS, find_leak

pytestmark = pytest.mark.slow

BLOCK = 50_000  # bytes; small enough to come from the heap


@pytest.fixture
def libc():
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("is about glibc's heap")
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    return libc


def test_a_leak_that_fills_holes_in_the_heap_is_caught(libc):
    """The process does not grow, since the holes belong to it already."""
    blocks = [ctypes.memset(libc.malloc(BLOCK), 1, BLOCK) for _ in range(4 * ROUNDS * CYCLES)]
    for hole in blocks[::2]:
        libc.free(hole)
    held = blocks[1::2]
    verdict = find_leak(lambda: held.append(libc.malloc(BLOCK)), lambda: 0)
    for block in held:
        libc.free(block)
    assert "bytes of the heap" in str(verdict)


def test_a_leak_outside_the_heap_is_caught():
    held = []

    def cycle():
        held.append(mmap.mmap(-1, 1 << 20))
        held[-1].write(bytes(1 << 20))

    assert "bytes of memory" in str(find_leak(cycle, lambda: 0))


def test_a_cache_that_takes_a_while_to_fill_is_no_leak():
    cache = []
    assert find_leak(lambda: len(cache) < 40 and cache.append(b"x" * 10**6), lambda: 0) is None
