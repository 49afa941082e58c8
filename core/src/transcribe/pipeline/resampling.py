"""Brings audio of any rate and format to 16 kHz floats."""

from collections.abc import Iterable, Iterator
from typing import cast

import av
import numpy as np

from transcribe.models.family import SAMPLE_RATE
from transcribe.pipeline.channels import Channels

FRAME = 1 << 14  # samples that are taken from the resampler at once, unless they are wanted promptly
# With more, FFmpeg starts a pool for each file, and a forked child that frees one waits for ever for its threads.
FFMPEG_THREADS = 1


def resample(pieces: Iterable[Channels], rate: int, *, prompt: bool = False) -> Iterator[Channels]:
    resampler = Resampler(prompt)
    for piece in pieces:
        interleaved = np.ascontiguousarray(piece).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(interleaved, format="flt", layout=f"{piece.shape[1]} channels")
        frame.sample_rate = rate
        yield from resampler.push(frame)
    yield from resampler.flush()


class Resampler:
    """To 16 kHz floats with the same channels, from frames whose format may change."""

    def __init__(self, prompt: bool) -> None:
        self._frame = None if prompt else FRAME
        self._format: object = None
        self._resampler: av.AudioResampler | None = None

    def push(self, frame: av.AudioFrame) -> Iterator[Channels]:
        if (format := (frame.sample_rate, frame.format.name, frame.layout.name)) != self._format:
            yield from self.flush()
            self._format = format
            self._resampler = av.AudioResampler("flt", frame.layout, SAMPLE_RATE, self._frame, threads=FFMPEG_THREADS)
        frame.pts = None
        yield from self._convert(frame)

    def flush(self) -> Iterator[Channels]:
        yield from self._convert(None)
        self._format = self._resampler = None

    def _convert(self, frame: av.AudioFrame | None) -> Iterator[Channels]:
        for out in self._resampler.resample(frame) if self._resampler else ():
            values = np.frombuffer(cast(bytes, out.planes[0]), np.float32, out.samples * out.layout.nb_channels)
            yield values.reshape(out.samples, -1)
