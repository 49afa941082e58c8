"""The CPU backend: ggml-cpu with tuned kernels, in one library for each instruction set."""

import os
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

PRIORITY = -100  # every other plugin's policy comes first


@hookimpl
def transcribe_backends() -> BackendOffer | Unavailable:
    variant = os.environ.get("TRANSCRIBE_CPU_VARIANT")
    offer = compiled_backend(__name__, variant or "*")
    if isinstance(offer, BackendOffer):
        return replace(offer, trusted=True)
    return (
        replace(offer, fix="Unset TRANSCRIBE_CPU_VARIANT, or set it to a variant that this build has.")
        if variant
        else offer
    )


@hookimpl
def transcribe_graph_policy(primary: Device, weights: str) -> GraphPolicy | None:
    if primary.plugin != "cpu":
        return None
    packing = f"packed-{'int8' if weights == 'auto' else weights}"
    policy = replace(default_policy(primary.kind, weights), packing=packing, packed_rows=True)
    if weights == "float32":
        return policy
    return replace(policy, exact_attention=False, cross_cache_type=DType.Q8_0, pool_padding=None)
