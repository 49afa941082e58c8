"""Gain, so that quiet speech is not lost."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from transcribe.models.family import Samples
from transcribe.models.vad import CHUNK

NEARBY = 31  # chunks to each side
DETECTOR_LEVEL, MOST_GAIN = 0.25, 300
USUAL_PEAKS, USUAL_PEAK = (0.1, 2), 0.5
FAINT = 0.1  # a phrase's peak, as a share of the window's


def level_for_detector(block: Samples) -> Samples:
    """Brings each second or two to one level."""
    chunks = _chunks(block - np.float32(block.mean(dtype=np.float64)))
    peaks = sliding_window_view(np.pad(np.abs(chunks).max(axis=1), NEARBY, "edge"), 2 * NEARBY + 1).max(axis=1)
    return _amplified(block, chunks, DETECTOR_LEVEL / np.maximum(peaks, DETECTOR_LEVEL / MOST_GAIN))


def level_phrases(samples: Samples, speech: NDArray[np.bool_]) -> Samples:
    """Whisper skips a phrase that is much fainter than its neighbours. Audio at usual levels is left as it is."""
    chunks = _chunks(samples)
    peaks = np.abs(chunks).max(axis=1).astype(np.float64)
    if (loudest := peaks.max()) < 1e-9:
        return samples
    gains = np.ones(len(chunks))
    if (phrases := np.flatnonzero(np.diff(speech, prepend=False, append=False)).reshape(-1, 2)).size:
        wanted = [np.clip(FAINT * loudest / (peaks[first:last].max() + 1e-9), 1, MOST_GAIN) for first, last in phrases]
        gains = np.interp(np.arange(len(chunks)), (phrases - [0, 1]).ravel(), np.repeat(wanted, 2))
        gains = np.minimum(gains, np.maximum(1, FAINT * loudest / (peaks + 1e-9)))  # not the edges of a loud phrase
    if not USUAL_PEAKS[0] <= loudest <= USUAL_PEAKS[1]:
        gains *= USUAL_PEAK / loudest
    return samples if (gains == 1).all() else _amplified(samples, chunks, gains)


def _chunks(samples: Samples) -> NDArray[np.float32]:
    return (np.pad(samples, (0, missing)) if (missing := -samples.size % CHUNK) else samples).reshape(-1, CHUNK)


def _amplified(like: Samples, chunks: NDArray[np.float32], gains: NDArray[np.floating]) -> Samples:
    return (chunks * gains.astype(np.float32)[:, None]).reshape(-1)[: like.size]
