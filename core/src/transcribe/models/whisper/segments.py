"""From a window's tokens to its segments and words."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from statistics import fmean

from transcribe.models.vocabulary import Vocabulary
from transcribe.models.whisper.config import SECONDS_PER_POSITION, WhisperConfig
from transcribe.models.whisper.search import Found
from transcribe.models.words import Span, spell, split_words, timed_word
from transcribe.results import Segment


def read_segments(
    found: Found, spans: Sequence[Span], seconds: float, config: WhisperConfig, vocabulary: Vocabulary
) -> Iterator[Segment]:
    """`spans` say when each token was spoken."""
    tokens, logs = found.beam.tokens, found.beam.log_probabilities

    def stamp(place: int) -> float:
        """Text that no timestamp closes runs to the end of the window."""
        steps = tokens[place] - config.first_timestamp if place < len(tokens) else -1
        return seconds if steps < 0 else min(steps * SECONDS_PER_POSITION, seconds)

    # A timestamp can fall inside a character, so all the text is spelt at once.
    spelt = iter(spell(tokens, [place for place, token in enumerate(tokens) if token < config.end], vocabulary))
    for is_text, run in groupby(range(len(tokens)), lambda place: tokens[place] < config.end):
        places = list(run)
        if not is_text:
            continue
        pieces = list(islice(spelt, len(places)))
        if text := " ".join("".join(piece.text for piece in pieces).split()):
            words = tuple(timed_word(word, spans, logs) for word in split_words(pieces))
            probability = math.exp(fmean(logs[place] for place in places))
            yield Segment(stamp(places[0] - 1), stamp(places[-1] + 1), text, found.language, probability, words)
