"""Pure judgements on the words of successive passes over live audio."""

from collections.abc import Sequence
from itertools import accumulate

from transcribe.results import Word

TAIL = 16  # letters of the final text that are looked for in a new pass
LETTERS_A_SECOND = 10  # what a word on the wrong side of the final text's end costs, in wrong letters


def letters(word: Word) -> str:
    return "".join(filter(str.isalnum, word.text.casefold()))


def count_repeated(final: Sequence[Word], heard: Sequence[Word], until: float) -> int:
    """How many of the words that were heard are those that are already final, which end at `until`.

    A pass can spell and time them differently, so neither text nor time decides alone.
    """
    tail, spelt = "".join(map(letters, final))[-TAIL:], list(map(letters, heard))
    distances = _distances(tail, "".join(spelt))
    ends, middles = [0, *accumulate(map(len, spelt))], [(word.start + word.end) / 2 for word in heard]

    def cost(count: int) -> float:
        late = middles[count - 1] - until if count else 0
        early = until - middles[count] if count < len(heard) else 0
        return distances[ends[count]] + LETTERS_A_SECOND * (max(0, late) + max(0, early))

    return min(range(len(heard) + 1), key=cost)


def count_agreed(before: Sequence[Word], now: Sequence[Word]) -> int:
    pairs = enumerate(zip(before, now, strict=False))
    return next((at for at, (a, b) in pairs if letters(a) != letters(b)), min(len(before), len(now)))


def _distances(pattern: str, text: str) -> list[int]:
    """For each length of `text`, the fewest edits that make `pattern` its end."""
    column, distances = list(range(len(pattern) + 1)), [len(pattern)]
    for letter in text:
        previous, column = column, [0]
        for at, wanted in enumerate(pattern):
            column.append(min(previous[at] + (letter != wanted), previous[at + 1] + 1, column[at] + 1))
        distances.append(column[-1])
    return distances
