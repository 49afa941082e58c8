"""Decode: one recording's share of a model, which any thread can take away."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from transcribe.errors import TranscribeError
from transcribe.models.family import Family, Features, Hypothesis, Request
from transcribe.models.vad import VoiceDetector
from transcribe.options import Options
from transcribe.pipeline.chunks import CHUNK_SECONDS, seconds_of
from transcribe.pipeline.levels import level_phrases
from transcribe.pipeline.timing import with_words
from transcribe.pipeline.windows import Window
from transcribe.pipeline.worker import Workers

STOPPED = "the transcription was stopped before its end"
SPARE_WINDOWS = 4  # in flight beyond a batch, so that a slot is refilled at once


@dataclass(frozen=True)
class Engine:
    family: Family
    detector: VoiceDetector
    workers: Workers
    feeding_threads: int

    @property
    def windows_in_flight(self) -> int:
        batch = self.family.decoder.capacity
        return len(self.workers) * (batch + min(batch, max(SPARE_WINDOWS, 2 * self.family.encoder_batch)))


def in_thread[T](function: Callable[[], T]) -> Future[T]:
    """An executor would hold up the exit, and refuse work once the main thread has ended."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    future.set_running_or_notify_cancel()
    threading.Thread(target=run, name="transcribe-task", daemon=True).start()
    return future


def ahead[T, U](function: Callable[[T], U], items: Iterable[T], count: int) -> Iterator[U]:
    """Like `map`, with up to `count` calls running on threads of their own."""
    if count == 1:
        yield from map(function, items)
        return
    running: deque[Future[U]] = deque()
    for item in items:
        running.append(in_thread(partial(function, item)))
        if len(running) >= count:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


class Job:
    def __init__(self, engine: Engine, options: Options, places: threading.Semaphore | None = None) -> None:
        """Jobs that share `places` share one limit on their windows, and one turn at the model."""
        self.engine, self.options = engine, options
        self.read: Future[None] = Future()  # is done once the job wants no more of its audio
        self._places = places or threading.Semaphore(engine.windows_in_flight)
        self._unanswered: set[Future[Any]] = set()
        self._cancelled = False

    def check(self) -> None:
        self.engine.workers.check()
        if self._cancelled:
            raise TranscribeError(STOPPED)

    def cancel(self) -> None:
        self._cancelled = True
        if self.engine.workers.is_here:  # a lock may have been held at a fork
            for future in self._unanswered.copy():
                future.cancel()
            self.end_reading()

    def end_reading(self) -> None:
        with suppress(InvalidStateError):
            self.read.set_result(None)

    def start[T](self, task: Callable[[], T]) -> Future[T]:
        """Waits for a place, so that the audio is read no faster than it is decoded."""
        while not self._places.acquire(timeout=0.1):
            self.check()
        future = in_thread(task)
        future.add_done_callback(lambda _: self._places.release())
        return future

    @property
    def detector(self) -> VoiceDetector:
        self.check()
        return self.engine.detector

    def features(self, window: Window, exact: bool = False) -> Features:
        return self.engine.family.features(level_phrases(window.samples, window.speech), exact=exact)

    def decode(
        self,
        window: Window,
        expected: Sequence[str] = (),
        phrases: Sequence[slice] = (),
        features: Features | None = None,
    ) -> Hypothesis:
        request = Request(
            self.options,
            window.seconds,
            speech_end=CHUNK_SECONDS * int(np.flatnonzero(window.speech).max(initial=0)),
            sound_end=CHUNK_SECONDS * int(np.flatnonzero(window.sound).max(initial=0)),
            is_masked=seconds_of(window.speech) < seconds_of(window.sound) / 2,
            expected_languages=tuple(expected),
            phrases=tuple((CHUNK_SECONDS * phrase.start, CHUNK_SECONDS * phrase.stop) for phrase in phrases),
        )
        heard = self._ask(self.features(window) if features is None else features, request)
        if heard.retry:
            heard = self._ask(self.features(window, heard.retry.exact), heard.retry)
        return replace(heard, segments=tuple(map(with_words, heard.segments)))

    def _ask(self, features: Features, request: Request) -> Hypothesis:
        future = self.engine.workers.submit(features, request, self._places)
        self._unanswered.add(future)
        try:
            if self._cancelled:
                future.cancel()
            return future.result()
        except CancelledError:
            raise TranscribeError(STOPPED) from None
        finally:
            self._unanswered.discard(future)
