"""Operands, their values, and the ways in which they can lie in memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from transcribe.ggml import DType, RawTensor, Tensor
from transcribe.ggml.dtypes import Shape
from transcribe.ggml.fenced import POISON


class Layout(Enum):
    DENSE = auto()
    OFFSET = auto()  # contiguous, inside a longer tensor
    PADDED = auto()  # on both sides of every axis
    PERMUTED = auto()  # padded, and with the two axes before the last one swapped
    TRANSPOSED = auto()  # padded, and with the last two axes swapped


class Values(Enum):
    NORMAL = auto()
    POSITIVE = auto()
    DISTINCT = auto()  # even in f16, within a row of up to 2048
    MASK = auto()  # small biases, and minus infinity anywhere but in the first column
    ROWS = auto()  # row numbers, all different within a row


@dataclass(frozen=True)
class Operand:
    shape: Shape
    dtype: DType = DType.F32
    layout: Layout = Layout.DENSE
    values: Values = Values.NORMAL
    limit: int = 0  # of row numbers
    is_weight: bool = False
    packing: str | None = None

    def __str__(self) -> str:
        notes = [self.layout.name.lower()] * (self.layout is not Layout.DENSE)
        notes += [self.packing or "weight"] * self.is_weight
        return " ".join([f"{self.dtype.name.lower()}{list(self.shape)}", *notes])

    def draw(self, random: np.random.Generator) -> RawTensor:
        rows, width = math.prod(self.shape[:-1]), self.shape[-1]
        if self.values is Values.ROWS:
            numbers = np.array([random.permutation(self.limit)[:width] for _ in range(rows)], np.int32)
            return RawTensor.of(numbers.reshape(self.shape))
        x = random.standard_normal((rows, width), np.float32)
        if self.values is Values.POSITIVE:
            x = np.abs(x)
        elif self.values is Values.DISTINCT:
            x[:] = (x.argsort() - width // 2) / 256
        elif self.values is Values.MASK:
            x[:, 1:][random.random((rows, width - 1)) < 0.3] = -np.inf
        return RawTensor.of(x.reshape(self.shape)).astype(self.dtype)

    def embed(self, values: RawTensor) -> tuple[RawTensor, Callable[[Tensor], Tensor]]:
        """A tensor that holds the values among NaNs, and what takes the view of them from it."""
        if self.layout is Layout.DENSE:
            return values, lambda whole: whole
        block = self.dtype.block
        units = values.bytes.reshape(*self.shape[:-1], self.shape[-1] // block, -1)  # the last axis is a unit's bytes
        rank = len(self.shape)
        swap = {Layout.PERMUTED: (rank - 3, rank - 2), Layout.TRANSPOSED: (rank - 2, rank - 1)}.get(self.layout)
        units = units.swapaxes(*swap) if swap else units
        margins = [(1, 2) if axis == 0 or self.layout is not Layout.OFFSET else (0, 0) for axis in range(rank)]
        padded = np.pad(units, [*margins, (0, 0)], constant_values=POISON)
        scales = [*[1] * (rank - 1), block]
        cuts = tuple(slice(m[0] * s, (m[0] + n) * s) for m, n, s in zip(margins, units.shape, scales, strict=False))
        shape = tuple(length * scale for length, scale in zip(padded.shape, scales, strict=False))
        whole = RawTensor(self.dtype, shape, np.ascontiguousarray(padded).reshape(-1))
        return whole, lambda tensor: tensor[cuts].swapaxes(*swap) if swap else tensor[cuts]
