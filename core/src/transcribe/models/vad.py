"""Silero's voice activity detector (MIT licence, by the Silero team), as a ggml graph.

It hears 32 ms chunks. All that comes before its LSTM depends on one chunk alone, so it is done for many at once, and
for several blocks on several threads.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from transcribe.backends.stages import Stage
from transcribe.errors import ModelError
from transcribe.files import compiled_files
from transcribe.ggml import DType, Store, Tensor, graph_input
from transcribe.models.checkpoint import read_tensors
from transcribe.models.family import Samples
from transcribe.models.layers import Linear, lstm_step

VAD_STAGE = "vad"
CHUNK = 512  # samples
CONTEXT = 64  # samples that a chunk takes from the one before
MANY_CHUNKS, FEW_CHUNKS = 64, 4  # in one run of a graph
FFT_SIZE, FRAMES, BINS, HIDDEN = 256, 4, 129, 128
STRIDES = (1, 2, 2, 1)

type Floats = NDArray[np.float32]


def no_memory() -> Floats:
    """What the detector remembers of a recording at its start."""
    return np.zeros((2, 1, HIDDEN), np.float32)


def _groups(count: int) -> Iterator[slice]:
    many = count // MANY_CHUNKS * MANY_CHUNKS
    yield from (slice(start, start + MANY_CHUNKS) for start in range(0, many, MANY_CHUNKS))
    yield from (slice(start, start + FEW_CHUNKS) for start in range(many, count, FEW_CHUNKS))


@dataclass(frozen=True)
class ShortConvolution:
    """Over a chunk's few frames, each a tensor of its own, so that nothing is spent on the padding."""

    taps: Sequence[Tensor]
    bias: Tensor
    stride: int

    def __call__(self, frames: Sequence[Tensor]) -> list[Tensor]:
        outputs = []
        for middle in range(0, len(frames), self.stride):
            total = frames[middle].linear(self.taps[1]) + self.bias
            for at, tap in ((middle - 1, self.taps[0]), (middle + 1, self.taps[2])):
                if 0 <= at < len(frames):
                    total = total + frames[at].linear(tap)
            outputs.append(total.relu())
        return outputs


class VoiceDetector:
    """Any number of threads may use it."""

    def __init__(self, stage: Stage) -> None:
        if not (files := compiled_files("transcribe", "silero.safetensors")):
            raise ModelError("the voice detector's weights are missing. Reinstall transcribe-core.")
        saved = {name: tensor.load().numpy() for name, tensor in read_tensors(files[0]).items()}
        matrices, vectors = Store(stage.teardown), Store(stage.teardown)
        values: list[tuple[Tensor, Floats]] = []

        def weight(array: Floats) -> Tensor:
            values.append(((matrices if array.ndim == 2 else vectors).new(array.shape, DType.F32), array))
            return values[-1][0]

        self._lanes = stage.lanes
        self._window = FFT_SIZE * saved["stft_conv.weight"][0, 0]  # that layer is a Fourier transform with this window
        self._convolutions = [
            ShortConvolution(
                list(map(weight, saved[f"conv{n}.weight"].transpose(2, 0, 1))), weight(saved[f"conv{n}.bias"]), stride
            )
            for n, stride in enumerate(STRIDES, 1)
        ]
        gate_bias = saved["lstm_cell.bias_ih"] + saved["lstm_cell.bias_hh"]
        self._input_gates = Linear(weight(saved["lstm_cell.weight_ih"]), weight(gate_bias))
        self._hidden_gates = weight(saved["lstm_cell.weight_hh"])
        self._verdict = Linear(weight(saved["final_conv.weight"][..., 0]), weight(saved["final_conv.bias"]))
        matrices.allocate_weights(stage.backends[stage.owner("mul_mat")], stage.policy.packing)
        vectors.allocate_weights(stage.backends[stage.owner("add")])
        for tensor, array in values:
            tensor.write(array)
        stage.teardown.own(self._lanes, "the detector")  # last, so that it is waited for before the rest is freed

    def gates(self, samples: Samples, before: Samples) -> Floats:
        """What the LSTM takes for each chunk, with more to fill out FEW_CHUNKS. `before` may be empty."""
        context = np.pad(before[-CONTEXT:], (max(0, CONTEXT - before.size), 0))
        heard = np.concatenate([context, samples, np.zeros(-samples.size % (CHUNK * FEW_CHUNKS), np.float32)])
        chunks = sliding_window_view(heard, CONTEXT + CHUNK)[::CHUNK]
        mirrored = np.concatenate([chunks, chunks[:, -2 : -2 - CONTEXT : -1]], axis=1)
        frames = sliding_window_view(mirrored, FFT_SIZE, axis=1)[:, :: FFT_SIZE // 2]
        gates = np.empty((len(chunks), 4 * HIDDEN), np.float32)
        with self._lanes.borrow() as graphs:
            for group in _groups(len(chunks)):
                spectra = np.abs(np.fft.rfft(frames[group] * self._window, norm="forward")).reshape(-1, FRAMES * BINS)
                gates[group] = graphs.get(self._build_gates, len(spectra)).run({"spectra": spectra})[0].numpy()
        return gates

    def probabilities(self, gates: Floats, memory: Floats) -> Floats:
        """Of speech in each chunk. It updates `memory`."""
        speech = np.empty((len(gates), 1), np.float32)
        with self._lanes.borrow() as graphs:
            for group in _groups(len(gates)):
                count = len(gates[group])
                inputs = {"gates": gates[group], "hidden": memory[0], "cell": memory[1], "rows": np.arange(count)}
                outputs = graphs.get(self._build_lstm, count).run(inputs)
                speech[group], memory[0], memory[1] = (output.numpy() for output in outputs)
        return speech[:, 0]

    def _build_gates(self, chunks: int) -> list[Tensor]:
        spectra = graph_input("spectra", (chunks, FRAMES * BINS))
        frames = [spectra[:, frame * BINS : (frame + 1) * BINS] for frame in range(FRAMES)]
        for convolution in self._convolutions:
            frames = convolution(frames)
        return [self._input_gates(frames[0])]

    def _build_lstm(self, chunks: int) -> list[Tensor]:
        from_input = graph_input("gates", (chunks, 4 * HIDDEN))
        hidden, cell = (graph_input(name, (1, HIDDEN)) for name in ("hidden", "cell"))
        rows = graph_input("rows", (chunks,), DType.I32)
        history = from_input[:, :HIDDEN].contiguous()  # any table of this shape: every row is written below
        for step in range(chunks):
            hidden, cell = lstm_step(hidden.linear(self._hidden_gates) + from_input[step : step + 1], cell)
            history = history.put(rows[step : step + 1], hidden)
        return [self._verdict(history.relu()).sigmoid(), hidden, cell]
