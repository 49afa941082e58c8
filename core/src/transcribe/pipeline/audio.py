"""Any recording as a stream of 16 kHz mono blocks."""

import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from transcribe.errors import AudioError, TranscribeError
from transcribe.models.family import SAMPLE_RATE, Samples
from transcribe.options import Options
from transcribe.pipeline.channels import Channels, as_columns, as_floats, mix_down, pick_channel

type Audio = str | os.PathLike[str] | IO[bytes] | NDArray[Any]

BLOCK = 10 << 14  # samples: about ten seconds, and a whole number of the voice detector's groups


def name_of(audio: object) -> str:
    if isinstance(audio, str | os.PathLike):
        return os.fsdecode(audio)
    return name if isinstance(name := getattr(audio, "name", None), str) else "the audio"


def read_audio(audio: Audio, options: Options, expect: Callable[[float], None]) -> Generator[Samples]:
    """Yields blocks of BLOCK samples, and a shorter last one. `expect` is told the length, if that is known."""
    if isinstance(audio, str | os.PathLike) or hasattr(audio, "read"):
        from transcribe.pipeline.media import decode_media

        pieces = decode_media(audio, options, expect, name_of(audio))  # type: ignore[arg-type]
    else:
        pieces = _read_array(audio, options, expect)
    try:
        with closing(pieces):
            yield from map(mix_down, _regroup(in_range(pieces, options)))
    except (TranscribeError, OSError) as error:
        raise AudioError(f"cannot read {name_of(audio)}: {getattr(error, 'strerror', None) or error}") from None


def _read_array(audio: object, options: Options, expect: Callable[[float], None]) -> Generator[Channels | int]:
    if not (array := as_columns(audio, "a path, a binary file", may_transpose=True)).size:
        raise AudioError("the array is empty")
    expect(len(array) / options.sample_rate)
    pieces = (as_floats(array[at : at + BLOCK]) for at in range(0, len(array), BLOCK))
    if options.sample_rate == SAMPLE_RATE:
        yield from pieces
    else:
        from transcribe.pipeline.resampling import resample

        yield from resample(pieces, options.sample_rate)


def in_range(pieces: Iterable[Channels | int], options: Options) -> Iterator[Channels]:
    """A number among the pieces stands for that many samples of silence."""
    first = round(options.start * SAMPLE_RATE)
    last = math.inf if options.end is None else round(options.end * SAMPLE_RATE)
    at = 0
    for piece in pieces:
        length = piece if isinstance(piece, int) else len(piece)
        start, end = max(first - at, 0), int(min(last - at, length))
        if isinstance(piece, int):
            yield from (np.zeros((min(BLOCK, end - done), 1), np.float32) for done in range(start, end, BLOCK))
        elif start < end:
            yield pick_channel(piece[start:end], options.channel)
        if (at := at + length) >= last:
            return
    if at <= first:
        raise AudioError(f"it ends at {at / SAMPLE_RATE:g} s, before the start" if at else "it holds no audio samples")


def _regroup(pieces: Iterable[Channels]) -> Iterator[Channels]:
    block, filled = np.zeros((BLOCK, 1), np.float32), 0
    for piece in pieces:
        while len(piece):
            if piece.shape[1] > block.shape[1]:  # a broadcast can change its number of channels
                block = np.pad(block, ((0, 0), (0, piece.shape[1] - block.shape[1])))
            part, piece = piece[: BLOCK - filled], piece[BLOCK - filled :]
            block[filled : filled + len(part), : part.shape[1]] = part
            if (filled := filled + len(part)) == BLOCK:
                yield block
                block, filled = np.zeros_like(block), 0
    if filled:
        yield block[:filled]
