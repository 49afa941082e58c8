"""The installed families of models."""

import functools
import pkgutil
from typing import TYPE_CHECKING, Any

from transcribe.backends.hookspecs import FamilyOffer
from transcribe.backends.plugins import FAMILIES, Plugins, installed_plugins
from transcribe.errors import ModelError

if TYPE_CHECKING:
    from transcribe.models.api import Checkpoint, Conversion, Family, ModelFile, Runtime


def offers() -> list[FamilyOffer]:
    return _offers(installed_plugins(FAMILIES))


@functools.cache
def _offers(plugins: Plugins) -> list[FamilyOffer]:
    return list(plugins.ask("transcribe_families"))


def repositories() -> dict[str, str]:
    """The hub id for each short name. Of two families with one name, the first to be asked has it."""
    names: dict[str, str] = {}
    for offer in offers():
        names |= {name.lower(): hub_id for name, hub_id in offer.short_names.items() if name.lower() not in names}
    return names


def repository_for(name: str) -> str | None:
    return repositories().get(name.lower())


def main_names() -> dict[str, str]:
    """The first short name of each hub id."""
    names: dict[str, str] = {}
    for name, repository in repositories().items():
        names.setdefault(repository, name)
    return names


def offer_for(model_type: object, source: object) -> FamilyOffer:
    for offer in offers():
        if model_type in offer.model_types:
            return offer
    known = ", ".join(name for offer in offers() for name in offer.model_types)
    raise ModelError(f"{source} is a model of type {model_type!r}. We can run: {known}{failure_notes()}")


def failure_notes() -> str:
    failures = installed_plugins(FAMILIES).failures
    return "".join(f"\nThe family {name} is not available: {why}" for name, why in failures.items())


def convert_checkpoint(checkpoint: Checkpoint) -> Conversion:
    offer = offer_for(checkpoint.settings("config.json").get("model_type"), checkpoint.folder)
    conversion: Conversion = _resolved(offer.convert)(checkpoint)
    return conversion


def load_family(file: ModelFile, runtime: Runtime) -> Family:
    family: Family = _resolved(offer_for(file.family, file.path).load)(file, runtime)
    return family


def _resolved(function: Any) -> Any:
    try:
        return pkgutil.resolve_name(function) if isinstance(function, str) else function
    except (ImportError, AttributeError) as error:
        raise ModelError(f"cannot import {function}: {error}. Reinstall its plugin.") from error
