"""Measures of audio in the voice detector's chunks of 32 ms."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from transcribe.models.family import SAMPLE_RATE
from transcribe.models.vad import CHUNK

type Floats = NDArray[np.float32]
type Mask = NDArray[np.bool_]

CHUNK_SECONDS = CHUNK / SAMPLE_RATE
SPEECH_BINS = slice(4, 124)  # 125 to 3,900 Hz
HANN = np.hanning(CHUNK).astype(np.float32)


def chunk_at(seconds: float) -> int:
    return round(seconds / CHUNK_SECONDS)


def seconds_of(mask: Mask) -> float:
    return int(np.count_nonzero(mask)) * CHUNK_SECONDS


def runs(mask: Mask) -> list[slice]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(first, last) for first, last in edges.reshape(-1, 2).tolist()]


def as_chunks(samples: Floats) -> Floats:
    """From (..., samples) to (..., chunks, CHUNK)."""
    if missing := -samples.shape[-1] % CHUNK:
        samples = np.pad(samples, [(0, 0)] * (samples.ndim - 1) + [(0, missing)])
    return samples.reshape(*samples.shape[:-1], -1, CHUNK)


def peaks(samples: Floats) -> NDArray[np.float64]:
    chunks = as_chunks(samples)
    return np.asarray(np.maximum(chunks.max(axis=-1), -chunks.min(axis=-1)), np.float64)


def spectra(samples: Floats) -> Floats:
    """Magnitudes as (..., chunks, bins), on a scale that does not depend on the level."""
    taper = HANN / max(np.abs(samples).max(), np.float32(1e-9))
    return np.abs(np.fft.rfft(as_chunks(samples) * taper, norm="ortho")[..., SPEECH_BINS])  # this norm stays in float32


def nearby(values: NDArray[Any], seconds: float) -> NDArray[Any]:
    """The first axis has a value for each chunk. Adds a last one, with the values in a span around it."""
    reach = chunk_at(seconds / 2)
    places = np.arange(-reach, len(values) + reach).clip(0, len(values) - 1)
    return sliding_window_view(values[places], 2 * reach + 1, axis=0)


def smoothed(values: NDArray[Any], seconds: float) -> Floats:
    means: Floats = nearby(values, seconds).mean(axis=-1, dtype=np.float32)
    return means
