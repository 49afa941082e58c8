"""ggml's element types, and tensors held as plain bytes on the host."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from transcribe.ggml import _native

type Shape = tuple[int, ...]


class DType(IntEnum):
    """The values are ggml's own, which GGUF files store."""

    F32 = 0
    F16 = 1
    Q4_0 = 2
    Q4_1 = 3
    Q5_0 = 6
    Q5_1 = 7
    Q8_0 = 8
    Q2_K = 10
    Q3_K = 11
    Q4_K = 12
    Q5_K = 13
    Q6_K = 14
    I8 = 24
    I32 = 26
    I64 = 27
    BF16 = 30

    @property
    def block(self) -> int:
        """How many values are stored together. A row holds whole blocks."""
        return _native.block_layout(self)[0]

    def size_of(self, shape: Shape) -> int:
        values, size = _native.block_layout(self)
        return math.prod(shape) // values * size


NUMPY_TYPES: dict[DType, np.dtype[Any]] = {
    DType.F32: np.dtype("<f4"),
    DType.F16: np.dtype("<f2"),
    DType.I8: np.dtype("i1"),
    DType.I32: np.dtype("<i4"),
    DType.I64: np.dtype("<i8"),
}


@dataclass(frozen=True)
class RawTensor:
    """A tensor of any ggml type in host memory, row after row."""

    dtype: DType
    shape: Shape
    bytes: NDArray[np.uint8]

    def __post_init__(self) -> None:
        if self.bytes.size != self.dtype.size_of(self.shape):
            raise ValueError(f"{self.bytes.size} bytes cannot hold a {self.dtype.name} tensor of shape {self.shape}")

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        dtype = next(dtype for dtype, known in NUMPY_TYPES.items() if known == array.dtype)
        return cls(dtype, array.shape, np.ascontiguousarray(array).reshape(-1).view(np.uint8))

    def astype(self, dtype: DType) -> RawTensor:
        if dtype is self.dtype:
            return self
        converted = np.empty(dtype.size_of(self.shape), np.uint8)
        _native.convert(self.bytes, self.dtype, converted, dtype, self.shape[-1])
        return RawTensor(dtype, self.shape, converted)

    def numpy(self) -> NDArray[Any]:
        """The values, as float32 if NumPy has no such type."""
        plain = self if self.dtype in NUMPY_TYPES else self.astype(DType.F32)
        return plain.bytes.view(NUMPY_TYPES[plain.dtype]).reshape(self.shape)
