"""Layers that any family can use."""

from dataclasses import dataclass
from typing import Self

from transcribe import ggml
from transcribe.backends.policy import GraphPolicy
from transcribe.ggml import DType, Tensor
from transcribe.models.weights import Weights


@dataclass(frozen=True)
class Linear:
    weight: Tensor
    bias: Tensor

    @classmethod
    def load(cls, weights: Weights, name: str, inputs: int, outputs: int) -> Self:
        return cls(
            weights.matrix(f"{name}.weight", (outputs, inputs)), weights.plain(f"{name}.bias", (outputs,), "add")
        )

    def __call__(self, x: Tensor) -> Tensor:
        return x.linear(self.weight) + self.bias


@dataclass(frozen=True)
class Convolution:
    """Over time, on (frames, channels): the product of an (outputs, size * inputs) weight with runs of frames."""

    linear: Linear
    size: int
    stride: int

    @classmethod
    def load(cls, weights: Weights, name: str, inputs: int, outputs: int, size: int, stride: int) -> Self:
        weight = weights.convolution(f"{name}.weight", (outputs, size * inputs))
        return cls(Linear(weight, weights.plain(f"{name}.bias", (outputs,), "add")), size, stride)

    def __call__(self, x: Tensor) -> Tensor:
        return self.linear(x.pad_rows(self.size // 2, self.size // 2).unfold_rows(self.size, self.stride))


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

    @classmethod
    def load(cls, weights: Weights, name: str, width: int, hidden: int) -> Self:
        return cls(
            Linear.load(weights, f"{name}.up", width, hidden), Linear.load(weights, f"{name}.down", hidden, width)
        )

    def __call__(self, x: Tensor) -> Tensor:
        return self.down(self.up(x).gelu())


def split_heads(x: Tensor, size: int) -> Tensor:
    """From (..., positions, heads * size) to (..., heads, positions, size)."""
    return x.split_last(-1, size).swapaxes(-3, -2)


def attend(queries: Tensor, pairs: Tensor, mask: Tensor | None, policy: GraphPolicy) -> Tensor:
    """Attention, with the heads joined again. `pairs` has the keys' heads and then the values'."""
    *batch, heads, positions, size = queries.shape
    if policy.flash_attention:
        keys, values = pairs[..., :heads, :, :], pairs[..., heads:, :, :]
        mixed = ggml.attention(queries, keys, values, mask, exact=policy.exact_attention)
    else:
        pairs = pairs.contiguous() if pairs.dtype.block == 1 else pairs.contiguous().astype(DType.F32)
        keys, values = pairs[..., :heads, :, :], pairs[..., heads:, :, :]
        weights = queries.contiguous().linear(keys).softmax(mask, size**-0.5)
        mixed = weights.linear(values.swapaxes(-2, -1).contiguous()).swapaxes(-3, -2)
    return mixed.reshape(*batch, positions, heads * size)
