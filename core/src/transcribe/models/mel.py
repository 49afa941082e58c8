"""Mel spectrograms."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from transcribe.models.family import SAMPLE_RATE, Samples

FRAMES_AT_ONCE = 128  # keeps the intermediate arrays in the processor's cache


def slaney_filters(bands: int, fft_size: int) -> NDArray[np.float32]:
    """Triangles of equal area on Slaney's scale, which is linear below 1 kHz (15 mels) and logarithmic above."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / log_step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * log_step))
    return np.asarray(_triangles(edges, fft_size) * 2 / (edges[2:] - edges[:-2])[:, None], np.float32)


def htk_filters(bands: int, fft_size: int) -> NDArray[np.float32]:
    """Triangles of equal height on HTK's scale."""
    edges = 700 * (np.geomspace(1, 1 + SAMPLE_RATE / 2 / 700, bands + 2) - 1)
    return _triangles(edges, fft_size).astype(np.float32)


def _triangles(edges: NDArray[np.floating], fft_size: int) -> NDArray[np.floating]:
    hertz = np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE)
    return np.array([np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(len(edges) - 2)])


class MelSpectrogram:
    def __init__(self, filters: NDArray[np.float32], window: NDArray[np.float64], hop: int) -> None:
        self._hop = hop
        self._window = (window * window.size).astype(np.float32)  # undoes the FFT's norm
        spans = [slice(used[0], used[-1] + 1) for used in map(np.flatnonzero, filters)]
        self._filters = [(span, weights[span]) for span, weights in zip(spans, filters, strict=True)]

    def __call__(self, samples: Samples) -> NDArray[np.float32]:
        """The power in each band, as (bands, frames), for every whole frame."""
        frames = sliding_window_view(samples, self._window.size)[:: self._hop]
        power = np.empty((self._window.size // 2 + 1, len(frames)), np.float32)
        for start in range(0, len(frames), FRAMES_AT_ONCE):
            # With its default norm, NumPy converts to float64 and back, which takes several times as long.
            spectrum = np.fft.rfft(frames[start : start + FRAMES_AT_ONCE] * self._window, norm="forward")
            power[:, start : start + FRAMES_AT_ONCE] = (spectrum.real**2 + spectrum.imag**2).T
        # A matrix product would wake BLAS's threads, which then spin on the cores that the model needs.
        return np.stack([np.einsum("b,bf->f", weights, power[span]) for span, weights in self._filters])
