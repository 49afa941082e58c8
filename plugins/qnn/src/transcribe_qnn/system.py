"""All that differs by platform."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

IS_ARM = platform.machine().lower() in ("aarch64", "arm64")


def qualcomm_chip() -> str:
    """What the system calls the chip, if it is Qualcomm's."""
    if sys.platform == "win32":
        import winreg

        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"HARDWARE\DESCRIPTION\System\CentralProcessor\0") as key:
            name = str(winreg.QueryValueEx(key, "ProcessorNameString")[0])
        return name if "Snapdragon" in name else ""
    tree = Path("/proc/device-tree/compatible")
    return " ".join(name for name in tree.read_text().split("\0") if name.startswith("qcom,")) if tree.exists() else ""


def library_name(stem: str) -> str:
    return f"{stem}.dll" if sys.platform == "win32" else f"lib{stem}.so"


def open_library(path: Path) -> None:
    """Opening it ourselves gives the loader's own error, which ONNX Runtime only logs."""
    if sys.platform == "win32":
        os.environ.setdefault("ADSP_LIBRARY_PATH", str(path.parent))
    with _stdout_to_stderr():  # the emulator introduces itself
        ctypes.CDLL(str(path))


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        if sys.platform != "win32":
            ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)
