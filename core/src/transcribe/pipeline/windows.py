"""Packs chunks into the windows that a model hears, and cuts them in pauses."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from transcribe.models.family import SAMPLE_RATE, Samples
from transcribe.models.vad import CHUNK
from transcribe.pipeline.speech import Chunk

CHUNK_SECONDS = CHUNK / SAMPLE_RATE
EARLIEST_CUT = 0.6  # of a full window
PAUSE_CHUNKS = 15  # a pause of this length is as good as any longer one


def chunk_at(seconds: float) -> int:
    return round(seconds / CHUNK_SECONDS)


@dataclass(frozen=True)
class Window:
    """Audio from which long silences may have been taken out. The other arrays have one value for each chunk."""

    samples: Samples
    starts: NDArray[np.int64]  # in the recording, in samples
    probabilities: NDArray[np.float64]
    speech: NDArray[np.bool_]

    @classmethod
    def of(cls, chunks: Sequence[Chunk]) -> Self:
        samples, starts, probabilities, speech = zip(*chunks, strict=True)
        return cls(np.concatenate(samples), np.array(starts), np.array(probabilities), np.array(speech))

    def __len__(self) -> int:
        return self.starts.size

    def __getitem__(self, chunks: slice) -> Window:
        first, last, _ = chunks.indices(len(self))
        samples = self.samples[first * CHUNK : last * CHUNK]
        return Window(samples, self.starts[chunks], self.probabilities[chunks], self.speech[chunks])

    @property
    def seconds(self) -> float:
        return self.samples.size / SAMPLE_RATE

    def joins(self) -> list[float]:
        """The times at which a silence was taken out."""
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
        whole = self.samples[: self.samples.size // CHUNK * CHUNK].reshape(-1, CHUNK)
        loudness = np.zeros(len(self))
        loudness[: len(whole)] = np.abs(whole).max(axis=1)
        loudness /= np.quantile(loudness, 0.9) + 1e-12
        harm = self.probabilities + np.minimum(loudness, 1)
        nearby = np.convolve(np.pad(harm, PAUSE_CHUNKS // 2, "edge"), np.hanning(PAUSE_CHUNKS + 2)[1:-1], "valid")
        cost = (nearby / (PAUSE_CHUNKS / 2) + 0.5 * harm)[first:last]
        return first + int((cost - np.linspace(0, lateness, cost.size)).argmin())


class WindowPacker:
    def __init__(self, seconds: float) -> None:
        self._size = int(seconds / CHUNK_SECONDS)
        self._chunks: list[Chunk] = []

    def push(self, chunks: Iterable[Chunk]) -> Iterator[Window]:
        for chunk in chunks:
            self._chunks.append(chunk)
            if len(self._chunks) > self._size:
                window = Window.of(self._chunks)
                cut = window.quietest(int(EARLIEST_CUT * self._size), self._size + 1, lateness=0.3)
                del self._chunks[:cut]
                yield window[:cut]

    def finish(self) -> Iterator[Window]:
        if self._chunks:
            yield Window.of(self._chunks)
