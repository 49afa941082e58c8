"""The converter's version, and the models whose conversion each version changed."""

from collections.abc import Callable

from transcribe.models.model_file import ModelFile
from transcribe.models.whisper.config import WhisperConfig

UNRECORDED = 1  # the version of a file that does not give one


def _may_lack_settings(file: ModelFile) -> bool:
    """A language or task from forced_decoder_ids, or a .bin's alignment heads. OpenAI's repositories gain nothing."""
    if file.family != "whisper" or file.origin["name"].lower().startswith("openai/"):
        return False
    config = WhisperConfig(**file.config)
    return config.is_turbo or (bool(config.languages) and config.default_language is None)


# Converting again can mean downloading gigabytes, so each fix says which files it could change.
FIXES: dict[int, Callable[[ModelFile], bool]] = {2: _may_lack_settings}


def converter_version() -> int:
    return max(FIXES)


def is_outdated(file: ModelFile) -> bool:
    made_by = file.origin.get("converter", UNRECORDED)
    return any(version > made_by and concerns(file) for version, concerns in FIXES.items())
