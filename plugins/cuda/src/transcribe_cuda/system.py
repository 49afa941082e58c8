"""Where CUDA's libraries and hardware are. All that differs by platform is here."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from transcribe.plugin import Unavailable

WINDOWS = sys.platform == "win32"
DRIVER = "nvcuda.dll" if WINDOWS else "libcuda.so.1"
# Each needs only those before it.
RUNTIME = (
    ("cudart64_13.dll", "cublasLt64_13.dll", "cublas64_13.dll")
    if WINDOWS
    else ("libcudart.so.13", "libcublasLt.so.13", "libcublas.so.13")
)
RUNTIME_FOLDER = "cu13/bin/x86_64" if WINDOWS else "cu13/lib"  # in NVIDIA's wheels
KERNEL_DRIVER = Path("/proc/driver/nvidia")


def open_runtime() -> Unavailable | None:
    """NVIDIA's wheels are not on the loader's path. Once a library is open, the backend finds it by its name."""
    wheels = find_spec("nvidia")
    folders = [Path(folder, RUNTIME_FOLDER) for folder in (wheels and wheels.submodule_search_locations) or ()]
    for name in RUNTIME:
        try:
            ctypes.CDLL(next((str(folder / name) for folder in folders if (folder / name).exists()), name))
        except OSError as error:
            return Unavailable(
                f"library not found: {error}", 'Install it with: pip install "cuda-toolkit[cudart,cublas]>=13,<14"'
            )
    return None


def sign_of_absence() -> str | None:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    if not WINDOWS and not any(path.exists() for path in (KERNEL_DRIVER, Path("/dev/nvidiactl"), Path("/dev/dxg"))):
        return "NVIDIA's kernel driver is not loaded"
    return None


def hardware_state() -> str:
    """The exact version of the driver, and its cards."""
    if WINDOWS:
        return repr([file.stat().st_mtime_ns for file in Path(os.environ["SYSTEMROOT"], "System32").glob(DRIVER)])
    return repr(([file.read_text() for file in KERNEL_DRIVER.glob("version")], sorted(KERNEL_DRIVER.glob("gpus/*"))))
