"""From a window's tokens, each on its frames, to its sentences and words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import geometric_mean
from typing import NamedTuple

from transcribe.models.family import Confidence, Hypothesis, Request
from transcribe.models.vocabulary import Vocabulary
from transcribe.models.words import spell, split_words, timed_word
from transcribe.results import Segment, Word, join_text

LONGEST_PAUSE = 1.5  # seconds, inside a segment
SENTENCE_ENDS = tuple(".?!。？！")  # noqa: RUF001
ABBREVIATION = 4  # letters; a capitalised word of fewer, such as Mrs., does not end a sentence
SENTENCE_WORDS = 5
DRIFT_PROBABILITY = 0.8
SURE_PROBABILITY = 0.5
SURE_LONE_PROBABILITY = 0.85  # the model cannot say "no speech", and so takes any hum for "Mm-hmm."


@dataclass(frozen=True)
class FrameModel:
    """What decoding needs to know of a model that labels frames: by CTC, or as a transducer."""

    vocabulary: Vocabulary
    tokens: int  # with the blank
    blank: int
    languages: Sequence[str]  # empty if the model does not say
    width: int  # of a frame
    max_frames: int  # in a window
    frame_seconds: float
    lag_seconds: float = 0  # by which a token's frame comes after the start of its sound


class Emission(NamedTuple):
    token: int
    frame: int
    frames: int
    probability: float


def read_hypothesis(emitted: Sequence[Emission], request: Request, model: FrameModel) -> Hypothesis:
    """The model does not say which language it heard, so that is the user's or the only one that it knows."""
    language = request.options.language or (model.languages[0] if len(model.languages) == 1 else None)
    tokens, vocabulary = tuple(emission.token for emission in emitted), model.vocabulary

    def time_of(frame: float) -> float:
        return min(max(0, frame * model.frame_seconds - model.lag_seconds), request.seconds)

    following = [*(emission.frame for emission in emitted[1:]), math.inf]
    spans = [
        (time_of(emission.frame), time_of(min(emission.frame + max(1, emission.frames), limit)))
        for emission, limit in zip(emitted, following, strict=False)
    ]
    logs = [math.log(emission.probability) for emission in emitted]
    pieces = spell(tokens, [place for place, token in enumerate(tokens) if vocabulary.decode([token])], vocabulary)
    words = [timed_word(word, spans, logs) for word in split_words(pieces) if word.text.strip()]
    breaks = [at for at, pair in enumerate(pairwise(words), 1) if _ends_segment(*pair)]
    segments = [_segment(words[first:last], language) for first, last in pairwise([0, *breaks, len(words)]) if words]
    suspects = tuple((s.start, s.end) for s in segments if language is None and _may_have_drifted(s))
    return Hypothesis(tuple(segments), tuple(map(_confidence, segments)), tokens, language, suspects=suspects)


def _may_have_drifted(segment: Segment) -> bool:
    """Nothing tells the model the language, and it can slide into that of a sentence nearby."""
    return len(segment.words) >= SENTENCE_WORDS and segment.probability < DRIFT_PROBABILITY


def _confidence(segment: Segment) -> Confidence:
    needed = SURE_LONE_PROBABILITY if len(segment.words) == 1 else SURE_PROBABILITY
    return Confidence.SURE if segment.probability >= needed else Confidence.PLAUSIBLE


def _ends_segment(word: Word, following: Word) -> bool:
    text = word.text.rstrip("\"')»”")
    abbreviated = text.endswith(".") and len(text) <= ABBREVIATION and text[0].isupper()
    ends_sentence = text.endswith(SENTENCE_ENDS) and not abbreviated and not following.text[0].islower()
    return ends_sentence or following.start - word.end > LONGEST_PAUSE


def _segment(words: Sequence[Word], language: str | None) -> Segment:
    probability = geometric_mean(word.probability for word in words)
    return Segment(words[0].start, words[-1].end, join_text(w.text for w in words), language, probability, tuple(words))
