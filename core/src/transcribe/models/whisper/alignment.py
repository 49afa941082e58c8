"""When each token was spoken, from where the alignment heads looked as they predicted it.

Fused attention never shows its weights, so they are computed again for these heads alone, from the queries that
decoding kept and the keys that are still in the slot.
"""

import math
import operator
from collections.abc import Sequence
from contextlib import nullcontext
from functools import reduce
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from transcribe.backends.stages import Stage
from transcribe.ggml import DType, Tensor, graph_input
from transcribe.ggml.store import host_memory
from transcribe.models.layers import Padding
from transcribe.models.warping import first_frames
from transcribe.models.whisper.caches import Caches
from transcribe.models.whisper.config import SECONDS_PER_POSITION, WhisperConfig
from transcribe.models.whisper.heads import Heads, attention_lead
from transcribe.models.words import Span

type Floats = NDArray[np.float32]

TOKEN_MULTIPLE = 64  # where graphs are reused
END_MARGIN = 5  # positions for which a token goes on after its share of the attention


class Aligner:
    def __init__(self, config: WhisperConfig, caches: Caches, stage: Stage) -> None:
        self._config, self._caches, self._stage = config, caches, stage
        self._queries: dict[int, Floats] = {}  # for each layer: (slots, entries, width)

    def keep(self, layer: int, entries: NDArray[np.int32], queries: Floats) -> None:
        """A step's queries, as (slots, rows, width), with the entry of each."""
        shape = (self._stage.policy.batch_size, self._caches.entries, self._config.width)
        if layer not in self._queries or self._queries[layer].shape != shape:
            self._queries[layer] = host_memory(4 * math.prod(shape), huge=False).view(np.float32).reshape(shape)
        self._queries[layer][np.arange(len(entries))[:, None], entries] = queries

    def token_spans(self, slot: int, entries: Sequence[int], heads: Heads, seconds: float) -> list[Span]:
        """`entries` are those of the rows from which the tokens were predicted."""
        config, graphs = self._config, self._stage.graphs
        tokens, frames = len(entries), min(math.ceil(seconds / SECONDS_PER_POSITION), config.encoder_positions)
        pairs = tuple((layer, head) for layer, chosen in heads.items() for head in chosen)
        reuses = self._stage.policy.reuse_graphs
        rows, columns = (tokens + -tokens % TOKEN_MULTIPLE, self._caches.audio_entries) if reuses else (tokens, frames)
        fed = np.array(entries)
        queries = np.zeros((len(pairs), rows, config.head_size), np.float32)
        for asked, (layer, head) in zip(queries, pairs, strict=True):
            asked[:tokens] = self._queries[layer][slot].reshape(-1, config.heads, config.head_size)[fed, head]
        inputs: dict[str, ArrayLike] = {
            "queries": queries,
            **{f"head {at}": [2 * config.heads * slot + head] for at, (_, head) in enumerate(pairs)},
            **Padding.values("padding", frames, columns),
        }
        shape = pairs, rows, columns
        built = nullcontext(graphs.get(self._build, *shape)) if reuses else graphs.once(lambda: self._build(*shape))
        with built as graph:
            spans = spans_in(graph.run(inputs)[0].numpy()[:tokens, :frames], attention_lead(config))
        return [(start * SECONDS_PER_POSITION, min(end * SECONDS_PER_POSITION, seconds)) for start, end in spans]

    def _build(self, pairs: Sequence[tuple[int, int]], rows: int, columns: int) -> list[Tensor]:
        """The slot is an input, so that one graph serves them all."""
        size, entries = self._config.head_size, self._caches.audio_entries
        queries = graph_input("queries", (len(pairs), rows, size))
        padding = Padding.declare("padding", columns)
        weights = []
        for at, (layer, _) in enumerate(pairs):
            head = graph_input(f"head {at}", (1,), DType.I32)  # a GPU would decline a view of a list of them
            keys = self._caches.audio[layer].reshape(-1, entries * size).take(head).reshape(entries, size)
            scores = queries[at : at + 1].reshape(rows, size).linear(keys[:columns])
            weights.append((scores + padding.scores).softmax(scale=size**-0.5))
        return [reduce(operator.add, weights)]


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
