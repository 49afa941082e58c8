"""Mel spectrograms."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from transcribe.models.family import SAMPLE_RATE, Samples

# A larger product would wake BLAS's threads, which then spin on the cores that the model needs.
ROWS, BANDS_AT_ONCE = 32, 16
PRODUCTS_AT_ONCE = 8  # keeps the intermediate arrays in the processor's cache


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
        self._hop, self._bands = hop, len(filters)
        self._window = (window * window.size).astype(np.float32)  # undoes the FFT's norm
        self._groups = []
        for first in range(0, len(filters), BANDS_AT_ONCE):
            bands = slice(first, first + BANDS_AT_ONCE)
            used = 2 * np.flatnonzero(filters[bands].any(axis=0))
            parts = slice(used[0], used[-1] + 2)  # real and imaginary
            self._groups.append((bands, parts, filters[bands].T.repeat(2, axis=0)[parts].copy()))

    def __call__(self, samples: Samples) -> NDArray[np.float32]:
        """The power in each band, as (frames, bands), for every whole frame."""
        count = (samples.size - self._window.size) // self._hop + 1
        padded = np.pad(samples.astype(np.float32, copy=False), (0, -count % ROWS * self._hop))
        frames = sliding_window_view(padded, self._window.size)[:: self._hop].reshape(-1, ROWS, self._window.size)
        power = np.empty((len(frames), ROWS, self._bands), np.float32)
        for start in range(0, len(frames), PRODUCTS_AT_ONCE):
            some = slice(start, start + PRODUCTS_AT_ONCE)
            # With its default norm, NumPy converts to float64 and back, which takes several times as long.
            squares = np.fft.rfft(frames[some] * self._window, norm="forward").view(np.float32)
            squares *= squares
            for bands, parts, weights in self._groups:
                np.matmul(squares[..., parts], weights, out=power[some, :, bands])
        return power.reshape(-1, self._bands)[:count]
