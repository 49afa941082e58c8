"""Compiled graphs, through ONNX Runtime's QNN provider."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import onnxruntime_qnn

from transcribe.plugin import Array, Declined, Node, Program, PythonDevice, onnx_model, onnx_supports
from transcribe_qnn import system
from transcribe_qnn.devices import Target

MAX_VALUES = 1 << 26  # keeps a tensor under 128 MB in fp16
PROFILE = "TRANSCRIBE_QNN_PROFILE"


@dataclass
class QnnProgram:
    session: Any
    context: bytes = b""  # the compiled graph, until it has been saved

    def __call__(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        binding = self.session.io_binding()
        for number, array in enumerate(inputs):
            binding.bind_cpu_input(f"in{number}", array)
        for number, array in enumerate(outputs):
            binding.bind_output(f"out{number}", "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
        self.session.run_with_iobinding(binding)


class QnnDevice(PythonDevice):
    stages = frozenset({"encoder"})  # a decoder step is bound by memory, which the NPU shares with the CPU
    compiles = True

    def __init__(self, target: Target) -> None:
        self._target, row = target, target.row
        self.name, self.type, self.automatic, self.in_fp16 = row.name, row.type, row.automatic, row.half
        self.description, self.reason = target.description, target.problem

    def start(self, threads: int) -> None:
        system.open_library(self._target.library)
        if self._target.row.is_htp:  # only the NPU's library saves graphs
            self.cache_key = repr((self._target.identity(), version("onnxruntime"), PROFILE in os.environ))

    def supports(self, node: Node) -> bool | Declined:
        if any(operand.size > MAX_VALUES for operand in (node.result, *node.sources)):
            return Declined("size")
        if node.op == "norm" and node.result.shape[0] > 1:
            return Declined("rank")
        return onnx_supports(node)

    def compile(self, nodes: Sequence[Node]) -> Program:
        with onnx_model(nodes, np.float16 if self.in_fp16 else np.float32) as source:
            if not self.cache_key:
                return QnnProgram(_session(self._target, str(source), {}))
            compiled = source.with_name("compiled.onnx")
            saving = {"ep.context_enable": "1", "ep.context_embed_mode": "1", "ep.context_file_path": str(compiled)}
            return QnnProgram(_session(self._target, str(source), saving), compiled.read_bytes())

    def save(self, program: Program) -> bytes:
        assert isinstance(program, QnnProgram)
        context, program.context = program.context, b""
        return context

    def restore(self, saved: bytes) -> Program:
        return QnnProgram(_session(self._target, saved, {}))


@functools.cache
def _runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.register_execution_provider_library(onnxruntime_qnn.EP_NAME, onnxruntime_qnn.get_library_path())
    return onnxruntime


def _session(target: Target, model: bytes | str, settings: dict[str, str]) -> Any:
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL  # QNN has its own
    # Otherwise ONNX Runtime quietly computes whatever QNN refuses with its own CPU kernels.
    for name, value in {"session.disable_cpu_ep_fallback": "1", **settings}.items():
        options.add_session_config_entry(name, value)
    provider = {"backend_path": str(target.library)}
    if target.row.is_htp:
        provider |= {"htp_performance_mode": "burst", "soc_model": str(target.soc.model if target.soc else 0)}
    if path := os.environ.get(PROFILE):
        provider |= {"profiling_level": "detailed", "profiling_file_path": path}
    devices = [device for device in runtime.get_ep_devices() if device.ep_name == onnxruntime_qnn.EP_NAME]
    options.add_provider_for_devices(devices[:1], provider)
    session = runtime.InferenceSession(model, options, enable_fallback=False)
    session.disable_fallback()
    return session
