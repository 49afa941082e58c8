"""Signs of Intel's hardware that cost no call to a driver. All that differs by platform is here."""

import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path

INTEL = "0x8086"


def _intel_nodes(root: Path) -> list[Path]:
    """Linux's render and accelerator nodes."""
    vendors = (*root.glob("sys/class/drm/renderD*/device/vendor"), *root.glob("sys/class/accel/*/device/vendor"))
    return sorted(vendor.parent.parent for vendor in vendors if vendor.read_text().strip() == INTEL)


def sign_of_absence(root: Path = Path("/")) -> str | None:
    may_have_one = sys.platform == "win32" or (root / "dev/dxg").exists() or _intel_nodes(root)
    return None if may_have_one else "this machine has no Intel NPU or GPU"


def driver_state() -> str:
    drivers = Path(os.environ.get("SYSTEMROOT", "/"), "System32/DriverStore/FileRepository")
    changed = drivers.stat().st_mtime_ns if drivers.exists() else None
    return repr((version("openvino"), platform.release(), _intel_nodes(Path("/")), changed))
