"""Gain, so that quiet speech is not lost."""

import numpy as np
from numpy.typing import NDArray

from transcribe.models.family import Samples
from transcribe.pipeline.chunks import Mask, as_chunks, nearby, peaks, runs

DETECTOR_LEVEL, MAX_GAIN = 0.25, 300
USUAL_PEAKS, USUAL_PEAK = (0.1, 2), 0.5
FAINT = 0.1  # a phrase's peak, as a share of the window's


def level_for_detector(block: Samples) -> Samples:
    """Brings each second or two to one level."""
    centred = block - np.float32(block.mean(dtype=np.float64))
    loudest = nearby(peaks(centred), 2).max(axis=1)
    return _amplified(centred, DETECTOR_LEVEL / np.maximum(loudest, DETECTOR_LEVEL / MAX_GAIN))


def level_phrases(samples: Samples, speech: Mask) -> Samples:
    """Models skip a phrase that is much fainter than its neighbours. Audio at usual levels is left as it is."""
    levels = peaks(samples)
    if (loudest := levels.max()) < 1e-9:
        return samples
    gains = np.ones(len(levels))
    if phrases := runs(speech):
        wanted = [np.clip(FAINT * loudest / (levels[phrase].max() + 1e-9), 1, MAX_GAIN) for phrase in phrases]
        edges = [edge for phrase in phrases for edge in (phrase.start, phrase.stop - 1)]
        gains = np.interp(np.arange(len(levels)), edges, np.repeat(wanted, 2))
        gains = np.minimum(gains, np.maximum(1, FAINT * loudest / (levels + 1e-9)))  # not the edges of a loud phrase
    if not USUAL_PEAKS[0] <= loudest <= USUAL_PEAKS[1]:
        gains *= USUAL_PEAK / loudest
    return samples if (gains == 1).all() else _amplified(samples, gains)


def _amplified(samples: Samples, gains: NDArray[np.floating]) -> Samples:
    return (as_chunks(samples) * gains.astype(np.float32)[:, None]).ravel()[: samples.size]
