"""A model's text tokens, each a string of bytes."""

from collections.abc import Iterable, Sequence

import numpy as np

from transcribe.models.model_file import LazyTensor, ModelFile


class Vocabulary:
    def __init__(self, file: ModelFile) -> None:
        self._bytes = file.read("vocabulary.bytes").bytes.tobytes()
        self._starts = file.read("vocabulary.starts").numpy()

    @staticmethod
    def tensors(tokens: Sequence[bytes]) -> dict[str, LazyTensor]:
        return {
            "vocabulary.bytes": LazyTensor.of(np.frombuffer(b"".join(tokens), np.int8)),
            "vocabulary.starts": LazyTensor.of(np.cumsum([0, *map(len, tokens)], dtype=np.int32)),
        }

    def decode(self, tokens: Iterable[int]) -> bytes:
        """Not text, because a token can end in the middle of a character."""
        return b"".join(self._bytes[self._starts[token] : self._starts[token + 1]] for token in tokens)
