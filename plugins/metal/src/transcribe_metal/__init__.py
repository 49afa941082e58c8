"""The Metal backend, for Apple GPUs. It has not been compiled or run yet.

Metal aborts at exit if buffers are still alive. Core frees every model from `atexit`, which comes before that.
"""

from dataclasses import replace

from transcribe.plugin import BackendOffer, Device, Unavailable, compiled_backend, hookimpl
from transcribe_metal import system

PRIORITY = 20  # before Vulkan, which on a Mac runs on top of Metal


@hookimpl
def transcribe_backends() -> BackendOffer | Unavailable:
    if not (version := system.macos_version()):
        return Unavailable("Metal exists only on macOS", "Use transcribe-vulkan or transcribe-cuda here.")
    offer = compiled_backend(__name__)
    return offer if isinstance(offer, Unavailable) else replace(offer, adjust=adjust, driver=version)


def adjust(device: Device) -> Device:
    """GPUs before the Apple7 family (M1, A14) lack matrix instructions, and are slower than the CPU."""
    return replace(device, automatic=system.supports_family(system.APPLE7))
