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

Audio = str | os.PathLike[str] | IO[bytes] | NDArray[Any]
Channels = NDArray[np.float32]  # (samples, channels) at 16 kHz

BLOCK = 10 << 14  # samples: about ten seconds, and a whole number of the voice detector's groups
MOST_CHANNELS = 64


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
            for block in _regroup(_in_range(pieces, options)):
                if not np.isfinite(block).all():
                    raise AudioError("it has samples that are NaN or infinite")
                yield mix_down(block)
    except (TranscribeError, OSError) as error:
        raise AudioError(f"cannot read {name_of(audio)}: {getattr(error, 'strerror', None) or error}") from None


def pick_channel(piece: Channels, channel: int | None) -> Channels:
    if channel is not None and channel >= piece.shape[1]:
        raise AudioError(f"there is no channel {channel}: it has {piece.shape[1]}, counted from 0")
    return piece if channel is None else piece[:, channel : channel + 1]


def mix_down(block: Channels) -> Samples:
    """The mean of the channels that are not silent. One that would cancel the loudest is inverted first."""
    if block.shape[1] == 1:
        return np.ascontiguousarray(block[:, 0])
    channels = np.ascontiguousarray(block.T)
    energies = np.einsum("cs,cs->c", channels, channels)
    loudest = int(energies.argmax())
    agreement = np.einsum("cs,s->c", channels, channels[loudest])
    weights = np.where(agreement < -0.5 * np.sqrt(energies) * np.sqrt(energies[loudest]), -1, 1) * (energies > 0)
    mixed: Samples = np.einsum("c,cs->s", (weights / max(1, np.count_nonzero(weights))).astype(np.float32), channels)
    return mixed


def _read_array(audio: object, options: Options, expect: Callable[[float], None]) -> Generator[Channels | int]:
    try:
        array = np.asarray(audio)
    except (ValueError, TypeError, RuntimeError) as error:
        raise AudioError(f"it is not an array of samples: {error}") from None
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise AudioError(f"expected a path, a binary file, or an array of samples with 1 or 2 axes, not {audio!r:.60}")
    if not array.size:
        raise AudioError("the array is empty")
    array = array[:, None] if array.ndim == 1 else array.T if array.shape[0] < array.shape[1] else array
    if array.shape[1] > MOST_CHANNELS:
        raise AudioError(f"an array of shape {array.shape} has more than {MOST_CHANNELS} channels")
    expect(len(array) / options.sample_rate)
    pieces = (_as_floats(array[at : at + BLOCK]) for at in range(0, len(array), BLOCK))
    if options.sample_rate == SAMPLE_RATE:
        yield from pieces
    else:
        from transcribe.pipeline.media import resample

        yield from resample(pieces, options.sample_rate)


def _as_floats(piece: NDArray[Any]) -> Channels:
    if piece.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return piece.astype(np.float32, copy=False)
    half_range = 2.0 ** (8 * piece.itemsize - 1)
    return np.asarray(piece / half_range - (piece.dtype.kind == "u"), np.float32)


def _in_range(pieces: Iterable[Channels | int], options: Options) -> Iterator[Channels]:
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
