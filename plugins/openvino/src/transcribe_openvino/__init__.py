"""The OpenVINO backend. It runs a model's encoder as one compiled graph, on an Intel NPU or GPU."""

from dataclasses import replace

from transcribe.plugin import (
    BackendOffer,
    Device,
    DType,
    GraphPolicy,
    default_policy,
    hookimpl,
    python_backend,
)
from transcribe_openvino import system
from transcribe_openvino.devices import list_devices

PRIORITY = 12  # before Vulkan, which sees the same GPUs


@hookimpl
def transcribe_backends() -> BackendOffer:
    offer = python_backend(__name__, list_devices)
    return replace(offer, driver=system.driver_state(), absent=system.sign_of_absence())


@hookimpl
def transcribe_graph_policy(primary: Device, weights: str) -> GraphPolicy | None:
    if primary.plugin != "openvino":
        return None
    return replace(default_policy(primary.kind, weights), flash_attention=True, key_type=DType.F32)
