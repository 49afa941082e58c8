"""Which of the encoder's positions a window uses.

Whisper needs its 30 s of padding, but neighbouring positions in it are nearly alike. So after the audio and a margin,
one position stands for a run of them, and the log of the run's length is added to its attention scores.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from transcribe.models.model_file import ModelFile

MARGIN, RUN, LEAST_KEPT = 32, 16, 160  # positions
MULTIPLE = 24  # of the number of positions, so that few graphs are built
LARGEST_SHARE = 0.8  # of the whole window; past it there is too little to gain

# The models on which benchmarks/padding.py shows no loss. It is not safe to assume: large-v3-turbo mishears languages.
# These are their fingerprints as released, and then with matrices in q8_0, q5_1, q5_0, q4_1 and q4_0.
MEASURED = {
    "whisper-base": (
        "4d526082ef79acd3",
        "ed28a57f37b012f9", "01553fa0adc12fba", "737b75a579a0eca4", "759bd9c4c96cfaec", "812f916b82db6a86",
    ),
    "whisper-small": (
        "04dd95d9b32c6031",
        "651b8bd738e8a582", "3618293574134ca1", "a2c727347b8f7240", "580122f27d7ea09f", "d0a85feec54eb9d8",
    ),
}  # fmt: skip
LEARNT = (".weight", ".bias", ".tokens", ".output")  # how the names of the tensors in a fingerprint end


@dataclass(frozen=True)
class Pooling:
    kept: int  # positions from the start
    positions: NDArray[np.int32]  # those, and the middle of each run
    bias: NDArray[np.float16]  # for each of them


def is_measured(file: ModelFile) -> bool:
    """Goes by the weights, so that a copy under any name counts, and a fine-tune does not."""
    fingerprint = file.fingerprint(name for name in file.gguf.tensors if name.endswith(LEARNT))
    return any(fingerprint in known for known in MEASURED.values())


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
