"""OpenVINO's devices, and the graphs that they compile."""

import functools
import io
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from transcribe.plugin import Array, Declined, DeviceType, Node, Program, PythonDevice, onnx_model, onnx_supports

ORDER = ("NPU", "GPU", "CPU")


@functools.cache
def _openvino() -> Any:
    """Importing it sends a report to Intel, unless its telemetry package seems to be missing."""
    modules: dict[str, Any] = sys.modules
    is_new = "openvino_telemetry" not in modules
    modules.setdefault("openvino_telemetry", None)
    try:
        import openvino
    finally:
        if is_new:
            del modules["openvino_telemetry"]
    return openvino


@functools.cache
def _core() -> Any:
    return _openvino().Core()


@dataclass(frozen=True)
class OpenVinoProgram:
    request: Any

    def __call__(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        for side, arrays in (("in", inputs), ("out", outputs)):
            for number, array in enumerate(arrays):
                self.request.set_tensor(f"{side}{number}", _openvino().Tensor(array, shared_memory=True))
        self.request.infer(share_outputs=True)


class OpenVinoDevice(PythonDevice):
    stages = frozenset({"encoder"})  # a decoder's caches are written in place, which a compiled graph cannot do
    compiles = True

    def __init__(self, target: str) -> None:
        """`target` is OpenVINO's name for it, such as GPU.1."""
        self._target, self._settings = target, dict[str, object]()
        self.name = target.lower()
        self.description = f"{_core().get_property(target, 'FULL_DEVICE_NAME').strip()}, through OpenVINO"
        if target == "CPU":  # ours is faster, so this one is for testing
            self.automatic = False
            return
        is_discrete = target.startswith("GPU") and "DISCRETE" in str(_core().get_property(target, "DEVICE_TYPE"))
        self.type = DeviceType.GPU if is_discrete else DeviceType.IGPU
        self.automatic = "Intel" in self.description  # its GPU plugin also lists other makers' cards
        self.in_fp16 = True

    def start(self, threads: int) -> None:
        if self._target == "CPU":
            self._settings = {
                "INFERENCE_NUM_THREADS": threads,
                "INFERENCE_PRECISION_HINT": "f32",
                "ENABLE_CPU_PINNING": False,
                "SNIPPETS_MODE": "DISABLE",  # in 2026.5, they crash on the softmax between two of Granite's layers
            }
        else:  # a driver refuses a graph that another version saved, which is then compiled again
            self.cache_key = repr((_openvino().__version__, self.description))

    def supports(self, node: Node) -> bool | Declined:
        return onnx_supports(node)

    def compile(self, nodes: Sequence[Node]) -> Program:
        with onnx_model(nodes, np.float32) as source:
            compiled = _core().compile_model(_core().read_model(source), self._target, self._settings)
        return OpenVinoProgram(compiled.create_infer_request())

    def save(self, program: Program) -> bytes:
        assert isinstance(program, OpenVinoProgram)
        program.request.get_compiled_model().export_model(saved := io.BytesIO())
        return saved.getvalue()

    def restore(self, saved: bytes) -> Program:
        compiled = _core().import_model(io.BytesIO(saved), self._target, self._settings)
        return OpenVinoProgram(compiled.create_infer_request())


def list_devices() -> list[OpenVinoDevice]:
    targets = _core().available_devices
    return [OpenVinoDevice(target) for kind in ORDER for target in targets if target.partition(".")[0] == kind]
