"""Opens audio and video with FFmpeg."""

import logging
import math
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Literal, cast

import av
from av.container import InputContainer
from av.stream import Disposition

from transcribe.errors import AudioError
from transcribe.options import Options
from transcribe.pipeline.channels import Piece
from transcribe.pipeline.timeline import Timeline

logger = logging.getLogger(__name__)

RUN_UP = 2  # seconds that are decoded before the start of a range, for the decoder to settle
LIVE = {"probesize": "32", "analyzeduration": "1", "max_probe_packets": "1"}  # or FFmpeg would read seconds ahead


def decode_media(
    source: str | os.PathLike[str] | IO[bytes],
    options: Options,
    expect: Callable[[float], None],
    name: str,
    check: Callable[[], None] = lambda: None,
) -> Generator[Piece]:
    """Yields 16 kHz arrays, after their layout, and the number of samples that are missing or skipped."""
    with ExitStack() as stack:
        file = _seekable(source, stack)
        ending = _how_it_ends(file)
        file.seek(0)
        container = stack.enter_context(_open(file))
        stream = _choose_track(container, options.track)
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


def decode_pipe(pipe: IO[bytes], track: int | None) -> Iterator[Piece]:
    """Like `decode_media`, but in one pass and as the bytes arrive."""
    # Without `seek`, FFmpeg does not try to, and unlike a buffered `read`, `read1` does not wait for more.
    reader = SimpleNamespace(read=getattr(pipe, "read1", pipe.read))
    with _open(cast(IO[bytes], reader), LIVE) as container:
        timeline = Timeline((container.start_time or 0) / av.time_base, prompt=True)
        yield from timeline.decode(container, _choose_track(container, track), 0)
        if timeline.damaged:
            logger.warning("parts of the stream were damaged")


def has_audio(path: os.PathLike[str]) -> bool:
    try:
        with ExitStack() as stack:
            return bool(stack.enter_context(_open(_seekable(path, stack))).streams.audio)
    except AudioError, OSError:
        return False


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
    file.seek(0)
    return file


def _is_part_read(file: IO[bytes]) -> bool:
    position, size = file.tell(), file.seek(0, os.SEEK_END)
    return 0 < file.seek(position) < size


def _open(file: IO[bytes], settings: dict[str, str] | None = None) -> InputContainer:
    """FFmpeg may open nothing by itself, or a playlist could make it read other files and URLs."""
    try:
        return av.open(file, "r", container_options={"protocol_whitelist": "none", **(settings or {})})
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
    if track is not None and track >= len(streams):
        raise AudioError(f"there is no track {track}: it has {len(streams)}, counted from 0")
    default = next((stream for stream in streams if stream.disposition & Disposition.default), streams[0])
    if not (stream := default if track is None else streams[track]).codec_context:
        raise AudioError("its audio is in a codec that FFmpeg cannot decode")
    return stream


def _declared_length(container: InputContainer, stream: av.AudioStream, origin: float) -> float:
    """Zero if the file only gives the length of its video, or FFmpeg only guesses from the bit rate."""
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):  # Matroska's
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - origin
    if not stream.duration or not stream.time_base:
        return 0 if len(container.streams) > 1 else (container.duration or 0) / av.time_base
    length = float(stream.duration * stream.time_base)
    guessed = math.isclose(length * (stream.codec_context.bit_rate or 0), 8 * (container.size or 0), rel_tol=0.05)
    return 0 if guessed else length + float((stream.start_time or 0) * stream.time_base) - origin
