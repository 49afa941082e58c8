"""Silero's voice activity detector (MIT licence, by the Silero team), as a ggml graph.

It hears 32 ms chunks. All that comes before its LSTM depends on one chunk alone, so it is done for many at once.
"""

from dataclasses import dataclass, field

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
MANY_CHUNKS, FEW_CHUNKS = 32, 4  # in one run of a graph
FFT_SIZE, FRAMES, BINS, HIDDEN = 256, 4, 129, 128

type Floats = NDArray[np.float32]


@dataclass
class VadState:
    """What the detector remembers of one recording."""

    memory: Floats = field(default_factory=lambda: np.zeros((2, 1, HIDDEN), np.float32))
    context: Samples = field(default_factory=lambda: np.zeros(CONTEXT, np.float32))


def _as_matrix(kernel: Floats, bias: Floats, frames: int, stride: int) -> tuple[Floats, Floats]:
    """A padded convolution over a fixed few frames, as one product from (frames * inputs) values."""
    outputs, inputs, size = kernel.shape
    starts = range(0, frames, stride)
    matrix = np.zeros((len(starts), outputs, frames + 2, inputs), np.float32)
    for place, start in enumerate(starts):
        matrix[place, :, start : start + size] = kernel.swapaxes(1, 2)
    return matrix[:, :, 1:-1].reshape(len(starts) * outputs, frames * inputs), np.tile(bias, len(starts))


class VoiceDetector:
    def __init__(self, stage: Stage) -> None:
        if not (files := compiled_files("transcribe", "silero.safetensors")):
            raise ModelError("the voice detector's weights are missing. Reinstall transcribe-core.")
        saved = {name: tensor.load().numpy() for name, tensor in read_tensors(files[0]).items()}
        matrices, vectors = Store(stage.teardown), Store(stage.teardown)
        values: list[tuple[Tensor, Floats]] = []

        def weight(array: Floats) -> Tensor:
            values.append(((matrices if array.ndim == 2 else vectors).new(array.shape, DType.F32), array))
            return values[-1][0]

        self._graphs = stage.graphs
        self._fourier = weight(saved["stft_conv.weight"][:, 0])
        self._convolutions = [
            Linear(*map(weight, _as_matrix(saved[f"conv{n}.weight"], saved[f"conv{n}.bias"], frames, stride)))
            for n, frames, stride in ((1, FRAMES, 1), (2, FRAMES, 2), (3, 2, 2), (4, 1, 1))
        ]
        gate_bias = saved["lstm_cell.bias_ih"] + saved["lstm_cell.bias_hh"]
        self._input_gates = Linear(weight(saved["lstm_cell.weight_ih"]), weight(gate_bias))
        self._hidden_gates = weight(saved["lstm_cell.weight_hh"])
        self._verdict = Linear(weight(saved["final_conv.weight"][..., 0]), weight(saved["final_conv.bias"]))
        matrices.allocate_weights(stage.backends[stage.owner("mul_mat")], stage.policy.packing)
        vectors.allocate_weights(stage.backends[stage.owner("add")])
        for tensor, array in values:
            tensor.write(array)

    def __call__(self, samples: Samples, state: VadState) -> Floats:
        """The probability of speech in each chunk. Only a recording's last call may end inside FEW_CHUNKS."""
        heard = np.concatenate([state.context, samples, np.zeros(-samples.size % (CHUNK * FEW_CHUNKS), np.float32)])
        state.context = heard[-CONTEXT:].copy()
        chunks = sliding_window_view(heard, CONTEXT + CHUNK)[::CHUNK]
        mirrored = np.concatenate([chunks, chunks[:, -2 : -2 - CONTEXT : -1]], axis=1)
        frames = sliding_window_view(mirrored, FFT_SIZE, axis=1)[:, :: FFT_SIZE // 2]
        many, parts = len(frames) // MANY_CHUNKS * MANY_CHUNKS, []
        for group in np.split(frames, [*range(0, many, MANY_CHUNKS), *range(many, len(frames), FEW_CHUNKS)][1:]):
            inputs = {
                "frames": group,
                "hidden": state.memory[0],
                "cell": state.memory[1],
                "rows": np.arange(len(group)),
            }
            outputs = self._graphs.get(self._build, len(group)).run(inputs)
            speech, state.memory[0], state.memory[1] = (output.numpy() for output in outputs)
            parts.append(speech[:, 0])
        return np.concatenate(parts)[: -(-samples.size // CHUNK)]

    def _build(self, chunks: int) -> list[Tensor]:
        spectrum = graph_input("frames", (chunks, FRAMES, FFT_SIZE)).linear(self._fourier)
        squares = spectrum * spectrum
        x = (squares[..., :BINS] + squares[..., BINS:]).sqrt().reshape(chunks, -1)
        for convolution in self._convolutions:
            x = convolution(x).relu()
        from_input = self._input_gates(x)

        hidden, cell = (graph_input(name, (1, HIDDEN)) for name in ("hidden", "cell"))
        rows = graph_input("rows", (chunks,), DType.I32)
        history = x.relu()  # any table of this shape: every row is written below
        for step in range(chunks):
            hidden, cell = lstm_step(hidden.linear(self._hidden_gates) + from_input[step : step + 1], cell)
            history = history.put(rows[step : step + 1], hidden)
        return [self._verdict(history.relu()).sigmoid(), hidden, cell]
