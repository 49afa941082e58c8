"""A split of a ggml graph, as the backend describes it."""

import ctypes
import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transcribe.plugin import DType, RawTensor

FLOATS: dict[DType, type[np.floating[Any]]] = {DType.F32: np.float32, DType.F16: np.float16}


@dataclass(frozen=True)
class Operand:
    """Four axes, in NumPy's order."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    address: int
    node: int | None = None  # the node in this split whose result it views
    weight: int = 0  # the version of a weight's values

    def array(self) -> NDArray[Any]:
        """The memory itself. For a quantised weight, it is bytes."""
        if self.dtype not in FLOATS:
            return _bytes_at(self.address, self.dtype.size_of(self.shape))
        unit = self.dtype.size_of((1,))
        size = unit + sum((length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True))
        return np.ndarray(self.shape, FLOATS[self.dtype], _bytes_at(self.address, size), strides=self.strides)

    def values(self) -> NDArray[Any]:
        return self.array() if self.dtype in FLOATS else RawTensor(self.dtype, self.shape, self.array()).numpy()

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Node:
    op: str
    params: tuple[int, ...]
    result: Operand
    sources: tuple[Operand, ...]
    is_output: bool

    def real(self, index: int) -> float:
        return float(np.int32(self.params[index]).view(np.float32))


def parse(description: str) -> list[Node]:
    def operand(type: int, extents: list[int], strides: list[int], **rest: Any) -> Operand:
        return Operand(DType(type), tuple(extents[::-1]), tuple(strides[::-1]), **rest)

    return [
        Node(
            n["op"],
            tuple(n["params"]),
            operand(**n["result"]),
            tuple(operand(**s) for s in n["sources"]),
            n["is_output"],
        )
        for n in json.loads(description)
    ]


def external(nodes: list[Node], *, weights: bool) -> list[Operand]:
    """The split's weights or its inputs, in order of first use."""
    sources = (source for node in nodes for source in node.sources if source.node is None)
    return list(dict.fromkeys(source for source in sources if bool(source.weight) == weights))


def _bytes_at(address: int, size: int) -> NDArray[np.uint8]:
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)
