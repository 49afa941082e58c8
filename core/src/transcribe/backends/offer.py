"""What a plugin answers when it is asked for its backend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from transcribe.backends.device import Device
from transcribe.files import compiled_files


@dataclass(frozen=True)
class BackendOffer:
    """Builds of one ggml backend. The one with the best `ggml_backend_score` is used."""

    libraries: Sequence[Path]
    abi: str
    # These two first run in the probe's process, so they may call a driver.
    prepare: Callable[[], Unavailable | None] | None = None  # before a library is opened
    adjust: Callable[[Device], Device] | None = None  # may change any field but `start`
    driver: str = ""  # changes when the driver or the hardware does, which makes a new probe due
    absent: str | None = None  # a cheap sign that the hardware is not there, on which `auto` does not probe
    trusted: bool = False  # no driver is involved, so there is no probe


@dataclass(frozen=True)
class Unavailable:
    reason: str
    fix: str = ""

    def __str__(self) -> str:
        return f"{self.reason.rstrip('.')}. {self.fix}".strip()


def compiled_backend(package: str, variant: str = "*") -> BackendOffer | Unavailable:
    """Offers what CMake's `transcribe_add_backend` has put in a package."""
    if libraries := compiled_files(package, f"backend-{variant}.*"):
        return BackendOffer(libraries, libraries[0].with_name("abi.txt").read_text())
    return Unavailable(f"{package} has no compiled library named backend-{variant}", "Reinstall the plugin.")
