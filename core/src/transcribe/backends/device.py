"""Devices, the kinds that they come in, and how a plugin offers them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from transcribe.files import compiled_files
from transcribe.ggml import ABI, Backend

if TYPE_CHECKING:
    from transcribe.backends.python_device import PythonDevice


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
    match device_type:
        case DeviceType.CPU:
            return BackendKind.CPU
        case DeviceType.ACCEL:
            return BackendKind.ACCEL
        case DeviceType.GPU | DeviceType.IGPU:
            kinds = (kind for prefixes, kind in GPU_PREFIXES.items() if registry.startswith(prefixes))
            return next(kinds, BackendKind.OTHER_GPU)
    return BackendKind.UNKNOWN


@dataclass(frozen=True)
class BackendOffer:
    """Builds of one ggml backend. The one with the best `ggml_backend_score` is used."""

    libraries: Sequence[Path]
    abi: str
    # These two first run in the probe's process, so they may call a driver.
    prepare: Callable[[], Unavailable | None] | None = None  # before a library is opened
    adjust: Callable[[Device], Device] | None = None  # may change any field but `start`
    driver: str = ""  # changes when the driver or the hardware does, which makes a new probe due
    absent: str | None = None  # a cheap sign that the hardware is not there, on which `auto` does not probe
    trusted: bool = False  # no driver is involved, so there is no probe
    python_devices: ListDevices | None = None  # with these, `libraries` are the plugin's Python files


@dataclass(frozen=True)
class Unavailable:
    reason: str
    fix: str = ""

    def __str__(self) -> str:
        return f"{self.reason.rstrip('.')}. {self.fix}".strip()


def compiled_backend(package: str, variant: str = "*") -> BackendOffer | Unavailable:
    """Offers what CMake's `transcribe_add_backend` has put in a package."""
    if libraries := compiled_files(package, f"backend-{variant}.*"):
        return BackendOffer(libraries, libraries[0].with_name("abi.txt").read_text())
    return Unavailable(f"{package} has no compiled library named backend-{variant}", "Reinstall the plugin.")


type ListDevices = Callable[[], Sequence[PythonDevice] | Unavailable]


def python_backend(package: str, list_devices: ListDevices) -> BackendOffer:
    """Offers devices that are written in Python. `list_devices` first runs in the probe, so it may call a driver."""
    sources = sorted(Path(str(import_module(package).__file__)).parent.glob("*.py"))
    return BackendOffer(sources, ABI, python_devices=list_devices)
