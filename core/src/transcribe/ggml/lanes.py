"""Caches of graphs, each on backends of its own, which threads borrow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import LifoQueue

from transcribe.errors import TranscribeError
from transcribe.ggml.graph import GraphCache

CLOSED = "the model is closed"


class Lanes:
    def __init__(self, caches: Sequence[GraphCache]) -> None:
        self.count = len(caches)
        self._free: LifoQueue[GraphCache | None] = LifoQueue()  # the last one used has its graphs already
        for cache in reversed(caches):
            self._free.put(cache)

    @contextmanager
    def borrow(self) -> Iterator[GraphCache]:
        cache = self._free.get()
        try:
            if cache is None:
                raise TranscribeError(CLOSED)
            yield cache
        finally:
            self._free.put(cache)

    def free(self) -> None:
        """Waits for those that are in use, so that their graphs can then be freed."""
        for _ in range(self.count):
            self._free.get()
        self._free.put(None)
