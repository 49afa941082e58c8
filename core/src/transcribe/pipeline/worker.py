"""The threads that own a model's backends and fill its batches from every caller."""

import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from queue import SimpleQueue

from transcribe.backends.stages import Runtime
from transcribe.errors import DeviceError, TranscribeError
from transcribe.ggml.lanes import CLOSED
from transcribe.models.family import Family, Features, Hypothesis, Request


@dataclass(frozen=True)
class Decoding:
    future: Future[Hypothesis]
    features: Features
    request: Request
    caller: Hashable

    def is_like(self, other: Decoding) -> bool:
        same_beams = self.request.options.beam_size == other.request.options.beam_size
        return same_beams and self.features.shape == other.features.shape


def fair_place(waiting: Sequence[Hashable], caller: Hashable) -> int:
    """A caller's nth job in the queue goes after its own, and before any other caller's job that is past the nth."""
    own, seen = waiting.count(caller), Counter[Hashable]()
    for place, other in enumerate(waiting):
        if seen[other] > own == seen[caller]:
            return place
        seen[other] += 1
    return len(waiting)


class Workers:
    """One, or on many cores one for each group of them. Those that have work share the threads."""

    def __init__(self, models: Sequence[tuple[Family, Runtime]]) -> None:
        """Takes over the runtimes, and tears them down when it stops. The first holds the weights."""
        self._process, self._is_stopped = os.getpid(), False
        self._each: list[Worker] = []
        for family, runtime in reversed(models):
            self._each.insert(0, Worker(family, runtime, self._count_busy, outlives=list(self._each)))

    @property
    def is_here(self) -> bool:
        """A fork leaves the threads behind."""
        return os.getpid() == self._process

    def __len__(self) -> int:
        return len(self._each)

    def check_process(self) -> None:
        if not self.is_here:
            raise TranscribeError("a model does not survive a fork. Load it in the process that uses it.")

    def check(self) -> None:
        self.check_process()
        if self._is_stopped:
            raise TranscribeError(CLOSED)

    def submit(self, features: Features, request: Request, caller: Hashable = None) -> Future[Hypothesis]:
        """Callers take turns. Cancelling the future frees its slot."""
        job = Decoding(Future(), features, request, caller)
        min(self._each, key=lambda worker: len(worker.unanswered)).post(job)
        self.check()  # after the post, so that a job is either refused here or seen by the worker
        return job.future

    def stop(self) -> None:
        """Safe from any thread, and from the garbage collector."""
        if not self.is_here:
            return
        self._is_stopped = True
        for worker in self._each:
            worker.stop()
        if threading.current_thread() not in (worker.thread for worker in self._each):
            self._each[0].thread.join()

    def _count_busy(self) -> int:
        return max(1, sum(bool(worker.unanswered) for worker in self._each))


class Worker:
    def __init__(
        self, family: Family, runtime: Runtime, count_busy: Callable[[], int], outlives: Sequence[Worker]
    ) -> None:
        self._family, self._runtime, self._count_busy, self._outlives = family, runtime, count_busy, outlives
        self.unanswered: set[Future[Hypothesis]] = set()
        self._inbox: SimpleQueue[Decoding | None] = SimpleQueue()
        self._waiting: deque[Decoding] = deque()
        self._decoding: dict[int, Decoding] = {}
        self._stopping = False
        self.thread = threading.Thread(target=self._run, name="transcribe-worker", daemon=True)
        self.thread.start()

    def post(self, job: Decoding) -> None:
        self.unanswered.add(job.future)
        job.future.add_done_callback(self.unanswered.discard)
        self._inbox.put(job)

    def stop(self) -> None:
        self._stopping = True
        self._runtime.interrupt()
        self._inbox.put(None)

    def _run(self) -> None:
        while not self._stopping:
            self._collect(block=not self._waiting and not self._decoding)
            try:
                self._advance()
            except Exception as error:
                self._put_back()
                if not (isinstance(error, MemoryError) and self._family.decoder.shrink()):
                    self._fail_all(self._explain(error))
        self._collect(block=False)
        self._put_back()
        self._fail_all(TranscribeError(CLOSED))
        for other in self._outlives:
            other.thread.join()
        self._runtime.teardown.close()

    def _collect(self, block: bool) -> None:
        while block or not self._inbox.empty():
            job, block = self._inbox.get(), False
            if job:
                self._waiting.insert(fair_place([other.caller for other in self._waiting], job.caller), job)

    def _next_batch(self) -> list[Decoding]:
        """A whole batch for the encoder is worth waiting for room. Otherwise, one window or none."""
        if not self._waiting:
            return []
        first, decoder, size = self._waiting[0], self._family.decoder, self._family.encoder_batch
        batch = list(islice(self._waiting, size))
        is_whole = len(batch) == size <= decoder.capacity // 2 and all(first.is_like(job) for job in batch)
        batch = batch if is_whole else [first]
        return batch if decoder.room(first.request) >= len(batch) else []

    def _advance(self) -> None:
        self._runtime.share_threads(among=self._count_busy())
        decoder = self._family.decoder
        if len(self.unanswered) < len(self._decoding) + len(self._waiting) + self._inbox.qsize():
            self._drop_cancelled()
        if batch := self._next_batch():
            encodings = self._family.encode_many([job.features for job in batch])
            for job, encoding in zip(batch, encodings, strict=True):
                self._decoding[decoder.admit(encoding, job.request)] = job
                self._waiting.popleft()
        elif self._decoding:
            for slot, hypothesis in decoder.step().items():
                with suppress(InvalidStateError):
                    self._retire(slot).future.set_result(hypothesis)

    def _drop_cancelled(self) -> None:
        for slot in [slot for slot, job in self._decoding.items() if job.future.cancelled()]:
            self._retire(slot)
        self._waiting = deque(job for job in self._waiting if not job.future.cancelled())

    def _retire(self, slot: int) -> Decoding:
        self._family.decoder.retire(slot)
        return self._decoding.pop(slot)

    def _put_back(self) -> None:
        self._waiting.extendleft(self._retire(slot) for slot in reversed(list(self._decoding)))

    def _fail_all(self, error: Exception) -> None:
        while self._waiting:
            with suppress(InvalidStateError):
                self._waiting.popleft().future.set_exception(error)

    def _explain(self, error: Exception) -> TranscribeError:
        if isinstance(error, TranscribeError):
            return error
        cause = "it is out of memory. Use a smaller model or batch size." if isinstance(error, MemoryError) else error
        failure = TranscribeError(CLOSED) if self._stopping else DeviceError(f"the device failed: {cause}")
        failure.__cause__ = error
        return failure
