"""A model's text tokens, each a string of bytes."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from transcribe.models.checkpoint import Checkpoint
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


def sentencepiece_tokens(checkpoint: Checkpoint, count: int) -> list[bytes]:
    """A control token such as <unk> has no text."""
    if not (tokenizer := checkpoint.settings("tokenizer.json")):
        raise KeyError("tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"]
    names = (
        {i: name for name, i in vocabulary.items()}
        if isinstance(vocabulary, dict)
        else dict(enumerate(n for n, _ in vocabulary))
    )
    names |= {token["id"]: token["content"] for token in tokenizer.get("added_tokens", ())}

    def spell(name: str) -> bytes:
        if byte := re.fullmatch(r"<0x([0-9A-F]{2})>", name):
            return bytes.fromhex(byte[1])
        return b"" if re.fullmatch(r"<.+>", name) else name.replace("\N{LOWER ONE EIGHTH BLOCK}", " ").encode()

    return [spell(names.get(index, "")) for index in range(count)]
