"""The thread that owns a model's backends and fills its batches from every caller."""

import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from transcribe.backends.stages import Runtime
from transcribe.errors import DeviceError, TranscribeError
from transcribe.models.family import Family, Features, Hypothesis, Request

CLOSED = "the model is closed"


@dataclass(frozen=True)
class Decoding:
    future: Future[Hypothesis]
    features: Features
    request: Request
    caller: Hashable


@dataclass(frozen=True)
class Call:
    future: Future[Any]
    function: Callable[[], object]


def fair_place(waiting: Sequence[Hashable], caller: Hashable) -> int:
    """A caller's nth job in the queue goes after its own, and before any other caller's job that is past the nth."""
    own, seen = waiting.count(caller), Counter[Hashable]()
    for place, other in enumerate(waiting):
        if seen[other] > own == seen[caller]:
            return place
        seen[other] += 1
    return len(waiting)


class Worker:
    def __init__(self, family: Family, runtime: Runtime) -> None:
        """Takes over the runtime, and tears it down when it stops."""
        self._family, self._runtime = family, runtime
        self._inbox: SimpleQueue[Decoding | Call | None] = SimpleQueue()
        self._waiting: deque[Decoding] = deque()
        self._decoding: dict[int, Decoding] = {}
        self._stopping = False
        self._process = os.getpid()
        self._thread = threading.Thread(target=self._run, name="transcribe-worker", daemon=True)
        self._thread.start()

    @property
    def is_here(self) -> bool:
        """A fork leaves the thread behind."""
        return os.getpid() == self._process

    def check_process(self) -> None:
        if not self.is_here:
            raise TranscribeError("a model does not survive a fork. Load it in the process that uses it.")

    def check(self) -> None:
        self.check_process()
        if self._stopping:
            raise TranscribeError(CLOSED)

    def submit(self, features: Features, request: Request, caller: Hashable = None) -> Future[Hypothesis]:
        """Callers take turns. Cancelling the future frees its slot."""
        return self._post(Decoding(Future(), features, request, caller))

    def call[T](self, function: Callable[[], T]) -> Future[T]:
        """Runs a function that uses the backends, between two steps."""
        return self._post(Call(Future(), function))

    def stop(self) -> None:
        """Safe from any thread, and from the garbage collector."""
        if not self.is_here:
            return
        self._stopping = True
        self._runtime.interrupt()
        self._inbox.put(None)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _post(self, job: Decoding | Call) -> Future[Any]:
        self._inbox.put(job)
        self.check()  # after the put, so that a job is either refused here or seen by the worker
        return job.future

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
        self._runtime.teardown.close()

    def _collect(self, block: bool) -> None:
        while block or not self._inbox.empty():
            job, block = self._inbox.get(), False
            if isinstance(job, Decoding):
                self._waiting.insert(fair_place([other.caller for other in self._waiting], job.caller), job)
            elif job and job.future.set_running_or_notify_cancel():
                try:
                    job.future.set_result(job.function())
                except Exception as error:
                    job.future.set_exception(self._explain(error))

    def _advance(self) -> None:
        decoder = self._family.decoder
        for slot in [slot for slot, job in self._decoding.items() if job.future.cancelled()]:
            self._retire(slot)
        if self._waiting and self._waiting[0].future.cancelled():
            self._waiting.popleft()
        elif self._waiting and decoder.has_room(self._waiting[0].request):
            job = self._waiting[0]
            self._decoding[decoder.admit(self._family.encode(job.features), job.request)] = job
            self._waiting.popleft()
        elif self._decoding:
            for slot, hypothesis in decoder.step().items():
                with suppress(InvalidStateError):
                    self._retire(slot).future.set_result(hypothesis)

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
