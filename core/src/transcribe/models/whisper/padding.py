"""Which of the encoder's positions a window uses.

Whisper needs its 30 s of padding, but neighbouring positions in it are nearly alike. So after the audio and a margin,
one position stands for a run of them, and the log of the run's length is added to its attention scores.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MARGIN, RUN, LEAST_KEPT = 32, 16, 160  # positions
MULTIPLE = 24  # of the number of positions, so that few graphs are built
LARGEST_SHARE = 0.8  # of the whole window; past it there is too little to gain

# The models on which benchmarks/padding.py shows no loss. It is not safe to assume: large-v3-turbo mishears languages.
MEASURED = {f"openai/whisper-{size}" for size in ("base", "small")}


@dataclass(frozen=True)
class Pooling:
    kept: int  # positions from the start
    positions: NDArray[np.int32]  # those, and the middle of each run
    bias: NDArray[np.float16]  # for each of them


def count_positions(heard: int, whole: int) -> int:
    """How many positions a window needs, if its audio takes up `heard`."""
    kept = max(heard + MARGIN, LEAST_KEPT)
    count = -(-(kept + -(-(whole - kept) // RUN)) // MULTIPLE) * MULTIPLE
    return count if count <= LARGEST_SHARE * whole else whole


@functools.cache
def pooling(count: int, whole: int) -> Pooling:
    runs = -(-(whole - count) // (RUN - 1))
    edges = np.concatenate([np.arange(count - runs), np.linspace(count - runs, whole, runs + 1).round()])
    middles = (edges[:-1] + edges[1:]) // 2
    return Pooling(count - runs, middles.astype(np.int32), np.log(np.diff(edges)).astype(np.float16))
