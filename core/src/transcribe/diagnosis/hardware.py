"""Signs of hardware that can be seen without a driver or a plugin."""

import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

NVIDIA, AMD, INTEL = 0x10DE, 0x1002, 0x8086
PCI_GPUS = {
    NVIDIA: ("an NVIDIA GPU", ("cuda", "vulkan")),
    AMD: ("an AMD GPU", ("vulkan",)),
    INTEL: ("an Intel GPU", ("openvino", "vulkan")),
}
INTEL_NPU = ("an Intel NPU", ("openvino",))
INTEL_NPU_IDS = (0x7D1D, 0xAD1D, 0x643E, 0xB03E)  # Meteor, Arrow, Lunar and Panther Lake
DISPLAY_CLASS = "0x03"


class Hardware(NamedTuple):
    name: str
    plugins: tuple[str, ...]  # that can use it, best first


def find_hardware(root: Path = Path("/")) -> list[Hardware]:
    return list(dict.fromkeys(Hardware(*sign) for sign in _signs(root)))


def _is_intel_npu(card: Path) -> bool:
    return int((card / "vendor").read_text(), 16) == INTEL and int((card / "device").read_text(), 16) in INTEL_NPU_IDS


def _signs(root: Path) -> Iterator[tuple[str, tuple[str, ...]]]:
    for card in sorted(root.glob("sys/bus/pci/devices/*")):
        if (card / "class").read_text().startswith(DISPLAY_CLASS):
            vendor = int((card / "vendor").read_text(), 16)
            yield from [PCI_GPUS[vendor]] if vendor in PCI_GPUS else []
        elif _is_intel_npu(card):
            yield INTEL_NPU
    windows = Path(os.environ.get("SYSTEMROOT", root), "System32")
    if any(path.exists() for path in (root / "usr/lib/wsl/lib/libcuda.so.1", windows / "nvcuda.dll")):
        yield PCI_GPUS[NVIDIA]
    elif (windows / "vulkan-1.dll").exists():
        yield "a GPU with Vulkan", ("vulkan",)
    if any(windows.glob("DriverStore/FileRepository/npu.inf_*")):
        yield INTEL_NPU
    tree = root / "proc/device-tree/compatible"
    if "Qualcomm" in os.environ.get("PROCESSOR_IDENTIFIER", "") or (tree.exists() and b"qcom," in tree.read_bytes()):
        yield "a Qualcomm chip", ("qnn",)
    if sys.platform == "darwin" and platform.machine() == "arm64":
        yield "an Apple GPU", ("metal",)
