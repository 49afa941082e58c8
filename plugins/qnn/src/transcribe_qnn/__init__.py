"""The Qualcomm QNN backend. It runs a model's encoder as one compiled graph, on a Snapdragon's NPU."""

import logging
from dataclasses import replace

from transcribe.plugin import (
    BackendOffer,
    Device,
    DType,
    GraphPolicy,
    Unavailable,
    counts_of,
    default_policy,
    hookimpl,
    python_backend,
)
from transcribe_qnn import system
from transcribe_qnn.devices import find_targets
from transcribe_qnn.sessions import QnnDevice

logger = logging.getLogger("transcribe.qnn")
counts = counts_of("qnn")

PRIORITY = 15  # the NPU comes before the same chip's GPU through Vulkan


@hookimpl
def transcribe_backends() -> BackendOffer | Unavailable:
    if isinstance(targets := find_targets(), Unavailable):
        return targets
    return replace(
        python_backend(__name__, lambda: [QnnDevice(target) for target in targets]),
        driver=repr([target.identity() for target in targets]),
        absent=None if system.qualcomm_chip() else "this is not a Qualcomm machine",
    )


@hookimpl
def transcribe_graph_policy(primary: Device, weights: str) -> GraphPolicy | None:
    if primary.plugin != "qnn":
        return None
    if weights == "float32":
        logger.warning("%s computes in fp16, whatever the weights", primary)
    return replace(default_policy(primary.kind, weights), flash_attention=True, key_type=DType.F32)
