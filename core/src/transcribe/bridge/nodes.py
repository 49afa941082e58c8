"""A graph's nodes, as a Python backend sees them. Every value has four axes, in NumPy's order."""

import ctypes
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from transcribe.ggml.dtypes import NUMPY_TYPES, DType, RawTensor, Shape

type Array = NDArray[Any]

FLOATS = (DType.F32, DType.F16)


@dataclass(frozen=True)
class Operand:
    """A constant, an input of the split, or a view of an earlier node's result."""

    dtype: DType
    shape: Shape
    strides: Shape  # in values, or for a quantised type in blocks
    node: int | None = None  # the number of the node whose result it views,
    offset: int = 0  # from this value on
    input: int | None = None  # or its number among the inputs
    address: int = field(default=0, repr=False)
    version: int = field(default=0, repr=False)  # of a constant's values

    @property
    def is_constant(self) -> bool:
        return self.version > 0

    @property
    def is_contiguous(self) -> bool:
        lengths = (*self.shape[:-1], self.shape[-1] // self.dtype.block)
        return all(lengths[axis] == 1 or self.strides[axis] == math.prod(lengths[axis + 1 :]) for axis in range(4))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def constant(self) -> Array:
        """A weight's values, in float32 whatever its type. Graphs that hold on to them share one copy."""
        if (values := _constants.get(self)) is None:
            dense = np.ascontiguousarray(memory_of(self)).reshape(-1).view(np.uint8)
            values = _constants[self] = RawTensor(self.dtype, self.shape, dense).astype(DType.F32).numpy()
            values.flags.writeable = False
        return values

    def read(self, inputs: Sequence[Array], results: Sequence[Array]) -> Array:
        """For a backend that computes node by node, and has the `results` of those before."""
        if self.node is None:
            return self.constant() if self.input is None else inputs[self.input]
        whole = np.ascontiguousarray(results[self.node]).reshape(-1)
        return as_strided(whole[self.offset :], self.shape, [whole.itemsize * stride for stride in self.strides])


_constants: WeakValueDictionary[Operand, Array] = WeakValueDictionary()


@dataclass(frozen=True)
class Node:
    op: str  # as `--place` and `transcribe check` name it
    sources: tuple[Operand, ...]
    result: Operand
    parameters: tuple[int, ...]  # ggml's `op_params`
    is_output: bool  # whether its result is needed outside the split

    def real(self, index: int) -> float:
        """A parameter that is a float."""
        return float(np.int32(self.parameters[index]).view(np.float32))


def memory_of(operand: Operand) -> Array:
    """ggml's own. The rows of a type that NumPy lacks are bytes."""
    unit = operand.dtype.size_of((operand.dtype.block,))
    shape = (*operand.shape[:-1], operand.shape[-1] // operand.dtype.block)
    strides = [unit * stride for stride in operand.strides]
    size = unit + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    memory = memoryview((ctypes.c_char * size).from_address(operand.address))
    if operand.dtype in NUMPY_TYPES:
        return np.ndarray(shape, NUMPY_TYPES[operand.dtype], memory, strides=strides)
    return np.ndarray((*shape, unit), np.uint8, memory, strides=(*strides, 1))


def parse(description: str) -> list[Node]:
    """From what native/bridge.cpp writes."""
    nodes: list[Node] = []
    inputs: dict[object, int] = {}

    def operand(fields: list[Any], is_source: bool) -> Operand:
        code, extents, steps, address, version, node = fields
        dtype = DType(code)
        unit = dtype.size_of((dtype.block,))
        layout = dtype, tuple(reversed(extents)), tuple(step // unit for step in reversed(steps))
        if node is not None:
            return Operand(*layout, node=node, offset=(address - nodes[node].result.address) // unit)
        if is_source and not version:
            return Operand(*layout, input=inputs.setdefault((layout, address), len(inputs)), address=address)
        return Operand(*layout, address=address, version=version)

    for op, parameters, is_output, result, sources in json.loads(description):
        operands = tuple(operand(source, is_source=True) for source in sources)
        nodes.append(Node(op.lower(), operands, operand(result, is_source=False), tuple(parameters), is_output))
    return nodes


def inputs_of(nodes: Sequence[Node]) -> list[Operand]:
    return list(dict.fromkeys(source for node in nodes for source in node.sources if source.input is not None))


def outputs_of(nodes: Sequence[Node]) -> list[Operand]:
    return [node.result for node in nodes if node.is_output]


def constants_of(nodes: Sequence[Node]) -> list[Operand]:
    return list(dict.fromkeys(source for node in nodes for source in node.sources if source.is_constant))
