"""Parakeet's input: a log-mel spectrogram in which each band is normalised over the window."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from transcribe.models.family import Features, Samples
from transcribe.models.mel import MelSpectrogram, slaney_filters

FFT_SIZE, WINDOW, HOP = 512, 400, 160
PRE_EMPHASIS = 0.97
FLOOR, EPSILON = 2.0**-24, 1e-5
LEAST_FRAMES = 16  # which make two of the encoder's, the fewest that its convolutions take


class NormalisedLogMel:
    def __init__(self, bands: int) -> None:
        window = np.pad(np.hanning(WINDOW), (FFT_SIZE - WINDOW) // 2)
        self._spectrogram = MelSpectrogram(slaney_filters(bands, FFT_SIZE), window, HOP)

    def __call__(self, samples: Samples) -> Features:
        """(frames, bands)"""
        frames = max(samples.size // HOP, LEAST_FRAMES)
        emphasised = np.zeros(frames * HOP + FFT_SIZE + HOP, np.float32)
        inside = emphasised[FFT_SIZE // 2 :][: samples.size]
        inside[:] = samples
        inside[1:] -= np.float32(PRE_EMPHASIS) * samples[:-1]
        levels: Features = np.log(self._spectrogram(emphasised)[:frames] + np.float32(FLOOR))
        levels -= levels.mean(axis=0, dtype=np.float64).astype(np.float32)
        levels /= levels.std(axis=0, ddof=1) + EPSILON
        return levels


def patches(mel: Features) -> Features:
    """(frames / 2, bands / 2, PATCH): with a zero in place of the 1, a point outside the window stays zero."""
    squares = sliding_window_view(np.pad(mel, 1), (3, 3))[::2, ::2]
    points = squares.reshape(*squares.shape[:2], -1)
    return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)
