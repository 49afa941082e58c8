"""Granite's input: a log-mel spectrogram with its slopes, two frames to a row."""

import math

import numpy as np

from transcribe.models.api import Features, MelSpectrogram, Samples, htk_filters
from transcribe.models.granite.config import FFT_SIZE, HOP, RANGE, STACKED, WINDOW, GraniteConfig

FLOOR = 1e-10


class LogMelWithDeltas:
    def __init__(self, config: GraniteConfig) -> None:
        window = np.pad(np.hanning(WINDOW + 1)[:-1], (FFT_SIZE - WINDOW) // 2)
        self._spectrogram = MelSpectrogram(htk_filters(config.mel_bands, FFT_SIZE), window, HOP)
        self._least_rows = 2 * config.stride  # which make two of the encoder's, the fewest that its convolutions take

    def __call__(self, samples: Samples) -> Features:
        rows = max(-(-(samples.size // HOP) // STACKED), self._least_rows)
        frames = STACKED * rows
        padded = np.pad(samples, (0, max(0, (frames - 1) * HOP + 1 - samples.size)))
        power = self._spectrogram(np.pad(padded, FFT_SIZE // 2, "reflect"))[:frames]
        levels = np.log(np.maximum(power, FLOOR)) / math.log(10)
        levels = np.maximum(levels, levels.max() - RANGE) / 4 + 1
        around = np.pad(levels, ((1, 1), (0, 0)), "edge")
        return np.concatenate([levels, (around[2:] - around[:-2]) / 2], axis=1).reshape(rows, -1)
