"""Keeps the worker supplied with windows from one recording after another, and reports what comes back in order."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from weakref import WeakSet

from transcribe.errors import AudioError
from transcribe.models.family import SAMPLE_RATE, Family, Hypothesis, Request, Samples
from transcribe.models.vad import VadState, VoiceDetector
from transcribe.options import Options
from transcribe.pipeline.audio import Audio, read_audio
from transcribe.pipeline.listener import Attempt, Listener, Task
from transcribe.pipeline.speech import SpeechFinder
from transcribe.pipeline.windows import Window, WindowPacker
from transcribe.pipeline.worker import Worker
from transcribe.results import Segment

SPARE_WINDOWS = 4  # in flight beyond a batch, so that a slot is refilled at once


@dataclass(frozen=True)
class Opened:
    audio: Audio


@dataclass(frozen=True)
class Reached:
    seconds: float
    expected: float | None


@dataclass(frozen=True)
class Ended:
    error: AudioError | None


type Event = Opened | Reached | Segment | Ended


class Running:
    """A window's task, and its result once it has one."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self.awaited: Future[Hypothesis] | None = next(task)
        self.segments: list[Segment] = []

    def advance(self) -> None:
        while self.awaited and self.awaited.done():
            try:
                self.awaited = next(self._task)
            except StopIteration as stop:
                self.awaited, self.segments = None, stop.value

    def result(self) -> list[Segment]:
        while self.awaited:
            wait([self.awaited])
            self.advance()
        return self.segments


@dataclass(frozen=True)
class Pipeline:
    family: Family
    detector: VoiceDetector
    worker: Worker

    def run(self, recordings: Iterable[Audio], options: Options) -> Generator[Event]:
        """Yields Opened, then Reached and Segment events, then Ended, for each recording."""
        batch = self.family.decoder.capacity
        with self.listening(options) as listener:
            items = (item for audio in recordings for item in self._begin(audio, options, listener))
            with closing(items):
                for event in _in_order(items, batch + min(batch, SPARE_WINDOWS)):
                    yield event
                    self.worker.check()  # the caller may have forked since

    @contextmanager
    def listening(self, options: Options) -> Iterator[Listener]:
        """At the end, whatever is still under way is cancelled."""
        futures: WeakSet[Future[Hypothesis]] = WeakSet()

        def submit(samples: Samples, request: Request) -> Future[Hypothesis]:
            features = self.family.features(samples, exact=request.exact)
            futures.add(future := self.worker.submit(features, request, id(futures)))
            return future

        try:
            yield Listener(submit, options)
        finally:
            for future in list(futures) if self.worker.is_here else ():
                future.cancel()

    def speech_finder(self, options: Options) -> SpeechFinder:
        detect = partial(self.worker.call, partial(self.detector, state=VadState()))
        return SpeechFinder(detect, round(options.start * SAMPLE_RATE), keep_all=not options.vad)

    def _begin(self, audio: Audio, options: Options, listener: Listener) -> Iterator[Event | Running]:
        """A window's task starts once the next window has been submitted, since it may ask for its language."""
        yield Opened(audio)
        earlier: list[Future[Hypothesis]] = []
        current: Attempt | None = None
        for item in self._windows(audio, options):
            following = listener.begin(item) if isinstance(item, Window) else None
            if current and not isinstance(item, Reached):
                yield Running(listener.follow(current, [*earlier, *([following.future] if following else [])]))
                earlier = [current.future]
            if isinstance(item, Window):
                current = following
            else:
                yield item

    def _windows(self, audio: Audio, options: Options) -> Iterator[Window | Reached | Ended]:
        finder, packer = self.speech_finder(options), WindowPacker(self.family.window_seconds)
        lengths: list[float] = []
        failure = None

        def wanted(window: Window) -> bool:
            return bool(window.speech.any() if options.vad else window.samples.any())

        try:
            for block in read_audio(audio, options, lengths.append):
                yield from filter(wanted, packer.push(finder.push(block)))
                yield Reached(finder.position / SAMPLE_RATE, lengths[0] if lengths else None)
        except AudioError as error:
            failure = error
        yield from filter(wanted, (*packer.push(finder.finish()), *packer.finish()))
        yield Ended(failure)


def _in_order(items: Iterator[Event | Running], most_running: int) -> Iterator[Event]:
    queue: deque[Event | Running] = deque()
    tasks: deque[Running] = deque()
    exhausted = False
    while queue or not exhausted:
        if not exhausted and len(tasks) < most_running:
            if (item := next(items, None)) is None:
                exhausted = True
            else:
                queue.append(item)
            if isinstance(item, Running):
                tasks.append(item)
        else:
            wait([task.awaited for task in tasks if task.awaited], return_when=FIRST_COMPLETED)
        for task in tasks:
            task.advance()
        while queue and not (isinstance(queue[0], Running) and queue[0].awaited):
            if isinstance(head := queue.popleft(), Running):
                yield from tasks.popleft().segments
            else:
                yield head
