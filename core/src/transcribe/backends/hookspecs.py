"""The hooks. A plugin registers under the entry-point group `transcribe.backends`, or `transcribe.families`.

Plugins are asked in order of their module's `PRIORITY`, highest first, then of name, and core's default is asked last.
pluggy's `wrapper`, `tryfirst` and `trylast` apply.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pluggy

from transcribe.backends.device import BackendKind, BackendOffer, Device, DeviceType, Unavailable
from transcribe.backends.policy import GraphPolicy

if TYPE_CHECKING:
    from transcribe.models.api import Checkpoint, Conversion, Family, ModelFile, Runtime

hookspec = pluggy.HookspecMarker("transcribe")
hookimpl = pluggy.HookimplMarker("transcribe")


@dataclass(frozen=True)
class FamilyOffer:
    """A function may be given as "module:name", and is then imported only for a model of this family."""

    model_types: Sequence[str]  # as config.json and converted files name them
    convert: Callable[[Checkpoint], Conversion] | str
    load: Callable[[ModelFile, Runtime], Family] | str
    short_names: Mapping[str, str] = field(default_factory=dict)  # and the hub id that each stands for
    stages: Sequence[str] = ("encoder", "decoder")  # the first is the one that `model.plan` is about


@hookspec
def transcribe_families() -> FamilyOffer | None:
    """Which family of models do you convert and run?"""


@hookspec
def transcribe_backends() -> BackendOffer | Unavailable | None:
    """Which devices do you offer, compiled or in Python? Or why none, and what would fix that?"""


@hookspec(firstresult=True)
def transcribe_classify(device_type: DeviceType, registry: str) -> BackendKind | None:
    """What kind is a device of this type, from the ggml registry of this name?"""


@hookspec(firstresult=True)
def transcribe_probe_order(devices: Sequence[Device]) -> Sequence[Device] | None:
    """Which of these devices are tried as the primary, and in which order?"""


@hookspec(firstresult=True)
def transcribe_build_scheduler(
    stage: str, is_helper: bool, requested: str, chosen: Device | None, accelerators: Sequence[Device], cpu: Device
) -> Sequence[Device] | None:
    """Which of these started devices join this stage's scheduler, in which order? The CPU always ends up last."""


@hookspec(firstresult=True)
def transcribe_graph_policy(stage: str, primary: Device, weights: str) -> GraphPolicy | None:
    """Which weight types, attention form and batch size suit this primary, given the user's choice of weights?"""
