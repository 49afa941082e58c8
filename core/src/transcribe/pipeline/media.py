"""Decodes and resamples audio with FFmpeg."""

import logging
import math
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, Literal, cast

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from transcribe.errors import AudioError
from transcribe.models.family import SAMPLE_RATE
from transcribe.options import SAMPLE_RATES, Options

logger = logging.getLogger(__name__)

Channels = NDArray[np.float32]

SHORTEST_GAP = 0.1  # seconds: a smaller jump in timestamps is only their rounding
# Gaps are silence, up to this many seconds in all and this many times the audio. A jump past that is a new clock.
SILENCE_SECONDS, SILENCE_RATIO = 3600, 100
# Before version 19, which needs Python 3.12, PyAV raises on metadata that is not UTF-8 unless it is told not to.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
RUN_UP = 2  # seconds that are decoded before the start of a range, for the decoder to settle
FRAME = 1 << 14  # samples that are taken from the resampler at once


def decode_media(
    source: str | os.PathLike[str] | IO[bytes], options: Options, expect: Callable[[float], None], name: str
) -> Generator[Channels | int]:
    """Yields 16 kHz pieces. A number stands for that many samples that are missing or were skipped."""
    with ExitStack() as stack:
        file = _seekable(source, stack)
        ending = _how_it_ends(file)
        container = stack.enter_context(_open(file))
        stream = _choose_track(container, options.track)
        if not stream.codec_context:
            raise AudioError("its audio is in a codec that FFmpeg cannot decode")
        origin = (container.start_time or 0) / av.time_base
        declared = _declared_length(container, stream, origin)
        if expected := declared or (container.duration or 0) / av.time_base:
            expect(expected)
        timeline = Timeline(origin)
        yield from timeline.decode(container, stream, options.start - RUN_UP)
        cut_short = timeline.position < 0.98 * declared - 0.25 or (timeline.partial_packet and ending is None)
        if timeline.position and (timeline.damaged or cut_short or ending == "early"):
            logger.warning(
                "%s is damaged or cut short: transcribing the %.1f s that are there", name, timeline.position
            )
        elif timeline.damaged:
            raise AudioError("its audio is damaged, or in a codec that FFmpeg cannot decode")


def has_audio(path: os.PathLike[str]) -> bool:
    try:
        with ExitStack() as stack:
            return bool(stack.enter_context(_open(_seekable(path, stack))).streams.audio)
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
            values = np.frombuffer(cast(bytes, out.planes[0]), np.float32, out.samples * out.layout.nb_channels)
            yield values.reshape(out.samples, -1)


class Timeline:
    """Keeps decoded audio at the times at which a player would play it."""

    def __init__(self, origin: float) -> None:
        self.position = 0.0  # seconds
        self.damaged = self.partial_packet = False
        self._origin, self._silence = origin, 0.0
        self._yielded = 0.0  # the position up to which there are pieces
        self._resampler = Resampler()

    def decode(self, container: InputContainer, stream: av.AudioStream, skip_until: float) -> Iterator[Channels | int]:
        """Packets before `skip_until` are counted and not decoded, which unlike seeking is exact in every format."""
        try:
            for packet in container.demux(stream):
                self.partial_packet |= packet.is_corrupt
                if not self._yielded and packet.pts is not None and packet.duration and skip_until > 0:
                    self._arrive_at(float(packet.pts * packet.time_base))
                    if (end := self.position + float(packet.duration * packet.time_base)) < skip_until:
                        self.position = end
                        continue
                for frame in self._frames(packet):
                    if frame.sample_rate < SAMPLE_RATES.start:
                        raise AudioError(f"its header gives a sample rate of {frame.sample_rate} Hz")
                    if frame.time is not None:
                        self._arrive_at(frame.time)
                    yield from self._catch_up()
                    self._yielded = self.position = self.position + frame.samples / frame.sample_rate
                    yield from self._resampler.push(frame)
        except av.FFmpegError:
            self.damaged = True
        with suppress(av.FFmpegError):  # from a resampler that could not be set up
            yield from self._resampler.flush()
            yield from self._catch_up()

    def _frames(self, packet: "av.Packet[av.AudioStream]") -> list[av.AudioFrame]:
        try:
            return packet.decode()
        except av.FFmpegError:  # players skip a bad packet
            self.damaged = True
            return []

    def _arrive_at(self, timestamp: float) -> None:
        jump = timestamp - self._origin - self.position
        if not -1 < jump < SILENCE_SECONDS + SILENCE_RATIO * (self.position - self._silence) - self._silence:
            self._origin += jump
        elif jump > SHORTEST_GAP or (self.position > SHORTEST_GAP and not self._yielded):
            self.position += jump
            self._silence += jump

    def _catch_up(self) -> Iterator[Channels | int]:
        if self.position > self._yielded:
            yield from self._resampler.flush()
            yield round((self.position - self._yielded) * SAMPLE_RATE)


def _seekable(source: str | os.PathLike[str] | IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Many formats cannot be read in one pass, so a pipe is copied to a temporary file."""
    try:
        if isinstance(source, str | os.PathLike):
            source = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
        if not isinstance(source.read(0), bytes):
            raise AudioError("it is open as text. Open it in binary mode.")
    except ValueError as error:
        raise AudioError(str(error)) from None
    file = source
    # A file is read from where it stands, except from its end, where a writer or an earlier call leaves it.
    if not (hasattr(file, "seekable") and file.seekable()) or _is_part_read(file):
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        file = copy
    if not file.seek(0, os.SEEK_END):
        raise AudioError("it is empty")
    return file


def _is_part_read(file: IO[bytes]) -> bool:
    position, size = file.tell(), file.seek(0, os.SEEK_END)
    return 0 < file.seek(position) < size


def _open(file: IO[bytes]) -> InputContainer:
    """FFmpeg may open nothing by itself, or a playlist could make it read other files and URLs."""
    file.seek(0)
    try:
        container = av.open(file, "r", container_options={"protocol_whitelist": "none"}, **ANY_METADATA)
        return cast(InputContainer, container)
    except av.FFmpegError:
        raise AudioError("it is not audio or video that FFmpeg knows, or its header is damaged") from None


def _how_it_ends(file: IO[bytes]) -> Literal["early", "anywhere"] | None:
    """What FFmpeg does not tell: an Ogg stream marks its last page, and a WAV that was piped declares no length."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = file.read(8)
    if header.startswith(b"RIFF") and not 0 < int.from_bytes(header[4:], "little") < 0x7FFF0000:
        return "anywhere"
    if header.startswith(b"OggS"):
        file.seek(max(0, size - (1 << 16)))
        flags = file.read().rpartition(b"OggS\0")[2][:1]
        return None if flags and flags[0] & 4 else "early"
    return None


def _choose_track(container: InputContainer, track: int | None) -> av.AudioStream:
    streams = container.streams.audio
    if not streams:
        raise AudioError("it has no audio track")
    if track is None:
        return next((stream for stream in streams if stream.disposition & Disposition.default), streams[0])
    if track >= len(streams):
        raise AudioError(f"there is no track {track}: it has {len(streams)}, counted from 0")
    return streams[track]


def _declared_length(container: InputContainer, stream: av.AudioStream, origin: float) -> float:
    """Zero if the file only gives the length of its video, or FFmpeg only guesses from the bit rate."""
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):  # Matroska's
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - origin
    if not stream.duration or not stream.time_base:
        return 0 if len(container.streams) > 1 else (container.duration or 0) / av.time_base
    length = float(stream.duration * stream.time_base)
    guessed = math.isclose(length * (stream.codec_context.bit_rate or 0), 8 * (container.size or 0), rel_tol=0.05)
    return 0 if guessed else length + float((stream.start_time or 0) * stream.time_base) - origin
