"""From a window's tokens, each on its frames, to its sentences and words."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import geometric_mean
from typing import NamedTuple

from transcribe.models.family import Hypothesis, Request
from transcribe.models.parakeet.config import SECONDS_PER_FRAME
from transcribe.models.vocabulary import Vocabulary
from transcribe.models.words import spell, split_words, timed_word
from transcribe.results import Segment, Word, join_text

LONGEST_PAUSE = 1.5  # seconds, inside a segment
ABBREVIATION = 4  # letters; a capitalised word of fewer, such as Mrs., does not end a sentence


class Emission(NamedTuple):
    token: int
    frame: int
    frames: int
    probability: float


def read_hypothesis(
    emitted: Sequence[Emission], request: Request, vocabulary: Vocabulary, language: str | None
) -> Hypothesis:
    """The model does not say which language it heard, so that is the user's or the only one that it knows."""
    tokens, language = tuple(emission.token for emission in emitted), request.options.language or language
    edges = [
        (e.frame, e.frame + max(1, e.frames), f.frame) for e, f in pairwise([*emitted, Emission(0, 1 << 30, 0, 0)])
    ]
    spans = [
        (min(start * SECONDS_PER_FRAME, request.seconds), min(min(end, following) * SECONDS_PER_FRAME, request.seconds))
        for start, end, following in edges
    ]
    logs = [math.log(emission.probability) for emission in emitted]
    pieces = spell(tokens, [place for place, token in enumerate(tokens) if vocabulary.decode([token])], vocabulary)
    words = [timed_word(word, spans, logs) for word in split_words(pieces) if word.text.strip()]
    breaks = [at for at, pair in enumerate(pairwise(words), 1) if _ends_segment(*pair)]
    segments = (_segment(words[first:last], language) for first, last in pairwise([0, *breaks, len(words)]) if words)
    return Hypothesis(tuple(segments), language, {}, silence_probability=None, complete=True, tokens=tokens)


def _ends_segment(word: Word, following: Word) -> bool:
    text = word.text.rstrip("\"')»”")
    abbreviated = text.endswith(".") and len(text) <= ABBREVIATION and text[0].isupper()
    ends_sentence = text.endswith((".", "?", "!")) and not abbreviated and not following.text[0].islower()
    return ends_sentence or following.start - word.end > LONGEST_PAUSE


def _segment(words: Sequence[Word], language: str | None) -> Segment:
    probability = geometric_mean(word.probability for word in words)
    return Segment(words[0].start, words[-1].end, join_text(w.text for w in words), language, probability, tuple(words))
