"""The hooks. Plugins register under the entry-point group `transcribe.backends`.

For all but `transcribe_backends`, the first answer that is not None counts. Plugins are asked in order of their
module's `PRIORITY`, highest first, then of name, and core's default is asked last.
"""

from collections.abc import Sequence

import pluggy

from transcribe.backends.device import BackendKind, Device, DeviceType
from transcribe.backends.offer import BackendOffer, Unavailable
from transcribe.backends.policy import GraphPolicy

hookspec = pluggy.HookspecMarker("transcribe")
hookimpl = pluggy.HookimplMarker("transcribe")


@hookspec
def transcribe_backends() -> BackendOffer | Unavailable | None:
    """Which compiled libraries do you offer, built against which ABI? Or why none, and what would fix that?"""


@hookspec(firstresult=True)
def transcribe_classify(device_type: DeviceType, registry: str) -> BackendKind | None:
    """What kind is a device of this type, from the ggml registry of this name?"""


@hookspec(firstresult=True)
def transcribe_probe_order(devices: Sequence[Device]) -> Sequence[Device] | None:
    """Which of these devices are tried as the primary, and in which order?"""


@hookspec(firstresult=True)
def transcribe_build_scheduler(
    stage: str, requested: str, chosen: Device | None, accelerators: Sequence[Device], cpu: Device
) -> Sequence[Device] | None:
    """Which of these started devices join this stage's scheduler, in which order? The CPU always ends up last."""


@hookspec(firstresult=True)
def transcribe_graph_policy(stage: str, primary: Device, weights: str) -> GraphPolicy | None:
    """Which weight types, attention form and batch size suit this primary, given the user's choice of weights?"""
