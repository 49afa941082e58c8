"""Signs of hardware that can be seen without a driver or a plugin."""

import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

PCI_GPUS = {0x10DE: ("an NVIDIA GPU", ("cuda", "vulkan")), 0x1002: ("an AMD GPU", ("vulkan",))}
PCI_GPUS[0x8086] = ("an Intel GPU", ("vulkan",))
DISPLAY_CLASS = "0x03"


class Hardware(NamedTuple):
    name: str
    plugins: tuple[str, ...]  # that can use it, best first


def find_hardware(root: Path = Path("/")) -> list[Hardware]:
    return list(dict.fromkeys(Hardware(*sign) for sign in _signs(root)))


def _signs(root: Path) -> Iterator[tuple[str, tuple[str, ...]]]:
    for card in sorted(root.glob("sys/bus/pci/devices/*")):
        if (card / "class").read_text().startswith(DISPLAY_CLASS):
            vendor = int((card / "vendor").read_text(), 16)
            yield from [PCI_GPUS[vendor]] if vendor in PCI_GPUS else []
    windows = Path(os.environ.get("SYSTEMROOT", root), "System32")
    if any(path.exists() for path in (root / "usr/lib/wsl/lib/libcuda.so.1", windows / "nvcuda.dll")):
        yield PCI_GPUS[0x10DE]
    elif (windows / "vulkan-1.dll").exists():
        yield "a GPU with Vulkan", ("vulkan",)
    tree = root / "proc/device-tree/compatible"
    if "Qualcomm" in os.environ.get("PROCESSOR_IDENTIFIER", "") or (tree.exists() and b"qcom," in tree.read_bytes()):
        yield "a Qualcomm chip", ("qnn",)
    if sys.platform == "darwin" and platform.machine() == "arm64":
        yield "an Apple GPU", ("metal",)
