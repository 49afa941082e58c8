"""The families that we can convert and run, by the name that their files give."""

from collections.abc import Callable
from dataclasses import dataclass

from transcribe.backends.stages import Runtime
from transcribe.errors import ModelError
from transcribe.models.checkpoint import Checkpoint
from transcribe.models.family import Family
from transcribe.models.model_file import Conversion, ModelFile
from transcribe.models.whisper.convert import convert_checkpoint
from transcribe.models.whisper.family import Whisper


@dataclass(frozen=True)
class FamilyType:
    convert: Callable[[Checkpoint], Conversion]
    load: Callable[[ModelFile, Runtime], Family]


FAMILIES = {"whisper": FamilyType(convert_checkpoint, Whisper)}


def family_type(name: object, source: object) -> FamilyType:
    if not isinstance(name, str) or name not in FAMILIES:
        raise ModelError(f"{source} is a model of type {name!r}. We can run: {', '.join(FAMILIES)}")
    return FAMILIES[name]
