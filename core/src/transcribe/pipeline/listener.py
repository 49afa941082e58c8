"""Turns a window into segments, and decodes again the parts that went wrong.

The work is written as tasks: generators that yield the future that they are waiting for.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from transcribe.models.family import Hypothesis, Request, Samples
from transcribe.options import Options
from transcribe.pipeline import doubts
from transcribe.pipeline.levels import level_phrases
from transcribe.pipeline.timing import place
from transcribe.pipeline.windows import Window, chunk_at
from transcribe.results import Segment

type Task = Generator[Future[Hypothesis], None, list[Segment]]

SHORTEST_SPLIT = 4.0  # seconds
LONGEST_PHRASE = 9.0  # seconds that are taken to be in one language
MOST_ATTEMPTS = 3


@dataclass(frozen=True)
class Attempt:
    window: Window
    future: Future[Hypothesis]
    number: int = 1


class Listener:
    def __init__(self, submit: Callable[[Samples, Request], Future[Hypothesis]], options: Options) -> None:
        self._submit, self._options = submit, options

    def begin(
        self,
        window: Window,
        expected: tuple[str, ...] = (),
        number: int = 1,
        language: str | None = None,
        *,
        exact: bool = False,
    ) -> Attempt:
        options = replace(self._options, language=language) if language else self._options
        speech = window.speech_between(0, window.seconds)
        align = options.word_timestamps or bool(window.joins())
        request = Request(
            options, window.seconds, float(speech[-1]) if speech.size else 0, expected, align, exact or number > 1
        )
        return Attempt(window, self._submit(level_phrases(window.samples, window.speech), request), number)

    def follow(self, attempt: Attempt, beside: Sequence[Future[Hypothesis]]) -> Task:
        """Settles a first attempt's language with the help of the windows on either side, and then mends it."""
        yield attempt.future
        heard = attempt.future.result()
        if heard.language_probabilities:
            yield from beside
            neighbours = [future.result() for future in beside]
            expected = doubts.expected_languages(heard, neighbours)
            if attempt.window.seconds > LONGEST_PHRASE and doubts.may_change_language(heard, neighbours):
                return (yield from self._by_language(attempt, expected))
            if heard.language not in expected:
                attempt = self.begin(attempt.window, expected)
        return (yield from self.mend([attempt]))

    def _by_language(self, whole: Attempt, expected: tuple[str, ...]) -> Task:
        """Finds the language of each phrase, and then decodes each run of one language in one piece."""
        spans = [span for span in _phrases(whole.window, 0, len(whole.window)) if whole.window[span].speech.any()]
        phrases = [(span, self.begin(whole.window[span], expected)) for span in spans]
        yield from (attempt.future for _, attempt in phrases)
        runs = [(language, list(run)) for language, run in groupby(phrases, lambda p: p[1].future.result().language)]
        if {language for language, _ in runs} <= {whole.future.result().language}:
            return (yield from self.mend([whole]))
        attempts = [
            self.begin(whole.window[run[0][0].start : run[-1][0].stop], language=language) if run[1:] else run[0][1]
            for language, run in runs
        ]
        return (yield from self.mend(attempts))

    def mend(self, attempts: Iterable[Attempt]) -> Task:
        segments: list[Segment] = []
        for attempt in attempts:
            yield attempt.future
            if doubts.may_be_spoilt_by_shortcut(heard := attempt.future.result()):
                attempt = self.begin(attempt.window, language=heard.language, exact=True)
                yield attempt.future
            window, heard = attempt.window, attempt.future.result()
            kept = [
                segment for segment in heard.segments if doubts.is_credible(segment, heard, window, self._options.vad)
            ]
            may_retry = attempt.number < MOST_ATTEMPTS
            missed = list(doubts.missed_parts(window, kept)) if may_retry else []
            lost = (missed and not kept) or (may_retry and any(doubts.is_sparse(segment, window) for segment in kept))
            if window.seconds >= SHORTEST_SPLIT and window.speech.any() and (lost or not heard.complete):
                kept, missed = [], [window[span] for span in _halves(window, 0, len(window))]
            elif not kept:
                missed = []  # the same audio would give the same nothing
            segments += [part for segment in kept for part in place(segment, window, self._options.word_timestamps)]
            expected = (heard.language,) if heard.language else ()
            again = [self.begin(part, expected, attempt.number + 1) for part in missed if part.speech.any()]
            segments += yield from self.mend(again)
        return _in_order(segments)


def _halves(window: Window, first: int, last: int) -> tuple[slice, slice]:
    cut = window.quietest(first + (last - first) // 5, last - (last - first) // 5)
    return slice(first, cut), slice(cut, last)


def _phrases(window: Window, first: int, last: int) -> Iterator[slice]:
    if last - first <= chunk_at(LONGEST_PHRASE):
        yield slice(first, last)
    else:
        for half in _halves(window, first, last):
            yield from _phrases(window, half.start, half.stop)


def _in_order(segments: list[Segment]) -> list[Segment]:
    """Where parts of different attempts meet, the earlier one gives way."""
    ordered = sorted(segments, key=lambda segment: segment.start)
    return [_ending_by(segment, following.start) for segment, following in pairwise(ordered)] + ordered[-1:]


def _ending_by(segment: Segment, time: float) -> Segment:
    if segment.end <= time:
        return segment
    words = tuple(replace(word, start=min(word.start, time), end=min(word.end, time)) for word in segment.words)
    return replace(segment, end=time, words=words)
