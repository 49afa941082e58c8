"""What the operating system says about Vulkan. All that differs by platform is here."""

import ctypes
import os
import sys
from pathlib import Path

from transcribe.plugin import Unavailable

LOADER = {"win32": "vulkan-1.dll", "darwin": "libvulkan.1.dylib"}.get(sys.platform, "libvulkan.so.1")
GPU_NODES = ("dri/renderD*", "nvidia[0-9]*", "nvidiactl", "dxg", "mali*", "kgsl*")
MANIFEST_FOLDERS = ("/etc", "/usr/share", "/usr/local/share", "~/.local/share")
NEEDED = (1, 2)
INCOMPATIBLE_DRIVER = -9


def gpu_nodes() -> list[Path]:
    return sorted(node for pattern in GPU_NODES for node in Path("/dev").glob(pattern))


def may_have_gpu() -> bool:
    return sys.platform != "linux" or bool(gpu_nodes()) or Path("/proc/driver/nvidia").exists()


def driver_state() -> str:
    """Asking Vulkan would load every driver. A new version of one rewrites its manifest."""
    folders = [Path(os.path.expanduser(folder), "vulkan/icd.d") for folder in MANIFEST_FOLDERS]  # noqa: PTH111
    files = [file for folder in folders for file in folder.glob("*.json")]
    files += Path(os.environ.get("SYSTEMROOT", "/"), "System32/DriverStore").glob("FileRepository")
    settings = sorted(item for item in os.environ.items() if item[0].startswith(("VK_", "GGML_VK_", "MESA_VK_")))
    return repr((sorted((file, file.lstat().st_ctime_ns) for file in files), gpu_nodes(), settings))


def check_driver() -> Unavailable | None:
    try:
        loader = ctypes.CDLL(LOADER)
    except OSError:
        return Unavailable(
            f"library not found: {LOADER}", "Install the Vulkan loader (on Debian: apt install libvulkan1)."
        )
    version = ctypes.c_uint32(1 << 22)
    if hasattr(loader, "vkEnumerateInstanceVersion"):
        loader.vkEnumerateInstanceVersion(ctypes.byref(version))
    if (found := (version.value >> 22 & 0x7F, version.value >> 12 & 0x3FF)) < NEEDED:
        return Unavailable(f"driver too old: it has Vulkan {found[0]}.{found[1]}, and 1.2 is needed", "Update it.")
    settings, instance = (ctypes.c_uint64 * 8)(1), ctypes.c_void_p()  # a VkInstanceCreateInfo with only its type set
    if loader.vkCreateInstance(settings, None, ctypes.byref(instance)) == INCOMPATIBLE_DRIVER:
        return Unavailable(
            "no driver", "Install your GPU's Vulkan driver (on Debian: apt install mesa-vulkan-drivers)."
        )
    loader.vkDestroyInstance(instance, None)
    return None
