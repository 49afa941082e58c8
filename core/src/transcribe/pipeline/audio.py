"""Read: any recording as a stream of 16 kHz blocks."""

import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from transcribe.errors import AudioError
from transcribe.models.family import SAMPLE_RATE
from transcribe.options import Options
from transcribe.pipeline.channels import Block, Channels, Layout, Piece, as_block, as_columns, as_floats, pick_channel

type Audio = str | os.PathLike[str] | IO[bytes] | NDArray[Any]

BLOCK = 10 << 14  # samples: about ten seconds, and a whole number of the voice detector's groups


def name_of(audio: object) -> str:
    if isinstance(audio, str | os.PathLike):
        return os.fsdecode(audio)
    return name if isinstance(name := getattr(audio, "name", None), str) else "the audio"


class Recording:
    def __init__(self, audio: Audio, options: Options, check: Callable[[], None] = lambda: None) -> None:
        """`check` is called now and then, and raises to stop the reading."""
        self.seconds: float | None = None  # the length, once and if it is known
        self.error: AudioError | None = None  # what ended the blocks early
        self._audio, self._options, self._check = audio, options, check

    def blocks(self) -> Iterator[Block]:
        """Of BLOCK samples, and a shorter last one."""
        try:
            with closing(self._pieces()) as pieces:
                for samples, layout in _regroup(in_range(pieces, self._options)):
                    self._check()
                    yield as_block(_without_offset(samples), layout)
        except (AudioError, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            self.error = AudioError(f"cannot read {name_of(self._audio)}: {cause}")

    def _pieces(self) -> Generator[Piece]:
        audio, options = self._audio, self._options
        if isinstance(audio, str | os.PathLike) or hasattr(audio, "read"):
            from transcribe.pipeline.media import decode_media

            yield from decode_media(audio, options, self._expect, name_of(audio), self._check)  # type: ignore[arg-type]
            return
        if not (array := as_columns(audio, "a path, a binary file", may_transpose=True)).size:
            raise AudioError("the array is empty")
        self._expect(len(array) / options.sample_rate)
        yield from at_model_rate([array], options.sample_rate)

    def _expect(self, seconds: float) -> None:
        self.seconds = seconds


def at_model_rate(arrays: Iterable[NDArray[Any]], rate: int, *, prompt: bool = False) -> Iterator[Channels]:
    pieces = (as_floats(array[at : at + BLOCK]) for array in arrays for at in range(0, len(array), BLOCK))
    if rate == SAMPLE_RATE:
        return pieces
    from transcribe.pipeline.resampling import resample

    return resample(pieces, rate, prompt=prompt)


def in_range(pieces: Iterable[Piece], options: Options) -> Iterator[tuple[Channels, Layout]]:
    first = round(options.start * SAMPLE_RATE)
    last = math.inf if options.end is None else round(options.end * SAMPLE_RATE)
    at = 0
    layout: Layout = ()
    for piece in pieces:
        if isinstance(piece, tuple):
            layout = piece
            continue
        length = piece if isinstance(piece, int) else len(piece)
        start, end = max(first - at, 0), int(min(last - at, length))
        if isinstance(piece, int):
            for done in range(start, end, BLOCK):
                yield np.zeros((min(BLOCK, end - done), 1), np.float32), ()
        elif start < end:
            yield pick_channel(piece[start:end], options.channel), layout
        if (at := at + length) >= last:
            return
    if at <= first:
        raise AudioError(f"it ends at {at / SAMPLE_RATE:g} s, before the start" if at else "it holds no audio samples")


def _regroup(pieces: Iterable[tuple[Channels, Layout]]) -> Iterator[tuple[Channels, Layout]]:
    """A broadcast can change its number of channels. Blocks keep the most that it has had, and mono is in them all."""
    block, filled = np.zeros((BLOCK, 1), np.float32), 0
    widest: Layout = ()
    try:
        for piece, layout in pieces:
            if (more := piece.shape[1] - block.shape[1]) > 0:
                block = np.pad(block, ((0, 0), (0, more)), "edge" if block.shape[1] == 1 else "constant")
                widest = layout
            columns = slice(None if piece.shape[1] == 1 else piece.shape[1])
            while len(piece):
                part, piece = piece[: BLOCK - filled], piece[BLOCK - filled :]
                block[filled : filled + len(part), columns] = part
                if (filled := filled + len(part)) == BLOCK:
                    yield block, widest
                    block, filled = np.zeros_like(block), 0
    except AudioError, OSError:
        if filled:
            yield block[:filled], widest
        raise
    if filled:
        yield block[:filled], widest


def _without_offset(samples: Channels) -> Channels:
    """A DC offset would pass for a quiet voice's level."""
    with np.errstate(all="ignore"):
        some = samples[::16]
        offset = some.mean(axis=0) * (np.abs(some.mean(axis=0)) > 0.25 * some.std(axis=0))
        return samples - offset if offset.any() else samples
