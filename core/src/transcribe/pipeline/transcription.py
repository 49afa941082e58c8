"""One recording's transcription, while it happens."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from typing import Self

from transcribe.errors import TranscribeError
from transcribe.options import Options
from transcribe.pipeline.audio import Audio
from transcribe.pipeline.flow import Ended, Event, Opened, Reached
from transcribe.results import Result, Segment, join_text

type OnProgress = Callable[[float, float | None], None]


class Transcription(Iterator[Segment]):
    """Yields segments as they are finished. If the recording cannot be read, it raises after the last of them."""

    def __init__(self, audio: Audio, events: Generator[Event], options: Options) -> None:
        self.audio = audio
        self.on_progress: OnProgress | None = None  # is told the time reached, and the time expected in the end
        self._events, self._options = events, options
        self._segments: list[Segment] = []
        self._yielded = 0
        self._reached = options.start
        self._ended: Ended | None = None

    def __next__(self) -> Segment:
        while self._yielded == len(self._segments) and not self._ended:
            self._take_event()
        if self._yielded < len(self._segments):
            self._yielded += 1
            return self._segments[self._yielded - 1]
        if self._ended and self._ended.error:
            raise self._ended.error
        raise StopIteration

    def result(self) -> Result:
        """Waits for the rest."""
        for _ in self:
            pass
        return self.so_far()

    def so_far(self) -> Result:
        spoken: Counter[str | None] = Counter()
        for segment in self._segments:
            spoken[segment.language] += round(1000 * (segment.end - segment.start))
        language = spoken.most_common(1)[0][0] if spoken else self._options.language
        return Result(join_text(s.text for s in self._segments), language, self._reached, tuple(self._segments))

    def close(self) -> None:
        """Stops the work, and that of any other recordings from the same call."""
        self._events.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _take_event(self) -> None:
        match next(self._events, None):
            case Segment() as segment:
                self._segments.append(segment)
            case Reached(seconds, expected):
                self._reached = seconds
                if self.on_progress:
                    self.on_progress(seconds, expected and min(expected, self._options.end or expected))
            case Ended() as ended:
                self._ended = ended
            case _:
                raise TranscribeError("the transcription was stopped before its end")


def transcriptions(events: Generator[Event], options: Options) -> Iterator[Transcription]:
    """Moving on to the next one finishes the one before, which keeps its segments."""
    for event in events:
        assert isinstance(event, Opened)
        yield (current := Transcription(event.audio, events, options))
        while not current._ended:
            current._take_event()
