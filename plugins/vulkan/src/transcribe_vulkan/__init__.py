"""The Vulkan backend, for GPUs of any make."""

from dataclasses import replace

from transcribe.plugin import BackendOffer, Device, Unavailable, compiled_backend, hookimpl
from transcribe_vulkan import system

PRIORITY = 10  # after a maker's own backend for the same card


@hookimpl
def transcribe_backends() -> BackendOffer | Unavailable:
    if isinstance(offer := compiled_backend(__name__), Unavailable):
        return offer
    absent = None if system.may_have_gpu() else "this machine has no GPU that it could use"
    return replace(offer, prepare=system.check_driver, adjust=adjust, driver=system.driver_state(), absent=absent)


def adjust(device: Device) -> Device:
    """A software device is far slower than the CPU backend."""
    is_software = device.description.startswith("software: ")
    return replace(device, name="vulkan:software", automatic=False) if is_software else device
