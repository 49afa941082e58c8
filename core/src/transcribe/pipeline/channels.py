"""From arrays of any type, with any number of channels, to blocks of floats."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transcribe.errors import AudioError
from transcribe.models.family import Samples

type Channels = NDArray[np.float32]  # (samples, channels)
type Layout = tuple[str, ...]  # FFmpeg's names for the channels; empty if the file does not say
type Piece = Channels | int | Layout  # a number stands for that many samples of silence

MAX_CHANNELS = 64


@dataclass(frozen=True)
class Block:
    channels: NDArray[np.float32]  # (channels, samples)
    centre: int | None = None  # the channel that the layout gives to dialogue


def as_columns(audio: object, expected: str, *, may_transpose: bool) -> NDArray[Any]:
    """(samples, channels), in the array's own type."""
    try:
        array = np.asarray(audio)
    except (ValueError, TypeError, RuntimeError) as error:
        raise AudioError(f"it is not an array of samples: {error}") from None
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise AudioError(f"expected {expected}, or an array of samples with 1 or 2 axes, not {audio!r:.60}")
    if array.ndim == 1:
        return array[:, None]
    if may_transpose and array.shape[0] < array.shape[1]:
        array = array.T
    if array.shape[1] > MAX_CHANNELS:
        raise AudioError(f"an array of shape {array.shape} has more than {MAX_CHANNELS} channels")
    return array


def as_floats(piece: NDArray[Any]) -> Channels:
    if piece.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return piece.astype(np.float32, copy=False)
    half_range = 2.0 ** (8 * piece.itemsize - 1)
    return np.asarray(piece / half_range - (piece.dtype.kind == "u"), np.float32)


def pick_channel(piece: Channels, channel: int | None) -> Channels:
    if channel is not None and channel >= piece.shape[1]:
        raise AudioError(f"there is no channel {channel}: it has {piece.shape[1]}, counted from 0")
    return piece if channel is None else piece[:, channel : channel + 1]


def as_block(samples: Channels, layout: Layout) -> Block:
    """Dialogue is in the centre, and LFE has none. So a film is two channels: that, and the rest in the first."""
    if not np.isfinite(samples).all():
        raise AudioError("it has samples that are NaN or infinite")
    channels = samples.T.copy()
    if len(channels) <= 2 or len(layout) != len(channels) or "FC" not in layout[1:]:
        return Block(channels)
    rest = [index for index, name in enumerate(layout) if name != "FC" and not name.startswith("LFE")]
    film, centre = np.zeros_like(channels), layout.index("FC")
    film[0], film[centre] = mix_down(Block(channels[rest])), channels[centre]
    return Block(film, centre)


def mix_down(block: Block) -> Samples:
    """The centre, or the mean of the channels that are not silent. One that would cancel the loudest is inverted."""
    if len(block.channels) == 1 or (block.centre is not None and block.channels[block.centre].any()):
        return np.asarray(block.channels[block.centre or 0])
    varying = block.channels - block.channels.mean(axis=1, keepdims=True)
    energies = np.einsum("cs,cs->c", varying, varying)
    loudest = int(energies.argmax())
    opposed = np.einsum("cs,s->c", varying, varying[loudest]) < -0.5 * np.sqrt(energies) * np.sqrt(energies[loudest])
    signs = np.where(opposed, -1, 1) * block.channels.any(axis=1)
    weights = (signs / max(1, np.count_nonzero(signs))).astype(np.float32)
    mixed: Samples = np.einsum("c,cs->s", weights, block.channels)
    return mixed
