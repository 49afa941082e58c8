"""From a window's tokens to its segments and words."""

import codecs
import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

from transcribe.languages import is_unspaced
from transcribe.models.whisper.alignment import Span
from transcribe.models.whisper.config import SECONDS_PER_POSITION, WhisperConfig
from transcribe.models.whisper.search import Found
from transcribe.models.whisper.vocabulary import Vocabulary
from transcribe.results import Segment, Word


@dataclass
class Piece:
    """Whole characters, and the places of the tokens that spell them."""

    text: str
    places: list[int]  # in a word, without those of its punctuation

    @property
    def is_spoken(self) -> bool:
        return any(unicodedata.category(character)[0] in "LNMS" for character in self.text)


def read_segments(
    found: Found, spans: Sequence[Span] | None, seconds: float, config: WhisperConfig, vocabulary: Vocabulary
) -> Iterator[Segment]:
    """With `spans`, which say when each token was spoken, segments get words."""
    tokens, logs = found.beam.tokens, found.beam.log_probabilities
    utf8 = codecs.getincrementaldecoder("utf-8")("ignore")

    def stamp(place: int) -> float:
        """Text that no timestamp closes runs to the end of the window."""
        steps = tokens[place] - config.first_timestamp if place < len(tokens) else -1
        return seconds if steps < 0 else min(steps * SECONDS_PER_POSITION, seconds)

    def timed(word: Piece, spans: Sequence[Span]) -> Word:
        probability = fmean(math.exp(logs[place]) for place in word.places)
        return Word(spans[word.places[0]][0], spans[word.places[-1]][1], " ".join(word.text.split()), probability)

    for is_text, run in groupby(range(len(tokens)), lambda place: tokens[place] < config.end):
        places = list(run)
        if not is_text:
            continue
        pieces = [Piece(utf8.decode(vocabulary.decode([tokens[place]])), [place]) for place in places]
        if text := " ".join("".join(piece.text for piece in pieces).split()):
            words = tuple(timed(word, spans) for word in split_words(pieces)) if spans else ()
            probability = math.exp(fmean(logs[place] for place in places))
            yield Segment(stamp(places[0] - 1), stamp(places[-1] + 1), text, found.language, probability, words)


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
