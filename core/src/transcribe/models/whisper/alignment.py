"""When each token was spoken, from where the alignment heads looked as they predicted it.

Fused attention never shows its weights, so they are computed again for these heads alone, from the queries that
decoding kept and the keys that are still in the slot.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from transcribe.backends.stages import Stage
from transcribe.ggml import Tensor, graph_input
from transcribe.models.warping import first_frames
from transcribe.models.whisper.config import SECONDS_PER_POSITION
from transcribe.models.whisper.heads import Heads

Floats = NDArray[np.float32]


def token_times(
    queries: Mapping[int, Floats], caches: Sequence[Tensor], slot: int, heads: Heads, seconds: float, stage: Stage
) -> list[float]:
    """`queries` holds (tokens, width) for each layer. Returns each token's start, and then the end of the audio."""
    frames = min(math.ceil(seconds / SECONDS_PER_POSITION), caches[0].shape[2])
    gain = np.zeros((len(next(iter(queries.values()))), frames), np.float32)
    for layer, chosen in heads.items():
        for weights in _attention(queries[layer], caches[layer], slot, chosen, frames, stage):
            gain += _gain(weights)
    return [*(frame * SECONDS_PER_POSITION for frame in first_frames(gain)), seconds]


def _gain(weights: Floats) -> Floats:
    weights -= weights.mean(axis=0)
    weights /= np.sqrt(np.einsum("tf,tf->f", weights, weights) / len(weights)) + 1e-9
    return weights


def _attention(queries: Floats, cache: Tensor, slot: int, heads: Sequence[int], frames: int, stage: Stage) -> list[Floats]:
    size = cache.shape[-1]

    def build() -> list[Tensor]:
        asked = graph_input("queries", queries.shape)
        return [
            asked[:, head * size : (head + 1) * size]
            .contiguous()
            .linear(cache[slot : slot + 1, head : head + 1, :frames])
            .softmax(scale=size**-0.5)
            for head in heads
        ]

    with stage.graphs.once(build) as graph:
        return [weights.numpy() for weights in graph.run({"queries": queries})]
