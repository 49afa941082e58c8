"""The API for plugins. docs/plugins.md describes it, and says what is stable."""

from transcribe.backends.device import BackendKind, Device, DeviceType
from transcribe.backends.hookspecs import hookimpl
from transcribe.backends.offer import BackendOffer, Unavailable, compiled_backend
from transcribe.backends.policy import GraphPolicy, default_policy
from transcribe.files import cache_folder, cmake_folder, compiled_files, replacing
from transcribe.ggml import DType, RawTensor

__all__ = [
    "BackendKind",
    "BackendOffer",
    "DType",
    "Device",
    "DeviceType",
    "GraphPolicy",
    "RawTensor",
    "Unavailable",
    "cache_folder",
    "cmake_folder",
    "compiled_backend",
    "compiled_files",
    "default_policy",
    "hookimpl",
    "replacing",
]
