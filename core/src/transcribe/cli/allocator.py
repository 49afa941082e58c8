"""Settings of the C allocator. They hold for the whole process, so only the command line touches them."""

import os

M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8


def return_freed_memory(least: int) -> None:
    """By itself, glibc learns to keep large freed blocks, and keeps them apart for each of many threads."""
    if "CS_GNU_LIBC_VERSION" in getattr(os, "confstr_names", ()):
        import ctypes

        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, least)
        mallopt(M_ARENA_MAX, 2)
