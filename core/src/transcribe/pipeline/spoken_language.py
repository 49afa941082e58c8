"""Decodes each part of a window in the language that is spoken there."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from transcribe.models.family import Confidence, Hypothesis
from transcribe.pipeline.chunks import CHUNK_SECONDS, chunk_at, seconds_of
from transcribe.pipeline.thresholds import THRESHOLDS
from transcribe.pipeline.windows import Window

type Decode = Callable[[Window, Sequence[str]], Hypothesis]  # with the languages that are expected


class Part(NamedTuple):
    span: slice
    language: str
    is_known: bool  # if not, the language is only the likeliest of those nearby


def phrases_of(window: Window) -> list[slice]:
    """The spans whose languages are detected one by one. A short window has none."""
    whole = slice(0, len(window))
    return [phrase for phrase in _phrases(window, whole) if phrase != whole]


def by_language(
    window: Window, heard: Hypothesis, decode: Decode, language_before: Callable[[], str | None]
) -> list[tuple[Window, Hypothesis]]:
    """`language_before` waits for the window before this one, so it is called only in doubt."""
    if not (heard.language and heard.language_probabilities):
        return [(window, heard)]
    spoken = _spoken_languages(heard)
    is_unsure = min(heard.confidences, default=Confidence.SURE) < Confidence.SURE
    if heard.phrase_languages and (spoken - {heard.language} or is_unsure):
        parts = _parts(window, heard, sorted({*spoken, heard.language}))
        if [(part.language, part.is_known) for part in parts] != [(heard.language, True)]:
            return [piece for part in parts for piece in _decode_part(window, part, heard, decode)]
    in_doubt = not spoken and (is_unsure or not _is_sure(heard)) and window.speech.any()
    if in_doubt and (before := language_before()) and before != heard.language:
        again = decode(window, [before])
        heard = max(again, heard, key=_likelihood) if _is_sure(heard) else again
    return [(window, heard)]


def _is_sure(heard: Hypothesis) -> bool:
    return heard.language_probabilities[heard.language or ""] >= THRESHOLDS.sure_language_probability


def _spoken_languages(heard: Hypothesis) -> set[str]:
    sure, likely = THRESHOLDS.sure_language_probability, THRESHOLDS.likely_language_probability
    spoken = {code for odds in heard.phrase_languages for code in odds if odds[code] >= sure}
    for first, second in pairwise(heard.phrase_languages):
        spoken |= {code for code in first if min(first[code], second[code]) > likely}
    votes = Counter(max(odds, key=odds.__getitem__) for odds in heard.phrase_languages)
    return spoken | {code for code, count in votes.items() if count > max(1, votes.total() / 2)}


def _parts(window: Window, heard: Hypothesis, candidates: Sequence[str]) -> list[Part]:
    """Runs of phrases in one language. A short phrase tells too little to be decoded alone."""
    parts: list[Part] = []
    for phrase, odds in zip(phrases_of(window), heard.phrase_languages, strict=True):
        language = max(candidates, key=odds.__getitem__)
        is_short = seconds_of(window.speech[phrase]) < THRESHOLDS.min_lone_phrase_seconds
        is_known = is_short or odds[language] > THRESHOLDS.likely_language_probability
        if not parts:
            parts.append(Part(slice(0, len(window)), language, is_known))
        elif (language, is_known) != (parts[-1].language, parts[-1].is_known):
            parts[-1] = parts[-1]._replace(span=slice(parts[-1].span.start, phrase.start))
            parts.append(Part(slice(phrase.start, len(window)), language, is_known))
    return parts


def _decode_part(window: Window, part: Part, whole: Hypothesis, decode: Decode) -> list[tuple[Window, Hypothesis]]:
    """Another language than the whole window's must give likelier words than that did. An accent often does not."""
    heard = decode(window[part.span], [part.language] if part.is_known else [])
    if not part.is_known and heard.language != part.language and not _is_sure(heard):
        heard = decode(window[part.span], [part.language])
    start, end = part.span.start * CHUNK_SECONDS, part.span.stop * CHUNK_SECONDS
    if heard.language != whole.language and _likelihood(heard) < _likelihood(whole, start, end):
        if len(pieces := _without_unsure_edges(window, part, whole)) > 1:
            return [decoded for piece in pieces for decoded in _decode_part(window, piece, whole, decode)]
        heard = decode(window[part.span], [whole.language or ""])
    return [(window[part.span], heard)]


def _without_unsure_edges(window: Window, part: Part, whole: Hypothesis) -> list[Part]:
    """The part's sure phrases, and what is on each side. A phrase in which the language changes can spoil the rest."""
    starts, is_sure = [], []
    for phrase, odds in zip(phrases_of(window), whole.phrase_languages, strict=True):
        if part.span.start <= phrase.start < part.span.stop:
            starts.append(phrase.start)
            is_sure.append(odds[part.language] >= THRESHOLDS.sure_language_probability)
    if not any(is_sure):
        return [part]
    cuts = [part.span.start, *starts[1:], part.span.stop]
    first, last = cuts[is_sure.index(True)], cuts[-1 - is_sure[::-1].index(True)]
    spans = [(cuts[0], first, False), (first, last, True), (last, cuts[-1], False)]
    return [Part(slice(start, stop), part.language, is_known) for start, stop, is_known in spans if start < stop]


def _likelihood(heard: Hypothesis, start: float = 0, end: float = math.inf) -> float:
    words = (word for segment in heard.segments for word in segment.words)
    return fmean([word.probability for word in words if start <= word.start < end] or [0])


def _phrases(window: Window, span: slice) -> Iterator[slice]:
    if span.stop - span.start > chunk_at(THRESHOLDS.max_phrase_seconds):
        for half in window.halves(span):
            yield from _phrases(window, half)
    elif seconds_of(window.speech[span]) >= THRESHOLDS.min_phrase_speech_seconds:
        yield span
