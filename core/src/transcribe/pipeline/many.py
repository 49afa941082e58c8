"""Many recordings, each on a thread and with a queue of its own, so that batches are filled across them."""

import os
import threading
from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from queue import SimpleQueue

from transcribe.options import Options
from transcribe.pipeline.audio import Audio
from transcribe.pipeline.flow import Progress, transcribe
from transcribe.pipeline.job import Engine, Job, in_thread
from transcribe.pipeline.transcription import Transcription
from transcribe.results import Segment

PATIENCE_SECONDS = 0.1  # for a recording to be read, before those ahead of it are handed out


class Background:
    """Starts when the recording before it has been read, or when its own text is asked for."""

    def __init__(self, audio: Audio, job: Job) -> None:
        self.ended = threading.Event()
        self._audio, self._job, self._unstarted = audio, job, threading.Lock()
        self._queue: SimpleQueue[Segment | Progress | Exception | None] = SimpleQueue()

    def start(self, _: object = None) -> None:
        if self._unstarted.acquire(blocking=False):
            in_thread(self._run)

    def events(self) -> Generator[Segment | Progress]:
        while True:
            self._job.engine.workers.check_process()
            self.start()
            if (event := self._queue.get()) is None:
                return
            if isinstance(event, Exception):
                raise event
            yield event

    def cancel(self) -> None:
        self._job.cancel()
        self._queue.put(None)
        self.ended.set()

    def _run(self) -> None:
        try:
            for event in transcribe(self._audio, self._job):
                self._queue.put(event)
        except Exception as error:
            self._queue.put(error)
        self.cancel()


def transcribe_many(recordings: Iterable[Audio], options: Options, engine: Engine) -> Iterator[Transcription]:
    """It ends when every transcription has, so that the model can then be closed."""
    places = threading.Semaphore(engine.windows_in_flight)
    ahead: deque[Transcription] = deque()
    endings: list[threading.Event] = []
    read: Future[None] = Future()
    read.set_result(None)
    for audio in recordings:
        job = Job(engine, options, places)
        work = Background(audio, job)
        ahead.append(Transcription(audio, options, work.events(), work.cancel))
        endings.append(work.ended)
        read.add_done_callback(work.start)
        read = job.read
        # A generator may close its file, or fill its array again, once it is asked for the next.
        is_lent = not isinstance(recordings, Collection) and not isinstance(audio, str | os.PathLike)
        while len(ahead) > engine.windows_in_flight or (is_lent and wait([read], PATIENCE_SECONDS).not_done):
            if ahead:
                yield ahead.popleft()
            engine.workers.check_process()
    while ahead:
        yield ahead.popleft()
    for ending in endings:
        engine.workers.check_process()
        ending.wait()
