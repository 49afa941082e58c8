"""Tensors with NumPy's order of axes. Inside a graph's build function, each operation adds a node."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from transcribe.ggml import _native
from transcribe.ggml.dtypes import NUMPY_TYPES, DType, RawTensor, Shape

RANK = 4  # ggml's, always

# ggml's names for all that the operations here compute.
OPS = (
    "add", "argmax", "cont", "conv_2d_dw", "cpy", "flash_attn_ext", "gelu_erf", "get_rows", "mul", "mul_mat", "norm",
    "pad", "relu", "set_rows", "sigmoid", "silu", "soft_max", "sqrt", "tanh", "top_k",
)  # fmt: skip


def extents(shape: Sequence[int], fill: int = 1) -> list[int]:
    """ggml's form of a shape: four numbers, innermost first."""
    if not 1 <= len(shape) <= RANK:
        raise ValueError(f"a tensor has 1 to {RANK} axes, not {len(shape)}")
    return [*reversed(shape), *[fill] * (RANK - len(shape))]


@dataclass(frozen=True)
class Trace:
    """The graph that is being built."""

    context: _native.Context
    inputs: dict[str, Tensor] = field(default_factory=dict)


current_trace: ContextVar[Trace] = ContextVar("current_trace")


@contextmanager
def tracing(context: _native.Context) -> Iterator[Trace]:
    token = current_trace.set(Trace(context))
    try:
        yield current_trace.get()
    finally:
        current_trace.reset(token)


def _trace() -> Trace:
    if (trace := current_trace.get(None)) is None:
        raise RuntimeError("tensor operations belong inside a graph's build function")
    return trace


def _apply(op: Callable[..., _native.Node], rank: int, *arguments: object) -> Tensor:
    try:
        return Tensor(op(_trace().context, *(a.node if isinstance(a, Tensor) else a for a in arguments)), rank)
    except ValueError as error:
        operands = ", ".join(repr(a) for a in arguments if isinstance(a, Tensor))
        raise ValueError(f"{op.__name__}({operands}): {error}") from None


class Tensor:
    __slots__ = ("dtype", "node", "shape")

    def __init__(self, node: _native.Node, rank: int) -> None:
        self.node = node
        self.shape: Shape = tuple(node.extents[rank - 1 :: -1])
        self.dtype = DType(node.type)

    def __repr__(self) -> str:
        return f"{self.dtype.name.lower()}{list(self.shape)}"

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __add__(self, other: Tensor) -> Tensor:
        return _apply(_native.add, self.rank, self, other)

    def __mul__(self, other: Tensor) -> Tensor:
        return _apply(_native.mul, self.rank, self, other)

    def linear(self, weight: Tensor) -> Tensor:
        """`self @ weight.T`, over the last two axes."""
        return _apply(_native.linear, self.rank, weight, self)

    def depthwise(self, kernel: Tensor, stride: int, padding: tuple[int, int]) -> Tensor:
        """Convolves each channel with its own kernel. Both are (height, width, channels), or (width, channels)."""
        return _apply(_native.depthwise, self.rank, kernel, self.contiguous(), stride, *padding)

    def gelu(self) -> Tensor:
        return _apply(_native.gelu, self.rank, self)

    def relu(self) -> Tensor:
        return _apply(_native.relu, self.rank, self)

    def silu(self) -> Tensor:
        return _apply(_native.silu, self.rank, self)

    def sigmoid(self) -> Tensor:
        return _apply(_native.sigmoid, self.rank, self)

    def tanh(self) -> Tensor:
        return _apply(_native.tanh, self.rank, self)

    def sqrt(self) -> Tensor:
        return _apply(_native.sqrt, self.rank, self)

    def normalize(self, epsilon: float) -> Tensor:
        """Gives the last axis a mean of 0 and a variance of 1."""
        return _apply(_native.norm, self.rank, self, epsilon)

    def softmax(self, mask: Tensor | None = None, scale: float = 1.0) -> Tensor:
        """The softmax of `self * scale + mask` along the last axis."""
        return _apply(_native.softmax, self.rank, self, mask, scale)

    def top(self, count: int) -> Tensor:
        """The positions of each row's largest values, in no particular order."""
        return _apply(_native.top, 2, self.contiguous(), count).reshape(-1, count)

    def take(self, rows: Tensor) -> Tensor:
        """Rows of a matrix, or of each matrix in a batch."""
        return _apply(_native.get_rows, rows.rank + 1, self, rows)

    def put(self, rows: Tensor, values: Tensor) -> Tensor:
        """Writes rows in place. What reads the result runs after the write."""
        return _apply(_native.set_rows, self.rank, self, values, rows)

    def astype(self, dtype: DType) -> Tensor:
        return self if dtype is self.dtype else _apply(_native.cast, self.rank, self, dtype)

    def contiguous(self) -> Tensor:
        return self if self.node.contiguous else self.copy()

    def copy(self) -> Tensor:
        """Contiguous, and aligned as some of Vulkan's kernels need, which a slice of one row may not be."""
        return _apply(_native.contiguous, self.rank, self)

    def reshape(self, *shape: int) -> Tensor:
        return _apply(_native.reshape, len(shape), self.contiguous(), extents(self._complete(shape, self.shape)))

    def swapaxes(self, first: int, second: int) -> Tensor:
        a, b = (self.rank - 1 - range(self.rank)[axis] for axis in (first, second))
        return _apply(_native.permute, self.rank, self, [{a: b, b: a}.get(axis, axis) for axis in range(RANK)])

    def split_last(self, *shape: int) -> Tensor:
        """Splits the last axis in two without a copy."""
        outer, inner = self._complete(shape, self.shape[-1:])
        if outer * inner != self.shape[-1]:
            raise ValueError(f"cannot split the last axis of {self} into {shape}")
        *strides, unit = self._strides
        return self._view((*self.shape[:-1], outer, inner), (*strides, self.dtype.size_of((inner,)), unit), 0)

    def pad_rows(self, before: int, after: int) -> Tensor:
        return _apply(_native.pad_rows, self.rank, self, before, after)

    def unfold_rows(self, size: int, step: int) -> Tensor:
        """Matrices whose rows are runs of `size` rows of these, `step` rows apart."""
        (*batch, rows, width), dense = self.shape, self.contiguous()
        *outer, row, unit = dense._strides
        shape = (*batch, (rows - size) // step + 1, size * width)
        return dense._view(shape, (*outer, step * row, unit), 0).contiguous()

    def skew(self) -> Tensor:
        """From (..., n, 2n - 1) to a view of (..., n, n), in which row i starts at column n - 1 - i."""
        dense, count = self.contiguous(), self.shape[-2]
        *outer, row, unit = dense._strides
        return dense._view((*self.shape[:-1], count), (*outer, row - unit, unit), (count - 1) * unit)

    def __getitem__(self, index: slice | tuple[slice | EllipsisType, ...]) -> Tensor:
        """A view, by slices with a step of one."""
        given = index if isinstance(index, tuple) else (index,)
        cuts = [cut for cut in given if isinstance(cut, slice)]
        gap = given.index(...) if ... in given else len(cuts)
        cuts[gap:gap] = [slice(None)] * (self.rank - len(cuts))
        spans = [range(length)[cut] for length, cut in zip(self.shape, cuts, strict=True)]
        if any(span.step != 1 for span in spans) or spans[-1].start % self.dtype.block:
            raise ValueError(f"cannot take {index} of {self}")
        starts = [*(span.start for span in spans[:-1]), spans[-1].start // self.dtype.block]
        offset = sum(start * stride for start, stride in zip(starts, self._strides, strict=True))
        return self._view(tuple(map(len, spans)), self._strides, offset)

    def write(self, values: ArrayLike | RawTensor | Tensor) -> None:
        if isinstance(values, Tensor):
            if values.shape != self.shape:
                raise ValueError(f"cannot write {values} to {self}")
            self.node.copy_from(0, values.node, 1, 0)
            return
        if not isinstance(values, RawTensor):
            array = np.asarray(values).astype(NUMPY_TYPES[self.dtype], "C", "same_kind", copy=False)
            shape, data = array.shape, array
        else:
            shape, data = values.shape, values.astype(self.dtype).bytes
        if shape != self.shape:
            raise ValueError(f"cannot write shape {shape} to {self}")
        self.node.write(data)

    def write_part(self, index: int, source: Tensor) -> None:
        """`self[index, :, :rows] = source` for a source of (matrices, rows, width), from device to device."""
        if source.shape[::2] != self.shape[1::2] or source.shape[1] > self.shape[2]:
            raise ValueError(f"{source} is not a part of {self}")
        pieces = 1 if source.shape == self.shape[1:] else source.shape[0]
        self.node.copy_from(range(self.shape[0])[index] * self._strides[0], source.node, pieces, self._strides[1])

    def write_start(self, index: int, source: Tensor) -> None:
        """Copies the whole of `source` to where `self[index]` starts, from device to device."""
        self.node.copy_from(range(self.shape[0])[index] * self._strides[0], source.node, 1, 0)

    def numpy(self) -> NDArray[Any]:
        if (plain := NUMPY_TYPES.get(self.dtype)) is not None:
            self.node.read(values := np.empty(self.shape, plain))
            return values
        data = np.empty(self.dtype.size_of(self.shape), np.uint8)
        self.node.read(data)
        return RawTensor(self.dtype, self.shape, data).numpy()

    @property
    def _strides(self) -> Shape:
        return tuple(self.node.strides[self.rank - 1 :: -1])

    def _view(self, shape: Shape, strides: Shape, offset: int) -> Tensor:
        beyond = max(length * stride for length, stride in zip(shape, strides, strict=True))
        return _apply(_native.view, len(shape), self, extents(shape), extents(strides, fill=beyond), offset)

    @staticmethod
    def _complete(shape: Shape, whole: Shape) -> Shape:
        """Replaces a -1 with the length that makes `shape` hold as much as `whole`."""
        return tuple(math.prod(whole) // max(1, -math.prod(shape)) if length == -1 else length for length in shape)


def graph_input(name: str, shape: Shape, dtype: DType = DType.F32) -> Tensor:
    """A tensor whose values are given by name each time that the graph runs."""
    trace = _trace()
    trace.inputs[name] = _apply(_native.input, len(shape), trace.context.new_tensor(dtype, extents(shape)))
    return trace.inputs[name]


def attention(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, *, exact: bool, scale: float | None = None
) -> Tensor:
    """Fused attention from (batch, heads, positions, size) to (batch, positions, heads, size).

    Unless `exact`, a backend may round intermediate values.
    """
    return _apply(
        _native.attention, queries.rank, queries, keys, values, mask, scale or queries.shape[-1] ** -0.5, exact
    )
