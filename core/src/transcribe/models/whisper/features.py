"""Whisper's input: a log-mel spectrogram of one window, padded with silence."""

import numpy as np
from numpy.typing import NDArray

from transcribe.models.family import Samples
from transcribe.models.mel import MelSpectrogram, slaney_filters

FFT_SIZE, HOP = 400, 160
FLOOR = 1e-10
RANGE = 8  # powers of ten below the loudest value


class LogMel:
    def __init__(self, bands: int, frames: int) -> None:
        self.shape = (frames, bands)
        self._spectrogram = MelSpectrogram(slaney_filters(bands, FFT_SIZE), np.hanning(FFT_SIZE + 1)[:-1], HOP)

    def __call__(self, samples: Samples, frames: int | None = None) -> NDArray[np.float32]:
        """The whole window, or its first `frames`."""
        frames = frames or self.shape[0]
        padded = np.pad(samples, (0, min(FFT_SIZE, frames * HOP - samples.size)))  # later frames are all silent
        power = self._spectrogram(np.pad(padded, FFT_SIZE // 2, "reflect"))[:frames]
        least = np.float32(max(power.max() * 10.0**-RANGE, FLOOR))
        mel = np.full((frames, self.shape[1]), least, np.float32)
        np.maximum(power, least, out=mel[: len(power)])
        np.log(mel, out=mel)  # several times as fast as log10
        mel *= np.float32(0.25 / np.log(10))
        mel += 1
        return mel
