"""A device that is written in Python alone."""

from collections.abc import Sequence
from pathlib import Path

from transcribe import ggml
from transcribe.backends.device import Device, DeviceType
from transcribe.bridge.compiler import Compiler
from transcribe.bridge.session import Session


class PythonDevice(Compiler):
    """Has `supports` and `compile`. The fields below become those of its `Device`."""

    name: str | None = None  # after the plugin's name and a colon; by default its number
    description = ""
    type = DeviceType.ACCEL
    reason: str | None = None
    automatic = True
    stages: frozenset[str] | None = None
    compiles = False

    def start(self, threads: int) -> None:
        """Runs for each model that is loaded. An exception makes the device unusable."""


def as_device(device: PythonDevice, plugin: str, index: int, sources: Sequence[Path]) -> Device:
    name = f"{plugin}:{device.name or index}"

    def start(threads: int) -> ggml.Backend:
        device.start(threads)
        return ggml.bridge_backend(Session(device, name, sources), name, device.type)

    return Device(
        name=name,
        plugin=plugin,
        type=device.type,
        description=device.description,
        reason=device.reason,
        automatic=device.automatic,
        stages=device.stages,
        compiles=device.compiles,
        start=start,
    )
