"""From a split to an ONNX model, with its weights as constants."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from transcribe.bridge.nodes import Node, Operand, inputs_of
from transcribe.bridge.onnx_builder import Builder
from transcribe.bridge.onnx_ops import OPS, SWAP_LAST
from transcribe.ggml.dtypes import NUMPY_TYPES, DType

type Axes = Sequence[tuple[int, int]]  # a length and a stride for each

MAX_PIECES = 16


@contextmanager
def onnx_model(nodes: Sequence[Node], precision: DTypeLike) -> Iterator[Path]:
    """A temporary file. Its inputs are `in0`, `in1` and so on, and its outputs `out0`, `out1` and so on."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        builder = Builder(precision, Path(folder))
        _translate(nodes, builder)
        yield builder.save()


def _translate(nodes: Sequence[Node], builder: Builder) -> None:
    inputs = [builder.input(f"in{x.input}", NUMPY_TYPES[x.dtype], x.shape) for x in inputs_of(nodes)]
    results: list[tuple[str, Sequence[int]]] = []  # with the axes in the order of their memory
    outputs = 0

    def value(operand: Operand, transposed: bool) -> str:
        if operand.is_constant:
            values = operand.constant().transpose(SWAP_LAST) if transposed else operand.constant()
            is_matrix = transposed and values.shape[:2] == (1, 1)
            return builder.weight(values[0, 0] if is_matrix else values, is_half=operand.dtype is DType.F16)
        if operand.node is None:
            x = inputs[operand.input or 0]
        else:
            x = _view(builder, *results[operand.node], operand)
        return builder.op("Transpose", x, perm=SWAP_LAST) if transposed else x

    for node in nodes:
        sources = [value(source, node.op == "mul_mat" and place == 0) for place, source in enumerate(node.sources)]
        x, shape = OPS[node.op].translate(builder, node, *sources), node.result.shape
        if not node.result.is_contiguous:  # a convolution's has its channels last
            x, shape = builder.op("Transpose", x, perm=(0, 2, 3, 1)), (shape[0], *shape[2:], shape[1])
        results.append((x, shape))
        if node.is_output:
            builder.output(f"out{outputs}", x, NUMPY_TYPES[node.result.dtype], shape)
            outputs += 1


def _view(builder: Builder, x: str, whole: Sequence[int], view: Operand) -> str:
    """The part of a dense value that a layout of strides picks out."""
    if view.is_contiguous and view.shape == whole:
        return x
    size, offset = math.prod(whole), view.offset
    axes = [(length, stride) for length, stride in zip(view.shape, view.strides, strict=True) if length > 1]
    for method in (_sliced, _unfolded, _skewed):
        if picked := method(builder, x, size, offset, axes):
            return builder.reshape(picked, view.shape)
    places = offset + sum(np.ix_(*(np.arange(length) * stride for length, stride in axes)))
    picked = builder.op("Gather", builder.reshape(x, [size]), builder.constant(np.ravel(places), np.int32))
    return builder.reshape(picked, view.shape)


def _sliced(builder: Builder, x: str, size: int, offset: int, axes: Axes) -> str | None:
    """For strides that divide each other: a reshape, a slice and a transposition."""
    order = sorted(range(len(axes)), key=lambda axis: -axes[axis][1])
    nested = [axes[axis] for axis in order]
    nested += [] if nested and nested[-1][1] == 1 else [(1, 1)]
    shape, starts, ends, outer = [], [], [], size
    for length, stride in nested:
        if not stride or outer % stride or (start := offset % outer // stride) + length > outer // stride:
            return None
        shape.append(outer // stride)
        starts.append(start)
        ends.append(start + length)
        outer = stride
    x = builder.reshape(x, shape)
    if ends != shape or any(starts):
        x = builder.op("Slice", x, builder.integers(starts), builder.integers(ends))
    permutation = [*map(order.index, range(len(axes))), *range(len(axes), len(nested))]
    return x if permutation == sorted(permutation) else builder.op("Transpose", x, perm=permutation)


def _unfolded(builder: Builder, x: str, size: int, offset: int, axes: Axes) -> str | None:
    """For rows that overlap, as a convolution's do: a few stepped slices side by side."""
    if len(axes) != 2 or axes[1][1] != 1 or not axes[0][1]:
        return None
    (rows, step), (width, _) = axes
    piece = math.gcd(step, width, offset, size)
    if width // piece > MAX_PIECES:
        return None
    x, step = builder.reshape(x, [size // piece, piece]), step // piece
    firsts = range(offset // piece, (offset + width) // piece)
    bounds = (map(builder.integers, ([first], [first + (rows - 1) * step + 1], [0], [step])) for first in firsts)
    return builder.op("Concat", *(builder.op("Slice", x, *bound) for bound in bounds), axis=1)


def _skewed(builder: Builder, x: str, size: int, offset: int, axes: Axes) -> str | None:
    """For the bias of relative attention, in which each row starts one column before the last."""
    if len(axes) < 2 or axes[-1][1] != 1:
        return None
    *outer, (rows, step), (width, _) = axes
    matrices = math.prod(length for length, _ in outer)
    matrix = size // matrices
    stacked = [matrix * math.prod(length for length, _ in outer[at + 1 :]) for at in range(len(outer))]
    if [stride for _, stride in outer] != stacked or size % matrices or width > step or offset + rows * step > matrix:
        return None

    def columns(x: str, first: int, last: int) -> str:
        return builder.op("Slice", x, *map(builder.integers, ([first], [last], [-1])))

    x = columns(builder.reshape(x, [matrices, matrix]), offset, offset + rows * step)
    return columns(builder.reshape(x, [matrices, rows, step]), 0, width)
