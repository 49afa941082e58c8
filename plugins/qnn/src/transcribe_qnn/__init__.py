"""The Qualcomm QNN backend. It runs a model's encoder as one compiled graph, on a Snapdragon's NPU."""

import logging
from dataclasses import replace

from transcribe.plugin import (
    BackendOffer,
    Device,
    DType,
    GraphPolicy,
    Unavailable,
    compiled_backend,
    default_policy,
    hookimpl,
)
from transcribe_qnn import system
from transcribe_qnn.counts import counts
from transcribe_qnn.devices import Target, find_targets

__all__ = ["counts"]

logger = logging.getLogger("transcribe.qnn")

PRIORITY = 15  # the NPU comes before the same chip's GPU through Vulkan
STAGES = frozenset({"encoder"})  # a decoder step is bound by memory, which the NPU shares with the CPU


@hookimpl
def transcribe_backends() -> BackendOffer | Unavailable:
    offer, targets = compiled_backend(__name__), find_targets()
    if isinstance(offer, Unavailable):
        return offer
    if isinstance(targets, Unavailable):
        return targets

    def prepare() -> None:
        from transcribe_qnn.bridge import set_up

        set_up(offer.libraries[0], tuple(targets))

    return replace(
        offer,
        prepare=prepare,
        adjust=lambda device: adjust(device, targets[int(device.name.partition(":")[2])]),
        driver=repr([target.identity() for target in targets]),
        absent=None if system.qualcomm_chip() else "this is not a Qualcomm machine",
    )


def adjust(device: Device, target: Target) -> Device:
    return replace(
        device,
        name=f"qnn:{target.row.name}",
        automatic=target.row.automatic,
        stages=STAGES,
        compiles=True,
        reason=target.problem,
    )


@hookimpl
def transcribe_graph_policy(primary: Device, weights: str) -> GraphPolicy | None:
    if primary.plugin != "qnn":
        return None
    if weights == "float32":
        logger.warning("%s computes in fp16, whatever the weights", primary)
    return replace(default_policy(primary.kind, weights), flash_attention=True, key_type=DType.F32)
