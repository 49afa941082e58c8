"""Local speech to text, with each kind of hardware as a plugin."""

import importlib
from typing import TYPE_CHECKING

from transcribe.errors import AudioError, DeviceError, ModelError, OptionError, TranscribeError

if TYPE_CHECKING:
    from transcribe.backends.device import BackendKind, Device
    from transcribe.backends.discovery import devices
    from transcribe.backends.plan import BackendPlan
    from transcribe.formats import format_result
    from transcribe.model import Model, load
    from transcribe.options import OptionKeywords, Options
    from transcribe.pipeline.live import Stream
    from transcribe.pipeline.transcription import Transcription
    from transcribe.results import Result, Segment, Update, Word

__all__ = [
    "AudioError",
    "BackendKind",
    "BackendPlan",
    "Device",
    "DeviceError",
    "Model",
    "ModelError",
    "OptionError",
    "OptionKeywords",
    "Options",
    "Result",
    "Segment",
    "Stream",
    "TranscribeError",
    "Transcription",
    "Update",
    "Word",
    "devices",
    "format_result",
    "load",
]

# These are imported on first use, so that `import transcribe` and `transcribe --help` are quick.
_MODULES = {
    "backends.device": ("BackendKind", "Device"),
    "backends.discovery": ("devices",),
    "backends.plan": ("BackendPlan",),
    "formats": ("format_result",),
    "model": ("Model", "load"),
    "options": ("OptionKeywords", "Options"),
    "pipeline.live": ("Stream",),
    "pipeline.transcription": ("Transcription",),
    "results": ("Result", "Segment", "Update", "Word"),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
