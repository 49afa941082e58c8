"""When each token was spoken, from where the alignment heads looked as they predicted it.

Fused attention never shows its weights, so they are computed again for these heads alone, from the queries that
decoding kept and the keys that are still in the slot.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from transcribe.backends.stages import Stage
from transcribe.ggml import Tensor, graph_input
from transcribe.models.warping import first_frames
from transcribe.models.whisper.config import SECONDS_PER_POSITION
from transcribe.models.whisper.heads import Heads
from transcribe.models.words import Span

type Floats = NDArray[np.float32]

END_MARGIN = 5  # positions for which a token goes on after its share of the attention


def token_spans(
    queries: Mapping[int, Floats],
    caches: Sequence[Tensor],
    slot: int,
    heads: Heads,
    lead: int,
    seconds: float,
    stage: Stage,
) -> list[Span]:
    """`queries` holds (tokens, width) for each layer of `heads`."""
    size = caches[0].shape[-1]
    frames = min(math.ceil(seconds / SECONDS_PER_POSITION), caches[0].shape[2])

    def build() -> list[Tensor]:
        weights = []
        for layer, chosen in heads.items():
            asked = graph_input(str(layer), queries[layer].shape)
            for head in chosen:
                keys = caches[layer][slot : slot + 1, head : head + 1, :frames]
                scores = asked[:, head * size : (head + 1) * size].contiguous().linear(keys)
                weights.append(scores.softmax(scale=size**-0.5))
        return [reduce(operator.add, weights)]

    with stage.graphs.once(build) as graph:
        (attention,) = graph.run({str(layer): values for layer, values in queries.items()})
        spans = spans_in(attention.numpy(), lead)
    return [(start * SECONDS_PER_POSITION, min(end * SECONDS_PER_POSITION, seconds)) for start, end in spans]


def spans_in(attention: Floats, lead: int) -> list[tuple[int, int]]:
    """Warping gives every position to some token, so a pause or an "um" goes to the token after it.

    The attention within that share shows where the token really is: it starts `lead` positions before the middle.
    """
    edges = [*first_frames(attention), attention.shape[1]]
    middles = []
    for row, (first, last) in zip(attention, pairwise(edges), strict=True):
        mass = np.cumsum(row[first:last])
        middles.append(first + int(mass.searchsorted(mass[-1] / 2)) if mass.size else first)
    starts = [max(0, middle - lead) for middle in middles]
    following = [*starts[1:], edges[-1]]
    ends = [min(start, edge + END_MARGIN) for start, edge in zip(following, edges[1:], strict=True)]
    return list(zip(starts, ends, strict=True))
