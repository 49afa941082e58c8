"""Tensors, graphs, buffers and the scheduler. This package is the only importer of the extension."""

from transcribe.ggml._native import ABI, Backend, bridge_backend, list_devices, score
from transcribe.ggml.dtypes import DType, RawTensor
from transcribe.ggml.gguf_file import GgufFile
from transcribe.ggml.graph import Graph, GraphCache, bucket
from transcribe.ggml.lanes import Lanes
from transcribe.ggml.profile import Profile
from transcribe.ggml.routing import Routing
from transcribe.ggml.store import Store
from transcribe.ggml.teardown import Teardown
from transcribe.ggml.tensor import OPS, Tensor, attention, graph_input

__all__ = [
    "ABI",
    "OPS",
    "Backend",
    "DType",
    "GgufFile",
    "Graph",
    "GraphCache",
    "Lanes",
    "Profile",
    "RawTensor",
    "Routing",
    "Store",
    "Teardown",
    "Tensor",
    "attention",
    "bridge_backend",
    "bucket",
    "graph_input",
    "list_devices",
    "score",
]
