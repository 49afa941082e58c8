"""The API for plugins. docs/plugins.md describes it, and says what is stable."""

from transcribe.backends.device import (
    BackendKind,
    BackendOffer,
    Device,
    DeviceType,
    Unavailable,
    compiled_backend,
    python_backend,
)
from transcribe.backends.hookspecs import FamilyOffer, hookimpl
from transcribe.backends.policy import GraphPolicy, default_policy
from transcribe.backends.python_device import PythonDevice
from transcribe.bridge.compiler import Declined, Program, counts_of
from transcribe.bridge.nodes import Array, Node, Operand, inputs_of, outputs_of
from transcribe.bridge.onnx_graph import onnx_model
from transcribe.bridge.onnx_ops import onnx_supports
from transcribe.files import cache_folder, cmake_folder, compiled_files, replacing
from transcribe.ggml import DType, RawTensor

__all__ = [
    "Array",
    "BackendKind",
    "BackendOffer",
    "DType",
    "Declined",
    "Device",
    "DeviceType",
    "FamilyOffer",
    "GraphPolicy",
    "Node",
    "Operand",
    "Program",
    "PythonDevice",
    "RawTensor",
    "Unavailable",
    "cache_folder",
    "cmake_folder",
    "compiled_backend",
    "compiled_files",
    "counts_of",
    "default_policy",
    "hookimpl",
    "inputs_of",
    "onnx_model",
    "onnx_supports",
    "outputs_of",
    "python_backend",
    "replacing",
]
