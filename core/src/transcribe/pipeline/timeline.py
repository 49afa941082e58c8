"""Decodes a track's packets, and keeps its audio at the times at which a player would play it."""

from collections.abc import Iterator
from contextlib import suppress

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


class Timeline:
    def __init__(self, origin: float, *, prompt: bool = False) -> None:
        self.position = 0.0  # seconds
        self.damaged = self.partial_packet = False
        self._origin, self._silence = origin, 0.0
        self._yielded = 0.0  # the position up to which there are pieces
        self._resampler = Resampler(prompt)
        self._layout: av.AudioLayout | None = None

    def decode(self, container: InputContainer, stream: av.AudioStream, skip_until: float) -> Iterator[Piece]:
        """Packets before `skip_until` are counted and not decoded, which unlike seeking is exact in every format."""
        stream.codec_context.thread_count = FFMPEG_THREADS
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
                    yield from self._announce(frame.layout)
                    self._yielded = self.position = self.position + frame.samples / frame.sample_rate
                    yield from self._resampler.push(frame)
        except av.FFmpegError:
            self.damaged = True
        with suppress(av.FFmpegError):  # from a resampler that could not be set up
            yield from self._resampler.flush()
            yield from self._catch_up()

    def _frames(self, packet: av.Packet[av.AudioStream]) -> list[av.AudioFrame]:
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

    def _catch_up(self) -> Iterator[Piece]:
        if self.position > self._yielded:
            yield from self._resampler.flush()
            yield round((self.position - self._yielded) * SAMPLE_RATE)

    def _announce(self, layout: av.AudioLayout) -> Iterator[Piece]:
        if self._layout is None or layout.name != self._layout.name:
            yield from self._resampler.flush()
            self._layout, names = layout, tuple(channel.name for channel in layout.channels)
            yield () if "NONE" in names else names
