"""The families that we can convert and run, by the name that their files give."""

from importlib import import_module

from transcribe.backends.stages import Runtime
from transcribe.errors import ModelError
from transcribe.models.checkpoint import Checkpoint
from transcribe.models.family import Family
from transcribe.models.model_file import Conversion, ModelFile

# Each is a package, with `convert_checkpoint` in its `convert` and this class in its `family`, imported when needed.
FAMILIES = {"whisper": "Whisper", "parakeet_tdt": "Parakeet", "parakeet_ctc": "Parakeet"}


def convert_checkpoint(checkpoint: Checkpoint) -> Conversion:
    name = _class_name(checkpoint.settings("config.json").get("model_type"), checkpoint.folder)
    conversion: Conversion = import_module(f"transcribe.models.{name.lower()}.convert").convert_checkpoint(checkpoint)
    return conversion


def load_family(file: ModelFile, runtime: Runtime) -> Family:
    name = _class_name(file.family, file.path)
    family: Family = getattr(import_module(f"transcribe.models.{name.lower()}.family"), name)(file, runtime)
    return family


def _class_name(model_type: object, source: object) -> str:
    if not isinstance(model_type, str) or model_type not in FAMILIES:
        raise ModelError(f"{source} is a model of type {model_type!r}. We can run: {', '.join(FAMILIES)}")
    return FAMILIES[model_type]
