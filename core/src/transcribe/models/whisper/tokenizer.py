"""From text to Whisper's tokens, for prompts."""

import re
import unicodedata
from functools import cached_property
from itertools import pairwise

from transcribe.models.vocabulary import Vocabulary

# No token spans two of these: a contraction, or a run of letters, digits, marks or spaces.
PIECES = re.compile(r"'(?:[stmd]|re|ve|ll)| ?[A-Za-z]+| ?\d+| ?[^\sA-Za-z\d]+|\s+(?!\S)|\s+", re.ASCII)


def _stand_in(character: str) -> str:
    """An ASCII character of the same class, since `re` does not know Unicode's categories."""
    if character.isascii():
        return character
    return "\t" if character.isspace() else {"L": "a", "N": "0"}.get(unicodedata.category(character)[0], "!")


class Tokenizer(Vocabulary):
    def encode(self, text: str) -> list[int]:
        """Byte-pair encoding, in which a token's number is its rank. No text becomes a special token."""
        ranks, tokens = self._ranks, []
        for piece in PIECES.finditer("".join(map(_stand_in, text))):
            parts = [bytes([byte]) for byte in text[piece.start() : piece.end()].encode()]
            while merges := [(ranks[a + b], at) for at, (a, b) in enumerate(pairwise(parts)) if a + b in ranks]:
                _, at = min(merges)
                parts[at : at + 2] = [parts[at] + parts[at + 1]]
            tokens += [ranks[part] for part in parts]
        return tokens

    @cached_property
    def _ranks(self) -> dict[bytes, int]:
        return {self._bytes[start:end]: token for token, (start, end) in enumerate(pairwise(self._starts.tolist()))}
