"""Account: every stretch of speech has words, and what has none is decoded again.

Only the spans of words count, since a segment's own times can hide anything. Times here are the recording's.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from transcribe.models.family import SAMPLE_RATE, Hypothesis
from transcribe.models.vad import CHUNK
from transcribe.options import Options
from transcribe.pipeline.chunks import Mask, chunk_at, runs, seconds_of
from transcribe.pipeline.evidence import spoken, under
from transcribe.pipeline.spoken_language import Decode
from transcribe.pipeline.thresholds import THRESHOLDS
from transcribe.pipeline.timing import keep_words
from transcribe.pipeline.windows import Window
from transcribe.results import Segment


def account(window: Window, heard: Hypothesis, decode: Decode, options: Options, depth: int = 0) -> list[Segment]:
    segments = spoken(window, heard, options, is_retry=depth > 0)
    is_hopeless = not segments and (depth > 1 or not window.speech.any())
    if depth == THRESHOLDS.max_retry_depth or is_hopeless:
        return segments
    for gaps in chain(_retries(window, segments, options), _suspects(window, heard)):
        part = window[gaps]
        heard_again = decode(part, [heard.language] if heard.language and segments else [])
        found = account(part, heard_again, decode, options, depth + 1)
        for gap in runs(gaps):
            start, end = (window.starts[[gap.start, gap.stop - 1]] + [0, CHUNK]) / SAMPLE_RATE
            old, new = _between(segments, start, end), _between(found, start, end)
            if _likely_letters(new) > _likely_letters(old) + (THRESHOLDS.min_retry_gain_letters if old else 0):
                segments = [*_between(segments, -math.inf, start), *new, *_between(segments, end, math.inf)]
    return segments


def _retries(window: Window, segments: Sequence[Segment], options: Options) -> Iterator[Mask]:
    """A window's gaps go together, since many models take as long for a second as for thirty."""
    least = THRESHOLDS.min_translation_gap_seconds if options.task == "translate" else 0
    loud_sound = window.sound & (window.loudness >= THRESHOLDS.min_masking_loudness)
    gaps = np.zeros(len(window), bool)
    for gap in runs(~under(segments, window)):
        if seconds_of(window.speech[gap]) >= max(least, THRESHOLDS.min_speech_gap_seconds):
            gaps[_out_to_pauses(gap, window)] = True
        elif segments and seconds_of(loud_sound[gap]) >= max(least, THRESHOLDS.min_sound_gap_seconds):
            gaps[gap] = True
    if 0 < gaps.mean() <= THRESHOLDS.max_retry_share:
        yield gaps
    elif seconds_of(gaps) >= THRESHOLDS.min_halved_seconds:
        early = np.arange(len(window)) < window.halves(slice(0, len(window)))[0].stop
        yield from (half for half in (gaps & early, gaps & ~early) if window.sound[half].any())


def _suspects(window: Window, heard: Hypothesis) -> Iterator[Mask]:
    for start, end in heard.suspects:
        alone = np.zeros(len(window), bool)
        alone[_out_to_pauses(slice(chunk_at(start), chunk_at(end)), window)] = True
        if 0 < alone.mean() <= THRESHOLDS.max_retry_share:
            yield alone


def _out_to_pauses(gap: slice, window: Window) -> slice:
    """The words beside a gap are the least certain, and a cut between two of them would spoil both."""
    reach = chunk_at(THRESHOLDS.max_pause_seconds)
    first = window.quietest(gap.start - reach, gap.start + 1, lateness=0.3) if gap.start > reach else 0
    last = window.quietest(gap.stop, gap.stop + reach, lateness=-0.3) if gap.stop + reach < len(window) else len(window)
    return slice(first, last)


def _between(segments: Sequence[Segment], start: float, end: float) -> list[Segment]:
    return [
        part for segment in segments for part in keep_words(segment, lambda w: start <= (w.start + w.end) / 2 < end)
    ]


def _likely_letters(segments: Sequence[Segment]) -> float:
    return sum(word.probability * len(word.text.encode()) for segment in segments for word in segment.words)
