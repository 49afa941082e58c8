"""Core's answers to the policy hooks."""

from collections.abc import Sequence

from transcribe.backends.device import BackendKind, Device, DeviceType, classify
from transcribe.backends.hookspecs import hookimpl
from transcribe.backends.policy import GraphPolicy, default_policy


@hookimpl(trylast=True)
def transcribe_classify(device_type: DeviceType, registry: str) -> BackendKind:
    return classify(device_type, registry)


@hookimpl(trylast=True)
def transcribe_probe_order(devices: Sequence[Device]) -> list[Device]:
    """Laptops often list the display chip before the fast one, so discrete GPUs go first."""
    return sorted((d for d in devices if d.type in (DeviceType.GPU, DeviceType.IGPU)), key=lambda d: d.type or 0)


@hookimpl(trylast=True)
def transcribe_build_scheduler(
    stage: str, chosen: Device | None, accelerators: Sequence[Device], cpu: Device
) -> list[Device]:
    if stage == "vad":  # a long chain of tiny steps, which any other device would slow down
        return [cpu]
    return [*([chosen] if chosen else []), *accelerators, cpu]


@hookimpl(trylast=True)
def transcribe_graph_policy(primary: Device, weights: str) -> GraphPolicy:
    return default_policy(primary.kind, weights)
