"""Turns a window into segments, and decodes again the parts that went wrong.

Each method is a task: a generator that yields the future that it is waiting for.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from transcribe.models.family import Hypothesis, Request, Samples
from transcribe.options import Options
from transcribe.pipeline.timing import place
from transcribe.pipeline.windows import CHUNK_SECONDS, Window, chunk_at
from transcribe.results import Segment

Task = Generator[Future[Hypothesis], None, list[Segment]]

SHORTEST_SPLIT = 4.0  # seconds
MISSED_SPEECH = 1.5  # seconds of speech outside every segment that make us listen again
MOST_ATTEMPTS = 3
SURE, POSSIBLE = 0.7, 0.15  # probabilities of a language
QUIET = 0.1  # a window whose peak is under this is amplified


@dataclass(frozen=True)
class Attempt:
    window: Window
    future: Future[Hypothesis]
    languages: tuple[str, ...] = ()
    number: int = 1


class Listener:
    def __init__(self, submit: Callable[[Samples, Request], Future[Hypothesis]], options: Options) -> None:
        self._submit, self._options = submit, options

    def begin(self, window: Window, languages: tuple[str, ...] = (), number: int = 1) -> Attempt:
        speech = window.speech_between(0, window.seconds)
        align = self._options.word_timestamps or bool(window.joins())
        request = Request(self._options, window.seconds, float(speech[-1]) if speech.size else 0, languages, align)
        peak = float(np.abs(window.samples).max())
        samples = window.samples * np.float32(0.5 / peak) if 1e-9 < peak < QUIET or peak > 2 else window.samples
        return Attempt(window, self._submit(samples, request), languages, number)

    def follow(self, attempt: Attempt, neighbours: Sequence[Future[Hypothesis]]) -> Task:
        """Settles a first attempt's language with the help of the windows on either side, and then mends it."""
        yield attempt.future
        heard = attempt.future.result()
        if heard.language_probabilities:
            yield from neighbours
            languages = likely_languages(heard, [future.result() for future in neighbours])
            if len(languages) > 1:
                return (yield from self._each(_phrases(attempt.window), languages, 1))
            if languages != (heard.language,):
                attempt = self.begin(attempt.window, languages)
        return (yield from self._mend(attempt))

    def _each(self, windows: Iterator[Window], languages: tuple[str, ...], number: int) -> Task:
        segments = []
        for attempt in [self.begin(window, languages, number) for window in windows if window.speech.any()]:
            segments += yield from self._mend(attempt)
        return segments

    def _mend(self, attempt: Attempt) -> Task:
        yield attempt.future
        window, heard = attempt.window, attempt.future.result()
        if not heard.complete and window.seconds >= SHORTEST_SPLIT and window.speech.any():
            return (yield from self._each(_halves(window), attempt.languages or (heard.language,), attempt.number))
        kept = [segment for segment in heard.segments if is_credible(segment, heard, window)]
        segments = [part for segment in kept for part in place(segment, window, self._options.word_timestamps)]
        if attempt.number < MOST_ATTEMPTS:
            segments += yield from self._each(_missed(window, kept), attempt.languages, attempt.number + 1)
        return _in_order(segments)


def likely_languages(heard: Hypothesis, neighbours: Sequence[Hypothesis]) -> tuple[str, ...]:
    """The languages that a window may hold. One that differs from a neighbour's may hold the change."""
    nearby = [hypothesis for hypothesis in (heard, *neighbours) if hypothesis.segments] or [heard]
    sure = {h.language for h in nearby if h.language_probabilities[h.language] >= SURE}
    if sure:
        return tuple(sorted(sure))
    return (max(heard.language_probabilities, key=lambda code: sum(h.language_probabilities[code] for h in nearby)),)


def is_credible(segment: Segment, heard: Hypothesis, window: Window) -> bool:
    return True


def _missed(window: Window, segments: Sequence[Segment]) -> Iterator[Window]:
    edges = [0, *(time for segment in segments for time in (segment.start, segment.end)), window.seconds]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if window.speech_between(start, end).size * CHUNK_SECONDS < MISSED_SPEECH:
            continue
        if segments:
            yield window[chunk_at(start) : chunk_at(end)]
        elif window.seconds >= SHORTEST_SPLIT:  # the same audio would give the same nothing
            yield from _halves(window)


def _halves(window: Window) -> Iterator[Window]:
    cut = window.quietest(len(window) // 4, 3 * len(window) // 4)
    return iter((window[:cut], window[cut:]))


def _phrases(window: Window) -> Iterator[Window]:
    if window.seconds < 10:
        yield window
    else:
        for half in _halves(window):
            yield from _phrases(half)


def _in_order(segments: list[Segment]) -> list[Segment]:
    return sorted(segments, key=lambda segment: segment.start)
