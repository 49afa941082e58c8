"""From a split to an ONNX graph, with its weights as constants."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from transcribe_qnn.builder import Builder
from transcribe_qnn.ops import OPS, SWAP_LAST
from transcribe_qnn.split import FLOATS, Node, Operand, external

MOST_PIECES = 16


def translate(nodes: list[Node], precision: DTypeLike) -> Builder:
    """The inputs are `in0`, `in1` and so on, and each output is `out` with its node's number."""
    builder = Builder(precision)
    inputs = {
        operand: builder.input(f"in{number}", FLOATS[operand.dtype], operand.shape)
        for number, operand in enumerate(external(nodes, weights=False))
    }
    results: list[str] = []

    def value(operand: Operand, transposed: bool) -> str:
        if operand.weight:
            values = operand.values()
            if (
                np.abs(values[np.isfinite(values)]).max(initial=0) > np.finfo(np.float16).max
                and precision is np.float16
            ):
                raise OverflowError("a weight is too large for fp16")
            values = values.transpose(SWAP_LAST) if transposed else values
            return builder.constant(values[0, 0] if transposed and values.shape[:2] == (1, 1) else values)
        if operand.node is None:
            x = inputs[operand]
        else:
            x = _view(builder, results[operand.node], nodes[operand.node].result, operand)
        return builder.op("Transpose", x, perm=SWAP_LAST) if transposed else x

    for number, node in enumerate(nodes):
        sources = [value(source, node.op == "MUL_MAT" and place == 0) for place, source in enumerate(node.sources)]
        results.append(OPS[node.op].translate(builder, node, *sources))
        if node.is_output:
            builder.output(f"out{number}", results[-1], FLOATS[node.result.dtype], node.result.shape)
    return builder


def _view(builder: Builder, x: str, whole: Operand, view: Operand) -> str:
    """The part of a dense value that a layout of strides picks out."""
    unit = view.dtype.size_of((1,))
    offset = (view.address - whole.address) // unit
    if (view.shape, view.strides, offset) == (whole.shape, whole.strides, 0):
        return x
    axes = [(length, stride // unit) for length, stride in zip(view.shape, view.strides, strict=True) if length > 1]
    picked = _sliced(builder, x, whole.size, offset, axes) or _unfolded(builder, x, whole.size, offset, axes)
    if picked is None:
        places = offset + sum(np.ix_(*(np.arange(length) * stride for length, stride in axes)))
        picked = builder.op("Gather", builder.reshape(x, [whole.size]), builder.constant(np.ravel(places), np.int32))
    return builder.reshape(picked, view.shape)


def _sliced(builder: Builder, x: str, size: int, offset: int, axes: Sequence[tuple[int, int]]) -> str | None:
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


def _unfolded(builder: Builder, x: str, size: int, offset: int, axes: Sequence[tuple[int, int]]) -> str | None:
    """For rows that overlap, as a convolution's do: a few stepped slices side by side."""
    if len(axes) != 2 or axes[1][1] != 1 or not axes[0][1]:
        return None
    (rows, step), (width, _) = axes
    if width // (piece := math.gcd(step, width, offset, size)) > MOST_PIECES:
        return None
    x, step = builder.reshape(x, [size // piece, piece]), step // piece
    firsts = range(offset // piece, (offset + width) // piece)
    bounds = (map(builder.integers, ([first], [first + (rows - 1) * step + 1], [0], [step])) for first in firsts)
    return builder.op("Concat", *(builder.op("Slice", x, *bound) for bound in bounds), axis=1)
