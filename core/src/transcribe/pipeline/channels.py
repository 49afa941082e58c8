"""From arrays of any type, with any number of channels, to one channel of floats."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from transcribe.errors import AudioError
from transcribe.models.family import Samples

type Channels = NDArray[np.float32]  # (samples, channels)

MOST_CHANNELS = 64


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
    if (array := array.T if may_transpose and array.shape[0] < array.shape[1] else array).shape[1] > MOST_CHANNELS:
        raise AudioError(f"an array of shape {array.shape} has more than {MOST_CHANNELS} channels")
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


def mix_down(block: Channels) -> Samples:
    """The mean of the channels that are not silent. One that would cancel the loudest is inverted first."""
    if not np.isfinite(block).all():
        raise AudioError("it has samples that are NaN or infinite")
    if block.shape[1] == 1:
        return np.ascontiguousarray(block[:, 0])
    channels = np.ascontiguousarray(block.T)
    energies = np.einsum("cs,cs->c", channels, channels)
    loudest = int(energies.argmax())
    agreement = np.einsum("cs,s->c", channels, channels[loudest])
    weights = np.where(agreement < -0.5 * np.sqrt(energies) * np.sqrt(energies[loudest]), -1, 1) * (energies > 0)
    mixed: Samples = np.einsum("c,cs->s", (weights / max(1, np.count_nonzero(weights))).astype(np.float32), channels)
    return mixed
