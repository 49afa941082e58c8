"""What requests share: the model, the places in the queue, and the threads that call the model."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from transcribe.errors import PromptError
from transcribe.model import Model
from transcribe.server.errors import ApiError
from transcribe.server.settings import Settings

ALIAS = "whisper-1"
LARGE_BYTES = 1 << 20  # an upload that may hold minutes of audio


class Abandoned(Exception):
    """The client has gone."""


class Places:
    def __init__(self, limit: int, what: str) -> None:
        self.taken, self._limit, self._what = 0, limit, what

    @contextmanager
    def take(self) -> Iterator[None]:
        if self.taken >= self._limit:
            raise ApiError(
                429,
                f"the server has its limit of {self._limit} {self._what}. Try again soon.",
                code="rate_limit_exceeded",
            )
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1


class Service:
    def __init__(self, model: Model, name: str, settings: Settings) -> None:
        self.model, self.name, self.settings = model, name, settings
        self.requests, self.streams = (
            Places(settings.max_requests, "requests"),
            Places(settings.max_live, "live streams"),
        )
        self.stopping = asyncio.Event()
        # Each running request holds windows of audio. Large uploads have their own turns, so they cannot take them all.
        batch = model.batch_size
        self._small, self._large = asyncio.Semaphore(2 * batch), asyncio.Semaphore(max(2, batch // 2))
        self._threads = ThreadPoolExecutor(settings.max_requests + settings.max_live, "transcribe-request")

    def turn(self, upload_size: int) -> asyncio.Semaphore:
        return self._large if upload_size > LARGE_BYTES else self._small

    @asynccontextmanager
    async def run[T](self, work: Callable[[Callable[[T], None]], None]) -> AsyncIterator[AsyncIterator[T]]:
        """Yields what `work` emits on a thread. After the block, emitting raises, and the thread is waited for."""
        loop, left = asyncio.get_running_loop(), threading.Event()
        emitted: asyncio.Queue[tuple[T] | None] = asyncio.Queue()

        def emit(item: T) -> None:
            if left.is_set():
                raise Abandoned
            loop.call_soon_threadsafe(emitted.put_nowait, (item,))

        async def items() -> AsyncIterator[T]:
            while boxed := await emitted.get():
                yield boxed[0]
            running.result()

        running = loop.run_in_executor(self._threads, work, emit)
        running.add_done_callback(lambda _: emitted.put_nowait(None))
        try:
            yield items()
        finally:
            left.set()
            await asyncio.gather(running, return_exceptions=True)


def with_fitting_prompt[T](start: Callable[..., T], audio: object, options: dict[str, Any]) -> T:
    """OpenAI's clients send a whole transcript as the prompt, and expect its end to be used."""
    try:
        return start(audio, **options)
    except PromptError as error:
        return start(audio, **options | {"initial_prompt": error.fitting})
