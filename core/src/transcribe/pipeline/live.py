"""Transcribes audio while it arrives.

The last seconds are decoded again and again. A word becomes final when two passes agree on it and enough has been
heard after it, or when the speaker pauses.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Self

import numpy as np

from transcribe.chinese import OneScript
from transcribe.models.family import SAMPLE_RATE
from transcribe.models.vad import CHUNK, FEW_CHUNKS
from transcribe.pipeline.account import account
from transcribe.pipeline.agreement import count_agreed, count_repeated
from transcribe.pipeline.chunks import CHUNK_SECONDS, chunk_at
from transcribe.pipeline.job import Job
from transcribe.pipeline.live_audio import LiveAudio, LiveReader
from transcribe.pipeline.speech import SpeechFinder, measure
from transcribe.pipeline.thresholds import THRESHOLDS
from transcribe.pipeline.windows import Window
from transcribe.results import Update, Word, join_text

UNIT = CHUNK * FEW_CHUNKS  # samples
LEVEL_HISTORY = 16 * UNIT


@dataclass(frozen=True)
class Heard(Word):
    language: str | None


class Stream(Iterator[Update]):
    """If the source fails, what came before is made final, and then its error is raised."""

    def __init__(self, audio: LiveAudio, job: Job) -> None:
        self._reader = LiveReader(audio, job.options)
        self._updates = _updates(self._reader, job)

    def __next__(self) -> Update:
        return next(self._updates)

    def finish(self) -> None:
        """Stops listening. What was heard is still yielded. Safe from any thread, and from a signal handler."""
        self._reader.end()

    def close(self) -> None:
        self._reader.end()
        self._updates.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_reader"):
            self._reader.end()


def _updates(reader: LiveReader, job: Job) -> Generator[Update]:
    """When it is behind, each pass takes in as much as a window has room for, and so it catches up."""
    finder = SpeechFinder(round(job.options.start * SAMPLE_RATE), keep_all=not job.options.vad)
    recent, before = Recent(job), np.zeros(0, np.float32)
    while (block := reader.take(UNIT, recent.room() // UNIT * UNIT, UNIT)).size:
        chunks = finder.push(measure(block, before, job.detector), job.detector)
        yield from recent.extend(chunks, finder.position / SAMPLE_RATE)
        before = np.concatenate([before, block])[-LEVEL_HISTORY:]
        job.check()  # the caller may have forked since
    yield from recent.extend(finder.finish(), math.inf)
    if reader.error:
        raise reader.error


class Recent:
    """The audio that is decoded in each pass, and what is known of its words."""

    def __init__(self, job: Job) -> None:
        self._job, self._in_one_script = job, OneScript(job.options.script)
        self._most = chunk_at(job.engine.family.window_seconds - 1)  # the finder can release some that it has held
        self._chunks = Window.empty()
        self._unheard = 0  # chunks since the last pass
        self._last_speech = self._last_sound = -math.inf
        self._heard_until = -math.inf  # where the last pass to leave nothing open ended
        self._final: list[Heard] = []  # the last few
        self._pending: list[Heard] = []
        self._until = 0.0  # where the final text ends

    def room(self) -> int:
        return max(UNIT, (self._most - len(self._chunks)) * CHUNK)

    def extend(self, chunks: Window, now: float) -> Iterator[Update]:
        """`now` can be past the last chunk, since silence is left out."""
        silence = chunks.first_time - self._chunks.last_time if chunks and self._chunks else 0
        if silence > THRESHOLDS.forget_seconds and self._last_sound <= self._heard_until:
            self._chunks, self._final = Window.empty(), []
        self._chunks += chunks
        self._unheard += len(chunks)
        times = chunks.starts / SAMPLE_RATE
        self._last_speech = float(times[chunks.speech].max(initial=self._last_speech))
        self._last_sound = float(times[chunks.sound].max(initial=self._last_sound))
        is_speaking = self._last_speech > self._heard_until or bool(self._pending)
        step = THRESHOLDS.pass_seconds if is_speaking else THRESHOLDS.doubtful_pass_seconds
        paused = now - self._last_sound > THRESHOLDS.final_pause_seconds
        if self._last_sound > self._heard_until and (paused or self._unheard >= chunk_at(step)):
            yield from self._pass(paused)
        if len(self._chunks) > min(chunk_at(THRESHOLDS.max_context_seconds), self._most // 2):
            self._cut()

    def _pass(self, paused: bool) -> Iterator[Update]:
        window, now, job = self._chunks, self._chunks.last_time + CHUNK_SECONDS, self._job
        expected = [word.language for word in self._final[-1:] if word.language]
        segments = map(self._in_one_script, account(window, job.decode(window, expected), job.decode, job.options))
        heard = [Heard(w.start, w.end, w.text, w.probability, s.language) for s in segments for w in s.words]
        new = heard[count_repeated(self._final, heard, self._until) :]
        agreed = count_agreed(self._pending, new)
        settled = sum(word.end <= now - THRESHOLDS.settled_seconds for word in new[:-1])
        overdue = sum(word.end <= now - THRESHOLDS.overdue_seconds for word in new[:-1])
        # Music can go on through a pause, which then shows only in the words.
        quiet = now - max([self._last_speech, *(word.end for word in new)])
        is_over = paused or (quiet > THRESHOLDS.final_pause_seconds and agreed == len(new))
        count = len(new) if is_over else max(overdue, min(settled, agreed))
        shown, self._pending, self._unheard = self._pending, new[count:], 0
        if is_over:
            self._heard_until = self._chunks.last_time
        if count:
            yield (update := self._update(new[:count], final=True))
            self._final, self._until = [*self._final, *new[:count]][-8:], update.end
        if [word.text for word in self._pending] != ([] if count else [word.text for word in shown]):
            yield self._update(self._pending, final=False)

    def _cut(self) -> None:
        """At the quietest place that leaves some final words as context. Nothing that may still be open is lost."""
        now, overdue = self._chunks.last_time, THRESHOLDS.overdue_seconds
        safe = min(self._pending[0].start if self._pending else now, now - overdue)
        last = int(self._chunks.starts.searchsorted((safe - 1) * SAMPLE_RATE))
        last = min(last, len(self._chunks) - chunk_at(THRESHOLDS.context_seconds))
        last = max(last, len(self._chunks) - self._most + chunk_at(overdue), 1)
        self._chunks = self._chunks[self._chunks.quietest(max(0, last - chunk_at(4)), last) :]
        self._final = [word for word in self._final if word.start >= self._chunks.first_time]

    def _update(self, heard: Sequence[Heard], *, final: bool) -> Update:
        words, at = [], self._until
        for word in heard:  # times from different passes can overlap
            start = max(word.start, at)
            at = max(word.end, round(start + THRESHOLDS.min_word_seconds, 3))
            words.append(Word(start, at, word.text, word.probability))
        if not words:
            return Update(at, at, "", None, 0.0)
        probability = geometric_mean(max(word.probability, 1e-30) for word in words)
        text = join_text(word.text for word in words)
        return Update(words[0].start, at, text, heard[-1].language, probability, tuple(words), final)
