"""Which keys each row of a step sees. Nearly always that is a row of a table, which stays on the device."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transcribe.ggml import DType, Store, Tensor, graph_input
from transcribe.ggml.dtypes import Shape
from transcribe.models.whisper.config import SECONDS_PER_POSITION, WhisperConfig
from transcribe.models.whisper.padding import MULTIPLE, pooling
from transcribe.models.whisper.search import Row

type Integers = NDArray[np.int32]


def fits_table(row: Row) -> bool:
    return not row.own and not row.audio


class Masks:
    def __init__(self, config: WhisperConfig, entries: int, audio_entries: int, store: Store) -> None:
        """Call `load` once the store has its memory."""
        self._whole = config.encoder_positions
        seen = np.arange(entries) < np.arange(config.decoder_positions + 1)[:, None]
        self._host = {
            "past": np.where(seen, np.float16(0), np.float16(-np.inf)),  # by the number of entries
            "audio": np.full((self._whole // MULTIPLE + 1, audio_entries), -np.inf, np.float16),  # by `_lengths`
        }
        self._lengths: list[int] = []
        self._device = {name: store.new(table.shape, DType.F16) for name, table in self._host.items()}

    def load(self) -> None:
        self._device["past"].write(self._host["past"])

    def audio_row(self, positions: int) -> int:
        """For an encoding of this length."""
        if positions not in self._lengths:
            self._host["audio"][len(self._lengths), :positions] = pooling(positions, self._whole).bias
            self._device["audio"].write(self._host["audio"])
            self._lengths.append(positions)
        return self._lengths.index(positions)

    def declare(self, grid: Shape, from_tables: bool) -> list[Tensor]:
        """The masks of the past and of the audio, for a grid of (slots, 1, rows)."""
        if not from_tables:
            return [graph_input(name, (*grid, table.shape[1]), DType.F16) for name, table in self._device.items()]
        rows = (table.take(graph_input(name, (grid[0] * grid[2],), DType.I32)) for name, table in self._device.items())
        return [mask.astype(DType.F16).reshape(*grid, -1) for mask in rows]

    def values(self, past: Integers, audio: Integers, special: Mapping[int, Sequence[Row]]) -> dict[str, NDArray[Any]]:
        """From (slots, rows) of numbers in the tables. `special` has the rows of the slots that do not fit them."""
        if not special:
            return {"past": past.ravel(), "audio": audio.ravel()}
        past_mask, audio_mask = self._host["past"][past], self._host["audio"][audio]
        for slot, rows in special.items():
            for place, row in enumerate(rows):
                past_mask[slot, place].put(row.own, 0)
                if row.audio:
                    first, last = (round(time / SECONDS_PER_POSITION) for time in row.audio)
                    audio_mask[slot, place, :first] = audio_mask[slot, place, last:] = -np.inf
        return {"past": past_mask[:, None], "audio": audio_mask[:, None]}
