"""Opens audio and video with FFmpeg."""

import logging
import math
import os
import re
from collections.abc import Callable, Generator, Iterator
from typing import IO

import av
from av.container import InputContainer
from av.stream import Disposition

from transcribe.errors import AudioError
from transcribe.options import Options
from transcribe.pipeline.channels import Piece
from transcribe.pipeline.containers import is_cut_short, split_file, split_stream
from transcribe.pipeline.sources import Pipe, Reader, Slice, Source
from transcribe.pipeline.timeline import Timeline

logger = logging.getLogger(__name__)

RUN_UP = 2  # seconds that are decoded before the start of a range, for the decoder to settle
# Each packet costs a round of Python. FFmpeg searches the first ones for a compressed format, which takes long.
WAV = {"max_size": "131072", "max_probe_packets": "1"}
LIVE = {"probesize": "32", "analyzeduration": "1", "max_probe_packets": "1"}  # or FFmpeg would read seconds ahead


def decode_media(
    source: Source,
    options: Options,
    expect: Callable[[float], None],
    name: str,
    check: Callable[[], None] = lambda: None,
) -> Generator[Piece]:
    """Yields 16 kHz arrays after their layout, and the number of samples that are missing or skipped.

    `check` is called before each read, and stops the work by raising.
    """
    timeline, cut_short = Timeline(), False
    with Reader(check) as reader:
        links = split_file(reader.open(source, name))
        for link in links:
            is_wav = link.peek(0, 4) in (b"RIFF", b"RF64") and link.peek(8, 4) == b"WAVE"
            with timeline.skipping_errors(), _open(link, WAV if is_wav else None) as container:
                stream = _choose_track(container, options.track)
                began, declared = timeline.position, _declared_length(container, stream)
                if len(links) == 1 and (expected := declared or (container.duration or 0) / av.time_base):
                    expect(expected)
                yield from timeline.decode(container, stream, options.start - RUN_UP)
                cut_short |= timeline.position - began < 0.98 * declared - 0.25
                cut_short |= is_cut_short(link, timeline.partial_packet)
        if timeline.damage and not timeline.position:
            raise timeline.damage
    if timeline.position and (timeline.damage or cut_short):
        logger.warning("%s is damaged or cut short: transcribing the %.1f s that are there", name, timeline.position)


def decode_pipe(pipe: IO[bytes], track: int | None) -> Iterator[Piece]:
    """Like `decode_media`, but in one pass and as the bytes arrive."""
    timeline = Timeline(prompt=True)
    with Reader() as reader:
        for link in split_stream(reader.chunks(pipe)):
            with timeline.skipping_errors(), _open(Pipe(link), LIVE) as container:
                yield from timeline.decode(container, _choose_track(container, track), 0)
            if timeline.damage and not timeline.position:
                raise timeline.damage
    if timeline.damage:
        logger.warning("parts of the stream were damaged")


def has_audio(path: os.PathLike[str]) -> bool:
    try:
        with Reader() as reader, _open(reader.open(path, os.fsdecode(path))) as container:
            return bool(container.streams.audio)
    except AudioError:
        return False


def _open(file: Slice | Pipe, settings: dict[str, str] | None = None) -> InputContainer:
    """FFmpeg may open nothing by itself, or a playlist could make it read other files and URLs."""
    try:
        return av.open(file, "r", container_options={"protocol_whitelist": "none", **(settings or {})})
    except av.FFmpegError:
        raise AudioError("it is not audio or video that FFmpeg knows, or its header is damaged") from None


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


def _declared_length(container: InputContainer, stream: av.AudioStream) -> float:
    """Zero if the file only gives the length of its video, or FFmpeg only guesses from the bit rate."""
    origin = (container.start_time or 0) / av.time_base
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):  # Matroska's
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - origin
    if not stream.duration or not stream.time_base:
        return 0 if len(container.streams) > 1 else (container.duration or 0) / av.time_base
    length = float(stream.duration * stream.time_base)
    guessed = math.isclose(length * (stream.codec_context.bit_rate or 0), 8 * (container.size or 0), rel_tol=0.05)
    return 0 if guessed else length + float((stream.start_time or 0) * stream.time_base) - origin
