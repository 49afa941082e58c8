"""Keeps the text to the alphabet of a given language. On a word or two in noise, the model strays into another."""

import re
from collections.abc import Sequence

import numpy as np

from transcribe.ggml import DType, RawTensor, Tensor, graph_input
from transcribe.models.frame_segments import FrameModel
from transcribe.models.layers import likeliest
from transcribe.models.weights import Weights

CYRILLIC, GREEK = "\u0400-\u052f", "\u0370-\u03ff\u1f00-\u1fff"
JAPANESE = "\u3040-\u30ff\u4e00-\u9fff"
# Languages, and the letters that they do without. All of them write some names in Latin letters.
FOREIGN = {
    "cs da de en es et fi fr hr hu it lt lv mt nl pl pt ro sk sl sv": CYRILLIC + GREEK + JAPANESE,
    "bg ru uk": GREEK,
    "el": CYRILLIC,
}


def alphabet_of(language: str | None) -> int:
    """Zero, which allows every token, unless the language is listed."""
    return next((row for row, languages in enumerate(FOREIGN, 1) if language in languages.split()), 0)


class TokenPicker:
    """Whether there is a token, and how likely, is decided among all of them, or a word that strays would be lost."""

    def __init__(self, weights: Weights, model: FrameModel) -> None:
        self._blank = model.blank
        texts = [model.vocabulary.decode([token]).decode(errors="ignore") for token in range(model.tokens)]
        masks = np.zeros((1 + len(FOREIGN), model.tokens), np.float32)
        masks[:, model.blank] = -np.inf
        for mask, letters in zip(masks[1:], FOREIGN.values(), strict=True):
            is_foreign = re.compile(f"[{letters}]").search
            mask[[token for token, text in enumerate(texts) if is_foreign(text)]] = -np.inf
        self._masks = weights.constant(RawTensor.of(masks), "get_rows")

    def __call__(self, logits: Tensor) -> list[Tensor]:
        """The three outputs that `read` takes. The input `alphabets` has each row's `alphabet_of`."""
        masks = self._masks.take(graph_input("alphabets", logits.shape[:1], DType.I32))
        return [*likeliest(logits.softmax(), 1), (logits + masks).top(1)]

    def read(self, outputs: Sequence[Tensor]) -> list[tuple[int, float]]:
        """Each row's token, and its probability."""
        rows = zip(*(output.numpy().ravel().tolist() for output in outputs), strict=True)
        return [(best if best == self._blank else allowed, probability) for best, probability, allowed in rows]
