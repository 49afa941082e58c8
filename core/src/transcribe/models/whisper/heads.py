"""Alignment heads: the cross-attention heads that follow the words through the audio."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from transcribe.errors import OptionError
from transcribe.models.whisper.config import ENGLISH, MULTILINGUAL, V3, WhisperConfig

type Heads = dict[int, list[int]]  # by layer

# OpenAI's choices, for files that do not name their own. The key is (width, decoder layers, vocabulary size).
# OpenAI trained one model of each of these shapes, and a fine-tune keeps its heads.
PRESETS: dict[tuple[int, int, int], Heads] = {
    (384, 4, ENGLISH): {1: [0], 2: [0, 5], 3: [0, 1, 2, 3, 4]},
    (384, 4, MULTILINGUAL): {2: [2], 3: [0, 2, 3, 4, 5]},
    (512, 6, ENGLISH): {3: [3], 4: [7], 5: [1, 5, 7]},
    (512, 6, MULTILINGUAL): {3: [1], 4: [2, 3, 7], 5: [1, 2, 4, 6]},
    (768, 12, ENGLISH): {6: [6], 7: [0, 3, 8], 8: [2, 5, 7], 9: [0, 4, 8, 10], 10: [0, 1, 2, 3, 6, 11], 11: [2, 4]},
    (768, 12, MULTILINGUAL): {5: [3, 9], 8: [0, 4, 7, 8], 9: [0, 7, 9], 10: [5]},
    (1024, 24, ENGLISH): {
        11: [4], 14: [1, 12, 14], 15: [4], 16: [0, 4, 9], 17: [12, 14], 18: [7, 10, 15], 20: [0, 3, 9, 14], 21: [12],
    },
    (1024, 24, MULTILINGUAL): {13: [15], 15: [4, 15], 16: [1], 20: [0], 23: [4]},
    (1280, 32, V3): {7: [0], 10: [17], 12: [18], 13: [12], 16: [1], 17: [14], 19: [11], 21: [4], 24: [1], 25: [6]},
    (1280, 4, V3): {2: [4, 11], 3: [3, 6, 11, 14]},
}  # fmt: skip

# Positions by which a token starts before the middle of the attention on it. whisper-tiny's heads look at its end.
USUAL_LEAD, LEADS = 4, {(384, 4, MULTILINGUAL): 9}

# Two unrelated models have this shape, so theirs go by the SHA-1 of the file, as whisper.cpp's models/README.md has it.
SHARED_SHAPE = (1280, 32, MULTILINGUAL)
LARGE_V1: Heads = {9: [19], 11: [2, 4, 17], 22: [7, 11, 17], 23: [2, 15]}
LARGE_V2: Heads = {
    10: [12], 13: [17], 16: [11, 12, 13], 17: [15, 16], 18: [4, 11, 19], 19: [11], 21: [2, 3], 22: [3, 9, 12],
    23: [5, 7, 13], 25: [5], 26: [1, 12], 27: [15],
}  # fmt: skip
PUBLISHED = {
    "b1caaf735c4cc1429223d5a74f0f4d0b9b59a299": LARGE_V1,
    "0f4c8e34f21cf1a914c59d8b3ce882345ad349d6": LARGE_V2,
    "00e39f2196344e901b3a2bd5814807a769bd1630": LARGE_V2,  # in q5_0
}


def published_heads(path: Path, config: WhisperConfig) -> list[list[int]]:
    """The (layer, head) pairs of a whisper.cpp file whose shape does not tell them, if the file is a known one."""
    if _shape(config) != SHARED_SHAPE:
        return []
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.sha1(usedforsecurity=False))
    return _pairs(PUBLISHED.get(digest.hexdigest(), {}))


def choose_heads(choice: int | Sequence[Sequence[int]] | None, config: WhisperConfig) -> Heads:
    """`choice` is a number of top layers, (layer, head) pairs, or None for the model's own."""
    layers = config.decoder_layers
    if choice is None:
        # A distilled model often keeps its teacher's list, which names layers that it no longer has.
        if own := _by_layer(config.alignment_heads, config):
            return own
        preset = _pairs(PRESETS.get(_shape(config), {}))
        return _by_layer(preset, config) or choose_heads(max(1, layers // 2), config)
    if isinstance(choice, int) and 1 <= choice <= layers:
        return {layer: list(range(config.heads)) for layer in range(layers - choice, layers)}
    if not isinstance(choice, int) and (heads := _by_layer(choice, config)):
        return heads
    raise OptionError(
        f"alignment_heads must be a number of layers from 1 to {layers}, "
        f"or pairs of a layer below {layers} and a head below {config.heads}, not {choice!r}"
    )


def attention_lead(config: WhisperConfig) -> int:
    return LEADS.get(_shape(config), USUAL_LEAD)


def _shape(config: WhisperConfig) -> tuple[int, int, int]:
    return config.width, config.decoder_layers, config.vocabulary_size


def _pairs(heads: Heads) -> list[list[int]]:
    return [[layer, head] for layer in heads for head in heads[layer]]


def _by_layer(pairs: Sequence[Sequence[int]], config: WhisperConfig) -> Heads | None:
    try:
        valid = {(range(config.decoder_layers).index(layer), range(config.heads).index(head)) for layer, head in pairs}
    except TypeError, ValueError:
        return None
    return {layer: sorted(head for other, head in valid if other == layer) for layer, _ in sorted(valid)}
