"""An ONNX graph under construction. onnx is imported only when a graph has to be compiled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike


class Builder:
    def __init__(self, precision: DTypeLike) -> None:
        import onnx

        self._onnx, self.precision = onnx, np.dtype(precision)
        self._graph = onnx.GraphProto(name="split")
        self._names = 0

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = self._new_name()
        self._graph.node.append(self._onnx.helper.make_node(kind, inputs, [name], f"{kind}_{name}", **attributes))
        return name

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        name = self._new_name()
        self._graph.initializer.append(
            self._onnx.numpy_helper.from_array(np.asarray(values, dtype or self.precision), name)
        )
        return name

    def integers(self, values: Sequence[int]) -> str:
        return self.constant(values, np.int64)

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        return self.op("Reshape", x, self.integers(shape))

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> str:
        self._graph.input.append(self._onnx.helper.make_tensor_value_info(name, self._code(dtype), shape))
        return name if np.dtype(dtype) == self.precision else self.op("Cast", name, to=self._code(self.precision))

    def output(self, name: str, x: str, dtype: DTypeLike, shape: Sequence[int]) -> None:
        self.reshape(x, shape) if np.dtype(dtype) == self.precision else self.op("Cast", x, to=self._code(dtype))
        self._graph.node[-1].output[0] = name
        self._graph.output.append(self._onnx.helper.make_tensor_value_info(name, self._code(dtype), shape))

    def save(self, path: str) -> None:
        """Weights go in a file of their own, because a protobuf holds at most 2 GB."""
        opsets = [self._onnx.helper.make_opsetid("", 20)]
        model = self._onnx.helper.make_model(self._graph, opset_imports=opsets, ir_version=10)
        self._onnx.save(model, path, save_as_external_data=True, location="weights")

    def _code(self, dtype: DTypeLike) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _new_name(self) -> str:
        self._names += 1
        return f"t{self._names}"
