"""One recording's transcription, while it happens."""

import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import Any, Self

from transcribe.errors import TranscribeError
from transcribe.options import Options
from transcribe.pipeline.audio import Audio
from transcribe.pipeline.flow import Progress
from transcribe.pipeline.job import STOPPED, in_thread
from transcribe.results import Result, Segment, join_text

type OnProgress = Callable[[float, float | None], None]


class Transcription(Iterator[Segment]):
    """Yields segments as they are finished. If the recording cannot be read, it raises after the last of them.

    In asyncio, `async for` yields the segments and `await` gives the result. Cancelling either closes it.
    """

    def __init__(
        self, audio: Audio, options: Options, events: Generator[Segment | Progress], cancel: Callable[[], None]
    ) -> None:
        self.audio = audio
        self.on_progress: OnProgress | None = None  # is told the time reached, and the time expected in the end
        self._options, self._events, self._cancel = options, events, cancel
        self._segments: list[Segment] = []
        self._reached = options.start
        self._ended = False
        self._error: Exception | None = None
        self._turn = threading.RLock()

    def __next__(self) -> Segment:
        with self._turn:
            while not self._ended:
                match self._next_event():
                    case Segment() as segment:
                        self._segments.append(segment)
                        return segment
                    case Progress(reached, expected):
                        self._reached = reached
                        if self.on_progress:
                            self.on_progress(reached, expected and min(expected, self._options.end or expected))
        raise self._error or StopIteration

    def result(self) -> Result:
        """Waits for the rest."""
        for _ in self:
            pass
        return self.so_far()

    def so_far(self) -> Result:
        segments, spoken = tuple(self._segments), Counter[str | None]()
        for segment in segments:
            spoken[segment.language] += round(1000 * (segment.end - segment.start))
        language = spoken.most_common(1)[0][0] if spoken else self._options.language
        return Result(join_text(segment.text for segment in segments), language, self._reached, segments)

    def close(self) -> None:
        """Stops the work on this recording alone. Safe from any thread."""
        self._end(TranscribeError(STOPPED))
        self._cancel()
        with suppress(ValueError):  # another thread is inside, and will see that it was cancelled
            self._events.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._cancel()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Segment:
        segment = await self._off_the_loop(lambda: next(self, None))
        if segment is None:
            raise StopAsyncIteration
        return segment

    def __await__(self) -> Generator[Any, None, Result]:
        return self._off_the_loop(self.result).__await__()

    async def _off_the_loop[T](self, function: Callable[[], T]) -> T:
        import asyncio

        try:
            return await asyncio.wrap_future(in_thread(function))
        except asyncio.CancelledError:
            self.close()
            raise

    def _next_event(self) -> Segment | Progress | None:
        try:
            return next(self._events)
        except StopIteration:
            self._end(None)
        except Exception as error:
            self._end(error)
        except BaseException:
            self.close()
            raise
        return None

    def _end(self, error: Exception | None) -> None:
        if not self._ended:
            self._error, self._ended = error, True
