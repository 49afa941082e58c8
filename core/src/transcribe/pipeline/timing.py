"""Moves a window's segments onto the speech, and into the recording's time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from transcribe.pipeline.windows import CHUNK_SECONDS, Window
from transcribe.results import Segment, Word, text_of

ONSET = 0.06  # seconds by which the detector lags the start of speech
LONG_SILENCE = 1.0  # seconds taken out, beyond which a segment is split in two


def place(segment: Segment, window: Window, keep_words: bool) -> Iterator[Segment]:
    if not segment.words:
        yield _in_recording(_on_speech(segment, window), window)
        return
    joins = window.joins()
    words = tuple(
        _in_recording(_on_speech(_on_one_side(word, window, joins), window), window) for word in segment.words
    )
    breaks = [
        index
        for index, (before, after) in enumerate(pairwise(segment.words), 1)
        if (words[index].start - words[index - 1].end) - (after.start - before.end) > LONG_SILENCE
    ]
    for first, last in pairwise([0, *breaks, len(words)]):
        start, end, text = words[first].start, words[last - 1].end, text_of(segment, first, last)
        yield replace(segment, start=start, end=end, text=text, words=words[first:last] if keep_words else ())


def _on_one_side(word: Word, window: Window, joins: Sequence[float]) -> Word:
    """No word lasts across a silence that was taken out: it stays on the side that has more speech."""
    edges = [word.start, *(join for join in joins if word.start < join < word.end), word.end]
    start, end = max(pairwise(edges), key=lambda side: window.speech_between(*side).size)
    return replace(word, start=start, end=end)


def _on_speech[Timed: (Segment, Word)](timed: Timed, window: Window) -> Timed:
    """Models give the silence beside speech to the speech."""
    speech = window.speech_between(timed.start, timed.end)
    if not speech.size:
        return timed
    start = min(max(timed.start, float(speech[0]) - ONSET), timed.end)
    return replace(timed, start=start, end=min(timed.end, float(speech[-1]) + CHUNK_SECONDS))


def _in_recording[Timed: (Segment, Word)](timed: Timed, window: Window) -> Timed:
    start = window.recording_time(timed.start, is_end=False)
    return replace(timed, start=start, end=max(start, window.recording_time(timed.end, is_end=True)))
