"""Pack: puts chunks into the windows that a model hears, and cuts them in pauses."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from transcribe.models.family import SAMPLE_RATE, Samples
from transcribe.models.vad import CHUNK
from transcribe.pipeline.chunks import CHUNK_SECONDS, Mask, as_chunks, peaks
from transcribe.pipeline.thresholds import THRESHOLDS

PAUSE_CHUNKS = 15  # a pause of this length is as good as any longer one


@dataclass(frozen=True)
class Window:
    """Audio from which stretches may have been taken out. The other arrays have one value for each chunk."""

    samples: Samples
    starts: NDArray[np.int64]  # in the recording, in samples
    probabilities: NDArray[np.float64]
    speech: Mask
    sound: Mask  # speech, and all that might hide some
    channel: int | None = None

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, np.float32), np.zeros(0, np.int64), np.zeros(0), np.zeros(0, bool), np.zeros(0, bool))

    def __add__(self, later: Window) -> Window:
        if not (self and later):
            return self or later
        names = ("samples", "starts", "probabilities", "speech", "sound")
        joined: dict[str, Any] = {name: np.concatenate([getattr(self, name), getattr(later, name)]) for name in names}
        return Window(**joined)

    def __len__(self) -> int:
        return self.starts.size

    def __getitem__(self, chunks: slice | Mask) -> Window:
        if not self.starts[chunks].size:
            return Window.empty()
        samples = as_chunks(self.samples)[chunks].ravel()
        if self.starts[chunks][-1] == self.starts[-1]:  # the last chunk of a recording is short
            samples = samples[: samples.size - -self.samples.size % CHUNK]
        return Window(samples, self.starts[chunks], self.probabilities[chunks], self.speech[chunks], self.sound[chunks])

    @property
    def seconds(self) -> float:
        return self.samples.size / SAMPLE_RATE

    @property
    def first_time(self) -> float:
        """The recording's time at which the first chunk starts."""
        return int(self.starts[0]) / SAMPLE_RATE if self else math.inf

    @property
    def last_time(self) -> float:
        return int(self.starts[-1]) / SAMPLE_RATE if self else math.inf

    def joins(self) -> list[float]:
        """The times at which a stretch was taken out."""
        return [(chunk + 1) * CHUNK_SECONDS for chunk in np.flatnonzero(np.diff(self.starts) != CHUNK).tolist()]

    def speech_between(self, start: float, end: float) -> NDArray[np.floating]:
        """The times at which the chunks of speech in this span begin."""
        first = int(start / CHUNK_SECONDS)
        return (first + np.flatnonzero(self.speech[first : math.ceil(end / CHUNK_SECONDS)])) * CHUNK_SECONDS

    def recording_time(self, seconds: float, is_end: bool) -> float:
        """At a join, an end belongs to the audio before it and a start to the audio after."""
        sample = min(round(seconds * SAMPLE_RATE), self.samples.size)
        chunk = min(max(0, sample - is_end) // CHUNK, len(self) - 1)
        return round((int(self.starts[chunk]) + sample - chunk * CHUNK) / SAMPLE_RATE, 3)

    def quietest(self, first: int, last: int, lateness: float = 0) -> int:
        """The chunk in this range before which a cut does least harm. `lateness` favours the end of the range."""
        harm = self._harm[first:last]
        return first + int((harm - np.linspace(0, lateness, harm.size)).argmin())

    def halves(self, span: slice) -> tuple[slice, slice]:
        margin = (span.stop - span.start) // 5
        cut = self.quietest(span.start + margin, span.stop - margin)
        return slice(span.start, cut), slice(cut, span.stop)

    @cached_property
    def loudness(self) -> NDArray[np.floating]:
        """Each chunk's peak, as a share of that of the loud ones."""
        levels = peaks(self.samples)
        return np.asarray(np.minimum(levels / (np.sort(levels)[9 * levels.size // 10] + 1e-12), 1))

    @cached_property
    def _harm(self) -> NDArray[np.floating]:
        harm = self.probabilities + self.loudness
        nearby = np.convolve(np.pad(harm, PAUSE_CHUNKS // 2, "edge"), np.hanning(PAUSE_CHUNKS + 2)[1:-1], "valid")
        return np.asarray(nearby / (PAUSE_CHUNKS / 2) + 0.5 * harm)


class WindowPacker:
    def __init__(self, seconds: float) -> None:
        self.channel: int | None = None  # of the windows from now on
        self._size = int(seconds / CHUNK_SECONDS)
        self.unfilled = Window.empty()

    def push(self, chunks: Window) -> Iterator[Window]:
        self.unfilled += chunks
        while len(self.unfilled) > self._size:
            earliest = int(THRESHOLDS.earliest_cut_share * self._size)
            yield from self._take(self.unfilled[: self._size + 1].quietest(earliest, self._size + 1, lateness=0.3))

    def flush(self) -> Iterator[Window]:
        return self._take(len(self.unfilled))

    def _take(self, count: int) -> Iterator[Window]:
        taken, self.unfilled = self.unfilled[:count], self.unfilled[count:]
        if taken.sound.any():
            yield replace(taken, samples=taken.samples.copy(), channel=self.channel)  # a view would hold on to more
