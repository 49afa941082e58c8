"""What macOS says about its GPU."""

import ctypes
import platform

APPLE7 = 1007  # MTLGPUFamilyApple7


def macos_version() -> str:
    """Empty on any other system. The GPU's driver is part of macOS."""
    return platform.mac_ver()[0]


def supports_family(family: int) -> bool:
    """For the default GPU, which is the one that ggml uses."""
    ctypes.CDLL("/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics")  # without it there is no default
    metal, objc = ctypes.CDLL("/System/Library/Frameworks/Metal.framework/Metal"), ctypes.CDLL("/usr/lib/libobjc.dylib")
    metal.MTLCreateSystemDefaultDevice.restype = objc.sel_registerName.restype = ctypes.c_void_p
    objc.objc_msgSend.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long)
    objc.objc_msgSend.restype = ctypes.c_bool
    return bool(
        objc.objc_msgSend(metal.MTLCreateSystemDefaultDevice(), objc.sel_registerName(b"supportsFamily:"), family)
    )
