"""Alignment heads: the cross-attention heads that follow the words through the audio."""

from collections.abc import Sequence

from transcribe.errors import OptionError
from transcribe.models.whisper.config import WhisperConfig

Heads = dict[int, list[int]]  # by layer

ENGLISH, MULTILINGUAL, V3 = 51864, 51865, 51866  # vocabulary sizes

# OpenAI's choices, for files that do not name their own. The key is (width, decoder layers, vocabulary size).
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
    (1280, 32, MULTILINGUAL): {  # large-v2's; large-v1 has the same shape
        10: [12], 13: [17], 16: [11, 12, 13], 17: [15, 16], 18: [4, 11, 19], 19: [11], 21: [2, 3], 22: [3, 9, 12],
        23: [5, 7, 13], 25: [5], 26: [1, 12], 27: [15],
    },
    (1280, 32, V3): {7: [0], 10: [17], 12: [18], 13: [12], 16: [1], 17: [14], 19: [11], 21: [4], 24: [1], 25: [6]},
    (1280, 4, V3): {2: [4, 11], 3: [3, 6, 11, 14]},
}  # fmt: skip


def choose_heads(choice: int | Sequence[Sequence[int]] | None, config: WhisperConfig) -> Heads:
    """`choice` is a number of top layers, (layer, head) pairs, or None for the model's own."""
    layers = config.decoder_layers
    if choice is None:
        # A distilled model often keeps its teacher's list, which names layers that it no longer has.
        if own := _by_layer(config.alignment_heads, config):
            return own
        preset = PRESETS.get((config.width, layers, config.vocabulary_size), {})
        pairs = [(layer, head) for layer, heads in preset.items() for head in heads]
        return _by_layer(pairs, config) or choose_heads(max(1, layers // 2), config)
    if isinstance(choice, int) and 1 <= choice <= layers:
        return {layer: list(range(config.heads)) for layer in range(layers - choice, layers)}
    if not isinstance(choice, int) and (heads := _by_layer(choice, config)):
        return heads
    raise OptionError(
        f"alignment_heads must be a number of layers from 1 to {layers}, "
        f"or pairs of a layer below {layers} and a head below {config.heads}, not {choice!r}"
    )


def _by_layer(pairs: Sequence[Sequence[int]], config: WhisperConfig) -> Heads | None:
    try:
        valid = {(range(config.decoder_layers).index(layer), range(config.heads).index(head)) for layer, head in pairs}
    except (TypeError, ValueError):
        return None
    return {layer: sorted(head for other, head in valid if other == layer) for layer, _ in sorted(valid)}
