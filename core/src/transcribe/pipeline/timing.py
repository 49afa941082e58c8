"""Moves words onto the speech and into the recording's time. A segment lasts as long as its words."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice, pairwise

import numpy as np

from transcribe.pipeline.chunks import CHUNK_SECONDS, runs
from transcribe.pipeline.thresholds import THRESHOLDS
from transcribe.pipeline.windows import Window
from transcribe.results import Segment, Word, text_of

ONSET_SECONDS = 0.06  # by which the detector lags the start of speech


def with_words(segment: Segment) -> Segment:
    """For a family that does not time words, they share their segment's time."""
    if segment.words:
        return segment
    texts = segment.text.split() or [""]
    spans = pairwise(np.linspace(segment.start, segment.end, len(texts) + 1).tolist())
    words = (Word(start, end, text, segment.probability) for text, (start, end) in zip(texts, spans, strict=True))
    return replace(segment, words=tuple(words))


def place(segment: Segment, window: Window) -> list[Segment]:
    """A segment is split where its words are far apart."""
    joins = window.joins()
    words = [_place_word(word, window, joins) for word in segment.words]
    pauses = [after.start - before.end for before, after in pairwise(words)]
    breaks = [index for index, pause in enumerate(pauses, 1) if pause > THRESHOLDS.max_pause_seconds]
    placed = _with_words(segment, words)
    return [_part(placed, first, last) for first, last in pairwise([0, *breaks, len(words)])]


def keep_words(segment: Segment, is_kept: Callable[[Word], bool]) -> list[Segment]:
    kept = list(map(is_kept, segment.words))
    return [segment] if all(kept) else [_part(segment, run.start, run.stop) for run in runs(np.array(kept))]


def longest_seconds(word: Word) -> float:
    return THRESHOLDS.word_seconds + THRESHOLDS.letter_seconds * len(word.text.encode())


def without_overlaps(segments: Sequence[Segment], window: Window) -> Iterator[Segment]:
    """Gives each word a time of its own inside the window. A short one may have been left none by its neighbours."""
    words, least = [word for segment in segments for word in segment.words], THRESHOLDS.min_word_seconds
    limit = window.recording_time(window.seconds, is_end=True)
    least = min(least, (limit - window.recording_time(0, is_end=False)) / max(1, len(words)))
    pushed = list(accumulate((word.start for word in words), lambda before, start: max(start, before + least)))
    starts = [round(min(start, limit - least * (len(words) - at)), 3) for at, start in enumerate(pushed)]
    moved = (
        replace(word, start=start, end=min(max(word.end, round(start + least, 3)), following))
        for word, (start, following) in zip(words, pairwise([*starts, limit]), strict=True)
    )
    return (_with_words(segment, list(islice(moved, len(segment.words)))) for segment in segments)


def _place_word(word: Word, window: Window, joins: Sequence[float]) -> Word:
    """Models give a word the silence beside it, and any speech that they skip. Some put it in the pause before it."""
    edges = [word.start, *(join for join in joins if word.start < join < word.end), word.end]
    start, end = max(pairwise(edges), key=lambda side: window.speech_between(*side).size)
    if (speech := window.speech_between(start, end)).size:
        start, end = max(start, float(speech[0]) - ONSET_SECONDS), min(end, float(speech[-1]) + CHUNK_SECONDS)
    elif start < end and (speech := window.speech_between(end, end + THRESHOLDS.word_slack_seconds)).size:
        start, end = max(start, float(speech[0]) - ONSET_SECONDS), float(speech[0]) + CHUNK_SECONDS
    start, end = window.recording_time(start, is_end=False), window.recording_time(end, is_end=True)
    return Word(start, max(start, min(end, round(start + longest_seconds(word), 3))), word.text, word.probability)


def _part(segment: Segment, first: int, last: int) -> Segment:
    return _with_words(replace(segment, text=text_of(segment, first, last)), segment.words[first:last])


def _with_words(segment: Segment, words: Sequence[Word]) -> Segment:
    return replace(segment, start=words[0].start, end=words[-1].end, words=tuple(words))
