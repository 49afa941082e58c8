"""Layers that any family can use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from transcribe import ggml
from transcribe.backends.policy import GraphPolicy
from transcribe.ggml import DType, Tensor, graph_input
from transcribe.ggml.dtypes import Shape
from transcribe.models.weights import Weights

type Activation = Callable[[Tensor], Tensor]

HIDDEN_SCORE = -10000  # fits fp16, and unlike -inf leaves a row with nothing to see finite


@dataclass(frozen=True)
class Linear:
    weight: Tensor
    bias: Tensor | None

    @classmethod
    def load(cls, weights: Weights, name: str, inputs: int, outputs: int, *, bias: bool = True) -> Self:
        weight = weights.matrix(f"{name}.weight", (outputs, inputs))
        return cls(weight, weights.plain(f"{name}.bias", (outputs,), "add") if bias else None)

    @classmethod
    def pointwise(cls, weights: Weights, name: str, inputs: int, outputs: int) -> Self:
        """The same, with its weight in the policy's type for convolutions."""
        weight = weights.convolution(f"{name}.weight", (outputs, inputs))
        return cls(weight, weights.plain(f"{name}.bias", (outputs,), "add"))

    def __call__(self, x: Tensor) -> Tensor:
        return x.linear(self.weight) + self.bias if self.bias else x.linear(self.weight)


@dataclass(frozen=True)
class Convolution:
    """Over time, on (frames, channels): the product of an (outputs, size * inputs) weight with runs of frames."""

    linear: Linear
    size: int
    stride: int

    @classmethod
    def load(cls, weights: Weights, name: str, inputs: int, outputs: int, size: int, stride: int) -> Self:
        return cls(Linear.pointwise(weights, name, size * inputs, outputs), size, stride)

    def __call__(self, x: Tensor) -> Tensor:
        return self.linear(x.pad_rows(self.size // 2, self.size // 2).unfold_rows(self.size, self.stride))


@dataclass(frozen=True)
class Depthwise:
    kernel: Tensor
    stride: int
    padding: tuple[int, int]

    @classmethod
    def load(cls, weights: Weights, name: str, shape: Shape, stride: int, padding: tuple[int, int]) -> Self:
        dtype = DType.F16 if weights.policy.convolution_type is DType.F16 else DType.F32  # the op takes no other
        return cls(weights.plain(name, shape, "conv_2d_dw", dtype), stride, padding)

    def __call__(self, x: Tensor) -> Tensor:
        return x.depthwise(self.kernel, self.stride, self.padding)


@dataclass(frozen=True)
class LayerNorm:
    gain: Tensor
    shift: Tensor
    epsilon: float = 1e-5

    @classmethod
    def load(cls, weights: Weights, name: str, width: int) -> Self:
        return cls(weights.plain(f"{name}.weight", (width,), "mul"), weights.plain(f"{name}.bias", (width,), "add"))

    def __call__(self, x: Tensor) -> Tensor:
        return x.normalize(self.epsilon) * self.gain + self.shift


@dataclass(frozen=True)
class FeedForward:
    up: Linear
    down: Linear
    activation: Activation

    @classmethod
    def load(
        cls, weights: Weights, name: str, width: int, hidden: int, activation: Activation, *, bias: bool = True
    ) -> Self:
        up = Linear.load(weights, f"{name}.up", width, hidden, bias=bias)
        return cls(up, Linear.load(weights, f"{name}.down", hidden, width, bias=bias), activation)

    def __call__(self, x: Tensor) -> Tensor:
        return self.down(self.activation(self.up(x)))


@dataclass(frozen=True)
class Padding:
    """An input that hides the frames which only fill out a graph's length."""

    gain: Tensor  # (length, 1), which is 0 for them
    scores: Tensor  # (length,), to add to the attention on each frame

    @classmethod
    def declare(cls, name: str, length: int) -> Self:
        both = graph_input(name, (2, length))
        return cls(both[:1].reshape(length, 1), both[1:].reshape(length))

    @staticmethod
    def values(name: str, frames: int, length: int) -> dict[str, NDArray[np.float32]]:
        gain = (np.arange(length) < frames).astype(np.float32)
        return {name: np.stack([gain, (1 - gain) * HIDDEN_SCORE])}


@dataclass(frozen=True)
class ConvolutionModule:
    """A conformer's."""

    value: Linear
    gate: Linear
    depthwise: Depthwise  # with the batch norm folded in
    shift: Tensor
    out: Linear

    @classmethod
    def load(cls, weights: Weights, name: str, width: int, hidden: int, size: int, stride: int = 1) -> Self:
        value, gate = (Linear.pointwise(weights, f"{name}.{part}", width, hidden) for part in ("value", "gate"))
        depthwise = Depthwise.load(weights, f"{name}.depthwise", (size, hidden), stride, (0, size // 2))
        shift = weights.plain(f"{name}.shift", (hidden,), "add")
        return cls(value, gate, depthwise, shift, Linear.pointwise(weights, f"{name}.out", hidden, width))

    def __call__(self, x: Tensor, padding: Padding | None = None) -> Tensor:
        gated = self.value(x) * self.gate(x).sigmoid()
        if padding:
            gated = gated * padding.gain[: x.shape[0]]
        return self.out((self.depthwise(gated) + self.shift).silu())


def lstm_step(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """The next hidden and cell states, from the four gates before their activations."""
    width, opened = cell.shape[-1], gates.sigmoid()
    enter, stay, leave = (opened[:, n * width : (n + 1) * width] for n in (0, 1, 3))
    cell = stay * cell + enter * gates[:, 2 * width : 3 * width].contiguous().tanh()
    return leave * cell.tanh(), cell


def likeliest(probabilities: Tensor, count: int, among: int | None = None) -> tuple[Tensor, Tensor]:
    """The best columns in each row, or among its first so many, and their probabilities."""
    best = probabilities[:, :among].top(count)
    return best, probabilities.reshape(probabilities.shape[0], -1, 1).take(best)


def split_heads(x: Tensor, size: int) -> Tensor:
    """From (..., positions, heads * size) to (..., heads, positions, size)."""
    return x.split_last(-1, size).swapaxes(-3, -2)


def attend(
    queries: Tensor, pairs: Tensor, mask: Tensor | None, policy: GraphPolicy, bias: Tensor | None = None
) -> Tensor:
    """Attention, as a matrix with a row for each query. `pairs` has the keys' heads and then the values'.

    In place of a mask, a float32 `bias` can be added to each head's scores, and the queries are then taken to be
    scaled already. The fused op rounds a bias to f16.
    """
    *_, heads, _, size = queries.shape
    scale = 1 if bias else size**-0.5
    if policy.flash_attention and not (bias and policy.exact_attention):
        mask = bias.astype(DType.F16) if bias else mask
        keys, values = pairs[..., :heads, :, :], pairs[..., heads:, :, :]
        mixed = ggml.attention(queries, keys, values, mask, exact=policy.exact_attention, scale=scale)
    else:
        pairs = pairs.contiguous() if pairs.dtype.block == 1 else pairs.contiguous().astype(DType.F32)
        keys, values = pairs[..., :heads, :, :], pairs[..., heads:, :, :]
        scores = queries.contiguous().linear(keys)
        weights = (scores + bias if bias else scores).softmax(mask, scale)
        mixed = weights.linear(values.swapaxes(-2, -1).contiguous()).swapaxes(-3, -2)
    return mixed.reshape(-1, heads * size)
