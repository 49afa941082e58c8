"""Decodes and resamples audio with FFmpeg."""

import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from transcribe.errors import AudioError
from transcribe.models.family import SAMPLE_RATE
from transcribe.options import Options

logger = logging.getLogger(__name__)

Channels = NDArray[np.float32]

GAPS = (0.1, 3600)  # seconds: a jump in timestamps within these is silence, and any other is a new clock
RUN_UP = 2  # seconds that are decoded before the start of a range, for the decoder to settle
FRAME = 1 << 14  # samples that are taken from the resampler at once


def decode_media(
    source: str | os.PathLike[str] | IO[bytes], options: Options, expect: Callable[[float], None], name: str
) -> Generator[Channels | int]:
    """Yields 16 kHz pieces. A number stands for that many samples that are missing or were skipped."""
    with ExitStack() as stack:
        container = _open(source, stack)
        stream = _choose_track(container, options.track)
        origin = (container.start_time or 0) / av.time_base
        declared = _declared_end(container, stream) - origin
        if declared > 0:
            expect(declared)
        timeline = Timeline(origin)
        yield from timeline.decode(container, stream, options.start - RUN_UP)
        if timeline.position and (timeline.damaged or timeline.position < 0.98 * declared - 0.25):
            logger.warning("%s is damaged or cut short: transcribing the %.1f s that are there", name, timeline.position)
        elif timeline.damaged:
            raise AudioError("its audio is damaged, or in a codec that FFmpeg cannot decode")


def has_audio(path: os.PathLike[str]) -> bool:
    try:
        with ExitStack() as stack:
            return bool(_open(path, stack).streams.audio)
    except (AudioError, OSError):
        return False


def resample(pieces: Iterable[Channels], rate: int) -> Iterator[Channels]:
    resampler = Resampler()
    for piece in pieces:
        interleaved = np.ascontiguousarray(piece).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(interleaved, format="flt", layout=f"{piece.shape[1]} channels")
        frame.sample_rate = rate
        yield from resampler.push(frame)
    yield from resampler.flush()


class Resampler:
    """To 16 kHz floats with the same channels, from frames whose format may change."""

    def __init__(self) -> None:
        self._format: object = None
        self._resampler: av.AudioResampler | None = None

    def push(self, frame: av.AudioFrame) -> Iterator[Channels]:
        if (format := (frame.sample_rate, frame.format.name, frame.layout.name)) != self._format:
            yield from self.flush()
            self._format, self._resampler = format, av.AudioResampler("flt", frame.layout, SAMPLE_RATE, FRAME)
        frame.pts = None
        yield from self._convert(frame)

    def flush(self) -> Iterator[Channels]:
        yield from self._convert(None)
        self._format = self._resampler = None

    def _convert(self, frame: av.AudioFrame | None) -> Iterator[Channels]:
        for out in self._resampler.resample(frame) if self._resampler else ():
            yield np.frombuffer(out.planes[0], np.float32, out.samples * out.layout.nb_channels).reshape(out.samples, -1)


class Timeline:
    """Keeps decoded audio at the times at which a player would play it."""

    def __init__(self, origin: float) -> None:
        self.position = 0.0  # seconds
        self.damaged = False
        self._origin = origin
        self._resampler = Resampler()

    def decode(self, container: InputContainer, stream: av.AudioStream, skip_until: float) -> Iterator[Channels | int]:
        try:
            for packet in container.demux(stream):
                self.damaged |= packet.is_corrupt
                if packet.pts is not None and packet.duration and self.position < skip_until:
                    unit = float(packet.time_base)
                    yield from self._arrive_at(packet.pts * unit)
                    if self.position + packet.duration * unit < skip_until:
                        yield self._pass(packet.duration * unit)
                        continue
                for frame in self._frames(packet):
                    if frame.time is not None:
                        yield from self._arrive_at(frame.time)
                    self.position += frame.samples / frame.sample_rate
                    yield from self._resampler.push(frame)
        except av.FFmpegError:
            self.damaged = True
        yield from self._resampler.flush()

    def _frames(self, packet: "av.Packet[av.AudioStream]") -> list[av.AudioFrame]:
        try:
            return packet.decode()
        except av.FFmpegError:  # players skip a bad packet
            self.damaged = True
            return []

    def _arrive_at(self, timestamp: float) -> Iterator[Channels | int]:
        jump = timestamp - self._origin - self.position
        if GAPS[0] < jump < GAPS[1]:
            yield from self._resampler.flush()
            yield self._pass(jump)
        elif not -1 < jump < GAPS[1]:
            self._origin += jump

    def _pass(self, seconds: float) -> int:
        before = round(self.position * SAMPLE_RATE)
        self.position += seconds
        return round(self.position * SAMPLE_RATE) - before


def _open(source: str | os.PathLike[str] | IO[bytes], stack: ExitStack) -> InputContainer:
    # FFmpeg is never given a name, which it could take for a URL, and may open nothing that a playlist names.
    try:
        file: IO[Any] = stack.enter_context(open(source, "rb")) if isinstance(source, str | os.PathLike) else source  # noqa: PTH123, SIM115
        if not isinstance(file.read(0), bytes):
            raise AudioError("it is open as text. Open it in binary mode.")
        if not (hasattr(file, "seekable") and file.seekable()) or file.tell():  # many formats need to seek
            copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(file, copy)
            file = copy
        if not file.seek(0, os.SEEK_END):
            raise AudioError("it is empty")
        file.seek(0)
        container = av.open(file, "r", metadata_errors="ignore", container_options={"protocol_whitelist": "none"})
    except av.FFmpegError:
        raise AudioError("it is not audio or video that FFmpeg knows, or its header is damaged") from None
    except ValueError as error:
        raise AudioError(str(error)) from None
    return stack.enter_context(container)


def _choose_track(container: InputContainer, track: int | None) -> av.AudioStream:
    streams = container.streams.audio
    if not streams:
        raise AudioError("it has no audio track")
    if track is None:
        return next((stream for stream in streams if stream.disposition & Disposition.default), streams[0])
    if track >= len(streams):
        raise AudioError(f"there is no track {track}: it has {len(streams)}, counted from 0")
    return streams[track]


def _declared_end(container: InputContainer, stream: av.AudioStream) -> float:
    if stream.duration and stream.time_base:
        return float(((stream.start_time or 0) + stream.duration) * stream.time_base)
    return ((container.start_time or 0) + (container.duration or 0)) / av.time_base
