"""Starts, uses and frees a device many times, and looks for what is left behind."""

import gc
from collections.abc import Callable
from itertools import pairwise

import psutil

# The first round fills caches, and is not measured. A sound driver can grow for three more in a row by chance.
ROUNDS, CYCLES = 8, 8
LEAST_BYTES = 32 << 10  # a cycle; less is lost in the allocator's own movement
HAS_HEAP_CALLS = hasattr(psutil, "heap_info")  # musl has neither that nor heap_trim


def _heap_bytes() -> int:
    """The allocator's own count, where a leak that fills holes in the heap shows long before the process grows."""
    if not HAS_HEAP_CALLS:
        return 0
    heap = psutil.heap_info()
    return heap.heap_used + heap.mmap_used


def find_leak(cycle: Callable[[], None], device_bytes: Callable[[], int]) -> str | None:
    """Only what grows in every round is a leak. `device_bytes` is the device's memory that is in use."""
    process = psutil.Process()
    gauges: dict[str, tuple[Callable[[], int], float]] = {
        "bytes of the heap": (_heap_bytes, LEAST_BYTES),
        "bytes of memory": (lambda: process.memory_info().rss, LEAST_BYTES),
        "bytes of address space": (lambda: process.memory_info().vms, LEAST_BYTES),
        "bytes of the device's memory": (device_bytes, LEAST_BYTES),
        "threads": (process.num_threads, 0.5),
        "open files": (getattr(process, "num_handles", None) or process.num_fds, 0.5),
    }
    readings = []
    for _ in range(ROUNDS):
        for _ in range(CYCLES):
            cycle()
        gc.collect()
        if HAS_HEAP_CALLS:
            psutil.heap_trim()  # freed memory otherwise moves the resident size by megabytes
        readings.append({name: read() for name, (read, _) in gauges.items()})
    for name, (_, least) in gauges.items():
        if (growth := min(after[name] - before[name] for before, after in pairwise(readings)) / CYCLES) >= least:
            return f"each start and teardown leaks about {growth:,.0f} {name}"
    return None
