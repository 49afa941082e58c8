"""Decodes a track's packets, and keeps its audio at the times at which a player would play it."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress

import av
from av.container import InputContainer

from transcribe.errors import AudioError
from transcribe.models.family import SAMPLE_RATE
from transcribe.options import SAMPLE_RATES
from transcribe.pipeline.channels import Piece
from transcribe.pipeline.resampling import FFMPEG_THREADS, Resampler

SHORTEST_GAP = 0.1  # seconds: a smaller jump in timestamps is only their rounding
# Gaps are silence, up to this many seconds in all and this many times the audio. A jump past that is a new clock.
SILENCE_SECONDS, SILENCE_RATIO = 3600, 100
UNDECODABLE = "its audio is damaged, or in a codec that FFmpeg cannot decode"


class Timeline:
    def __init__(self, *, prompt: bool = False) -> None:
        self.position = 0.0  # seconds
        self.damage: AudioError | None = None
        self.partial_packet = False
        self._origin = self._silence = 0.0
        self._yielded = 0.0  # the position up to which there are pieces
        self._resampler = Resampler(prompt)
        self._layout: av.AudioLayout | None = None  # None until a frame is decoded

    def decode(self, container: InputContainer, stream: av.AudioStream, skip_until: float) -> Iterator[Piece]:
        """Continues from `position`. Packets before `skip_until` are only counted, which unlike seeking is exact."""
        stream.codec_context.thread_count = FFMPEG_THREADS
        self._origin = (container.start_time or 0) / av.time_base - self.position
        try:
            for packet in container.demux(stream):
                self.partial_packet |= packet.is_corrupt
                if self._layout is None and packet.pts is not None and packet.duration and skip_until > 0:
                    self._arrive_at(float(packet.pts * packet.time_base))
                    if (end := self.position + _length(packet, stream)) < skip_until:
                        self.position = end
                        continue
                for frame in self._frames(packet):
                    if frame.sample_rate < SAMPLE_RATES.start:
                        raise AudioError(f"its header gives a sample rate of {frame.sample_rate} Hz")
                    if frame.time is not None:
                        self._arrive_at(frame.time)
                    yield from self._catch_up()
                    yield from self._announce(frame.layout)
                    self._yielded = self.position = self.position + frame.samples / frame.sample_rate
                    yield from self._resampler.push(frame)
        except av.FFmpegError:
            self.damage = AudioError(UNDECODABLE)
        with suppress(av.FFmpegError):  # from a resampler that could not be set up
            yield from self._resampler.flush()
            yield from self._catch_up()

    @contextmanager
    def skipping_errors(self) -> Generator[None]:
        """A link of a chain that cannot be opened is damage, like a bad packet."""
        try:
            yield
        except AudioError as error:
            self.damage = error

    def _frames(self, packet: av.Packet[av.AudioStream]) -> list[av.AudioFrame]:
        try:
            return packet.decode()
        except av.FFmpegError:  # players skip a bad packet
            self.damage = AudioError(UNDECODABLE)
            return []

    def _arrive_at(self, timestamp: float) -> None:
        jump = timestamp - self._origin - self.position
        if not -1 < jump < SILENCE_SECONDS + SILENCE_RATIO * (self.position - self._silence) - self._silence:
            self._origin += jump
        elif jump > SHORTEST_GAP or (self.position > SHORTEST_GAP and self._layout is None):
            self.position += jump
            self._silence += jump

    def _catch_up(self) -> Iterator[Piece]:
        if self.position > self._yielded:
            yield from self._resampler.flush()
            yield round((self.position - self._yielded) * SAMPLE_RATE)
            self._yielded = self.position

    def _announce(self, layout: av.AudioLayout) -> Iterator[Piece]:
        if self._layout is None or layout.name != self._layout.name:
            yield from self._resampler.flush()
            self._layout, names = layout, tuple(channel.name for channel in layout.channels)
            yield () if "NONE" in names else names


def _length(packet: av.Packet[av.AudioStream], stream: av.AudioStream) -> float:
    """In seconds. FFmpeg counts the padding of the last Vorbis packet, which would add up over a chain."""
    duration = packet.duration or 0
    if stream.codec_context.name == "vorbis" and packet.has_sidedata("skip_samples"):
        padding = int.from_bytes(bytes(packet.get_sidedata("skip_samples"))[4:8], "little")
        duration -= padding if padding <= duration else 0
    return float(duration * packet.time_base)
