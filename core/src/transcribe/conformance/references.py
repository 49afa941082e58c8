"""Each op as our models ask for it, and as float64 NumPy computes it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from transcribe.ggml import Tensor, attention

type Array = NDArray[Any]


class Definition(NamedTuple):
    """Both take the operands, and then the case's parameters by name."""

    build: Callable[..., Tensor]
    reference: Callable[..., Array]


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _softmax(x: Array, mask: Array | float = 0, scale: float = 1) -> Array:
    scores = x * scale + mask
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def _product(weight: Array, x: Array) -> Array:
    """Neighbouring matrices of `x` share a matrix of the weight."""
    for axis in range(-3, -weight.ndim - 1, -1):
        weight = weight.repeat(x.shape[axis] // weight.shape[axis], axis)
    return np.asarray(x @ weight.swapaxes(-1, -2))


def _attention(q: Array, k: Array, v: Array, mask: Array | float = 0, exact: bool = True) -> Array:
    return np.asarray(_softmax(_product(k, q), mask, q.shape[-1] ** -0.5) @ v).swapaxes(-3, -2)


def _depthwise(kernel: Array, x: Array, stride: int, padding: tuple[int, int]) -> Array:
    padded = np.pad(x.reshape(-1, *x.shape[-2:]), [(padding[0],) * 2, (padding[1],) * 2, (0, 0)])
    kernel = kernel.reshape(-1, *kernel.shape[-2:])
    patches = sliding_window_view(padded, kernel.shape[:2], axis=(0, 1))[::stride, ::stride]
    out: Array = np.einsum("yxchw,hwc->yxc", patches, kernel)
    return out.reshape(out.shape[-x.ndim :])


def _take(table: Array, rows: Array) -> Array:
    return np.take_along_axis(table, rows[..., None], axis=-2)


def _put(table: Array, values: Array, rows: Array) -> Array:
    np.put_along_axis(table := table.copy(), rows[..., None], values, axis=-2)
    return table


def _top(x: Array, count: int) -> Array:
    return np.argsort(-x)[..., :count]


DEFINITIONS = {
    "add": Definition(Tensor.__add__, np.add),
    "argmax": Definition(Tensor.top, _top),
    "cont": Definition(Tensor.contiguous, np.copy),
    "conv_2d_dw": Definition(lambda kernel, x, **given: x.depthwise(kernel, **given), _depthwise),
    "cpy": Definition(Tensor.astype, lambda x, dtype: x),
    "flash_attn_ext": Definition(
        lambda q, k, v, mask=None, *, exact: attention(q, k, v, mask, exact=exact), _attention
    ),
    "gelu_erf": Definition(Tensor.gelu, lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2),
    "get_rows": Definition(Tensor.take, _take),
    "mul": Definition(Tensor.__mul__, np.multiply),
    "mul_mat": Definition(lambda weight, x: x.linear(weight), _product),
    "norm": Definition(
        Tensor.normalize,
        lambda x, epsilon: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon),
    ),
    "pad": Definition(
        Tensor.pad_rows, lambda x, before, after: np.pad(x, [*[(0, 0)] * (x.ndim - 2), (before, after), (0, 0)])
    ),
    "relu": Definition(Tensor.relu, lambda x: np.maximum(x, 0)),
    "set_rows": Definition(lambda table, values, rows: table.put(rows, values), _put),
    "sigmoid": Definition(Tensor.sigmoid, _sigmoid),
    "silu": Definition(Tensor.silu, lambda x: x * _sigmoid(x)),
    "soft_max": Definition(Tensor.softmax, _softmax),
    "sqrt": Definition(Tensor.sqrt, np.sqrt),
    "tanh": Definition(Tensor.tanh, np.tanh),
    "top_k": Definition(Tensor.top, _top),
}
