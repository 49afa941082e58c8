"""NVIDIA's driver, asked directly so that each failure has its exact cause."""

import ctypes
import re
from collections.abc import Sequence
from dataclasses import dataclass

from transcribe.plugin import Unavailable
from transcribe_cuda import system

NEEDED = 13000
NO_DEVICE = 100
CAPABILITY_ATTRIBUTES = (75, 76)  # major, minor


@dataclass(frozen=True)
class Driver:
    library: ctypes.CDLL
    version: int  # the newest CUDA that it supports, as 1000 * major + 10 * minor

    @classmethod
    def open(cls) -> Driver | Unavailable:
        """This does not touch the hardware."""
        try:
            library = ctypes.CDLL(system.DRIVER)
        except OSError:
            return Unavailable(f"no driver: {system.DRIVER} was not found", "Install NVIDIA's driver, 580 or later.")
        library.cuDriverGetVersion(ctypes.byref(version := ctypes.c_int()))
        if version.value < NEEDED:
            found = f"{version.value // 1000}.{version.value % 1000 // 10}"
            return Unavailable(
                f"driver too old: it supports CUDA {found}, and 13.0 is needed", "Update it to 580 or later."
            )
        return cls(library, version.value)

    def start(self) -> Unavailable | None:
        if (status := self.library.cuInit(0)) == NO_DEVICE:
            return Unavailable("the driver sees no GPU", "Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
        if status:
            self.library.cuGetErrorString(status, ctypes.byref(text := ctypes.c_char_p()))
            return Unavailable(
                f"the driver did not start: {(text.value or b'').decode()} (error {status})", "Check nvidia-smi."
            )
        return None

    def capability(self, index: int) -> tuple[int, int]:
        card, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        self.library.cuDeviceGet(ctypes.byref(card), index)
        for value, attribute in zip((major, minor), CAPABILITY_ATTRIBUTES, strict=True):
            self.library.cuDeviceGetAttribute(ctypes.byref(value), attribute, card)
        return major.value, minor.value


def runs_on(built: Sequence[str], card: int) -> bool:
    """`built` is in CMake's notation. Machine code serves later cards of its generation, and PTX all later ones."""
    for number, exact, form in re.findall(r"(\d+)(a?)f?(-real|-virtual|)", ";".join(built)):
        same_generation = int(number) // 10 == card // 10
        if int(number) == card or (not exact and int(number) < card and (same_generation or form != "-real")):
            return True
    return False
