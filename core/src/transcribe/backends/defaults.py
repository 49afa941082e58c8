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
    return [device for wanted in (DeviceType.GPU, DeviceType.IGPU) for device in devices if device.type is wanted]


@hookimpl(trylast=True)
def transcribe_build_scheduler(
    is_helper: bool, chosen: Device | None, accelerators: Sequence[Device], cpu: Device
) -> list[Device]:
    if is_helper:  # a long chain of tiny steps, which any other device would slow down
        return [cpu]
    return [*([chosen] if chosen else []), *accelerators, cpu]


@hookimpl(trylast=True)
def transcribe_graph_policy(primary: Device, weights: str) -> GraphPolicy:
    return default_policy(primary.kind, weights)
