"""Devices, and the kinds that they come in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, IntEnum

from transcribe.ggml import Backend


class DeviceType(IntEnum):
    """What ggml says a device is."""

    CPU = 0
    GPU = 1
    IGPU = 2
    ACCEL = 3
    META = 4


class BackendKind(Enum):
    UNKNOWN = "unknown"
    CPU = "cpu"
    METAL = "metal"
    VULKAN = "vulkan"
    CUDA = "cuda"
    SYCL = "sycl"
    ACCEL = "accel"
    OTHER_GPU = "gpu"

    @property
    def label(self) -> str:
        return self.value


@dataclass(frozen=True)
class Device:
    """A device, or with a `reason`, a plugin that has none to offer."""

    name: str
    plugin: str
    kind: BackendKind = BackendKind.UNKNOWN
    type: DeviceType | None = None
    description: str = ""
    memory: int = 0  # bytes
    reason: str | None = None  # why it cannot be used, and what would fix that
    automatic: bool = True  # if not, it is used only when asked for by its full name
    stages: frozenset[str] | None = None  # the stages that it claims and is limited to
    compiles: bool = False  # it compiles each graph as a whole, which takes long for every new shape
    start: Callable[[int], Backend] | None = field(default=None, compare=False, repr=False)  # takes a number of threads

    @property
    def usable(self) -> bool:
        return self.reason is None

    def serves(self, stage: str) -> bool:
        return self.stages is None or stage in self.stages

    def __str__(self) -> str:
        return self.name


GPU_PREFIXES = {
    ("MTL", "Metal"): BackendKind.METAL,
    ("Vulkan",): BackendKind.VULKAN,
    ("CUDA",): BackendKind.CUDA,
    ("SYCL",): BackendKind.SYCL,
}


def classify(device_type: DeviceType, registry: str) -> BackendKind:
    if device_type in (DeviceType.GPU, DeviceType.IGPU):
        kinds = (kind for prefixes, kind in GPU_PREFIXES.items() if registry.startswith(prefixes))
        return next(kinds, BackendKind.OTHER_GPU)
    return {DeviceType.CPU: BackendKind.CPU, DeviceType.ACCEL: BackendKind.ACCEL}.get(device_type, BackendKind.UNKNOWN)
