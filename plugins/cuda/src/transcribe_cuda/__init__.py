"""The CUDA backend, for NVIDIA GPUs from Turing on."""

import os
from dataclasses import replace

from transcribe.plugin import BackendOffer, Device, Unavailable, compiled_backend, compiled_files, hookimpl
from transcribe_cuda import system
from transcribe_cuda.driver import Driver, runs_on

PRIORITY = 20  # before Vulkan, which sees the same cards


@hookimpl
def transcribe_backends() -> BackendOffer | Unavailable:
    if isinstance(driver := Driver.open(), Unavailable):
        return driver
    if isinstance(offer := compiled_backend(__name__), Unavailable):
        return offer
    settings = sorted(item for item in os.environ.items() if item[0].startswith(("CUDA_", "GGML_CUDA_")))
    return replace(
        offer,
        prepare=lambda: driver.start() or system.open_runtime(),
        adjust=lambda device: adjust(device, driver),
        driver=repr((driver.version, system.hardware_state(), settings)),
        absent=system.sign_of_absence(),
    )


def adjust(device: Device, driver: Driver) -> Device:
    built = compiled_files(__name__, "architectures.txt")[0].read_text().split(";")
    major, minor = driver.capability(int(device.name.partition(":")[2]))
    if runs_on(built, 10 * major + minor):
        return device
    fix = (
        "Build transcribe-cuda on this machine." if (major, minor) >= (7, 5) else "Use transcribe-vulkan for this card."
    )
    reason = f"unsupported architecture: the card is {major}.{minor}, and this build is for {', '.join(built)}. {fix}"
    return replace(device, reason=reason)
