"""What every slot feeds in the next step, in arrays, so that a step costs the host little for each slot."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from transcribe.models.whisper.config import WhisperConfig
from transcribe.models.whisper.rules import plain_text
from transcribe.models.whisper.search import RUN_TOKENS, Feed, Row
from transcribe.options import WHOLE_NUMBERS

type Grid = NDArray[np.int32]  # its last axis is the first four fields of a Row

MAX_ROWS = WHOLE_NUMBERS["beam_size"][-1]
SPARE = -1  # in place of the last entry, to which rows that only fill out a batch write, and which nothing reads


def grid_of(rows: Sequence[Row], count: int) -> Grid:
    """A row that saw nothing would be NaN, so one that fills out sees the first entry."""
    return np.array([row[:4] for row in rows] + [(0, 0, SPARE, 1)] * (count - len(rows)), np.int32)


class Rows:
    def __init__(self, config: WhisperConfig, slots: int) -> None:
        self._config, self._idle = config, grid_of([], MAX_ROWS)
        self.grid = np.tile(self._idle, (slots, 1, 1))
        self._earliest, self._room, self._count = np.zeros((3, slots), np.intp)  # of each slot's run
        self._tokens, self._logs = np.zeros((slots, RUN_TOKENS), np.int32), np.zeros((slots, RUN_TOKENS))

    def put(self, slot: int, feed: Feed | None) -> None:
        self.grid[slot] = self._idle
        if feed and not feed.alone:
            self.grid[slot, : len(feed.rows)] = [row[:4] for row in feed.rows]
        self._earliest[slot], self._room[slot] = (feed and feed.run) or (0, 0)
        self._count[slot] = 0

    def run_on(self, best: NDArray[np.int32], text: NDArray[np.float32], special: NDArray[np.float32]) -> set[int]:
        """Takes the outputs for each slot's first row, and moves on the runs that can go on. Returns their slots."""
        slots = np.flatnonzero(self._count < self._room)
        if not slots.size:
            return set()
        top = text[slots].argmax(axis=1)
        wins, logs = plain_text(self._config, text[slots, top], special[slots], self._earliest[slots])
        slots, tokens = slots[wins], best[slots, top][wins]
        at = self._count[slots]
        self._tokens[slots, at], self._logs[slots, at] = tokens, logs[wins]
        self._count[slots] = at + 1
        self.grid[slots, 0, 0] = tokens
        self.grid[slots, 0, 1:] += 1
        return set(slots.tolist())

    def passed(self, slot: int) -> list[tuple[int, float]]:
        count = self._count[slot]
        return list(zip(self._tokens[slot, :count].tolist(), self._logs[slot, :count].tolist(), strict=True))
