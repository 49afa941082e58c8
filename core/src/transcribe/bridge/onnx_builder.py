"""An ONNX graph under construction. The plugin brings the onnx package, which is imported only to compile."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

WEIGHTS = "weights"
INLINE_BYTES, ALIGNMENT = 1024, 4096
FP16_MAX = 65504


class Builder:
    def __init__(self, precision: DTypeLike, folder: Path) -> None:
        import onnx

        self._onnx, self.precision = onnx, np.dtype(precision)
        self._graph = onnx.GraphProto(name="split")
        self._folder, self._names = folder, 0

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = self._new_name()
        self._graph.node.append(self._onnx.helper.make_node(kind, inputs, [name], f"{kind}_{name}", **attributes))
        return name

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        """Large ones go straight to a file, because a protobuf holds at most 2 GB, and is slow to fill."""
        name, array = self._new_name(), np.ascontiguousarray(values, dtype or self.precision)
        if array.nbytes < INLINE_BYTES:
            self._graph.initializer.append(self._onnx.numpy_helper.from_array(array, name))
            return name
        tensor = self._graph.initializer.add(name=name, dims=array.shape, data_type=self._code(array.dtype))
        tensor.data_location = self._onnx.TensorProto.EXTERNAL
        with (self._folder / WEIGHTS).open("ab") as file:
            file.write(bytes(-file.tell() % ALIGNMENT))
            for key, value in {"location": WEIGHTS, "offset": file.tell(), "length": array.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(array.data)
        return name

    def weight(self, values: NDArray[np.float32], is_half: bool) -> str:
        """What was stored in fp16 stays so, even in a float32 graph."""
        if self.precision == np.float16 and np.abs(values).max(initial=0, where=np.isfinite(values)) > FP16_MAX:
            raise OverflowError("a weight is too large for fp16")
        if self.precision == np.float16 or not is_half:
            return self.constant(values)
        return self.op("Cast", self.constant(values, np.float16), to=self._code(self.precision))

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

    def save(self) -> Path:
        opsets = [self._onnx.helper.make_opsetid("", 20)]
        model = self._onnx.helper.make_model(self._graph, opset_imports=opsets, ir_version=10)
        path = self._folder / "graph.onnx"
        path.write_bytes(model.SerializeToString())
        return path

    def _code(self, dtype: DTypeLike) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _new_name(self) -> str:
        self._names += 1
        return f"t{self._names}"
