"""From tokens to words."""

import codecs
import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from transcribe.languages import is_unspaced
from transcribe.models.vocabulary import Vocabulary
from transcribe.results import Word

type Span = tuple[float, float]


@dataclass
class Piece:
    """Whole characters, and the places of the tokens that spell them."""

    text: str
    places: list[int]  # in a word, without those of its punctuation

    @property
    def is_spoken(self) -> bool:
        return any(unicodedata.category(character)[0] in "LNMS" for character in self.text)


def spell(tokens: Sequence[int], places: Iterable[int], vocabulary: Vocabulary) -> list[Piece]:
    """A piece for the token at each place. A character that spans tokens goes to the last of them."""
    utf8 = codecs.getincrementaldecoder("utf-8")("ignore")
    return [Piece(utf8.decode(vocabulary.decode([tokens[place]])), [place]) for place in places]


def timed_word(word: Piece, spans: Sequence[Span], log_probabilities: Sequence[float]) -> Word:
    probability = fmean(math.exp(log_probabilities[place]) for place in word.places)
    return Word(spans[word.places[0]][0], spans[word.places[-1]][1], " ".join(word.text.split()), probability)


def split_words(pieces: Sequence[Piece]) -> list[Piece]:
    """Words begin at spaces, or in a script without them, at every token. Punctuation joins the word beside it."""
    runs: list[list[Piece]] = []
    unfinished: list[int] = []  # tokens that end inside a character
    for piece in pieces:
        if piece.text:
            if not runs or _begins_word(piece, runs[-1]):
                runs.append([])
            runs[-1].append(Piece(piece.text, unfinished + piece.places))
        unfinished = [] if piece.text.strip() else unfinished + piece.places

    words: list[list[Piece]] = []
    waiting: list[Piece] = []
    for run in runs:
        marks = "".join(piece.text for piece in run).strip()
        if any(piece.is_spoken for piece in run):
            words.append(waiting + run)
            waiting = []
        elif words and marks and not waiting and not _opens(marks[0]):
            words[-1] += run
        else:
            waiting += run
    words[-1:] = [[*(words[-1] if words else []), *waiting]]
    return [
        Piece("".join(p.text for p in word), [at for p in [p for p in word if p.is_spoken] or word for at in p.places])
        for word in words
    ]


def _opens(mark: str) -> bool:
    return unicodedata.category(mark) in ("Ps", "Pi") or mark in "¿¡"


def _begins_word(piece: Piece, word: Sequence[Piece]) -> bool:
    first, last = piece.text[0], word[-1].text[-1]
    if last.isspace():
        return False
    if first.isspace():
        return True
    can_lead = unicodedata.category(first)[0] in "LN" or _opens(first)
    return can_lead and not _opens(last) and (is_unspaced(first) or is_unspaced(last))
