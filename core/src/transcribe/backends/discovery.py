"""Turns plugins' offers into devices."""

import functools
from collections.abc import Collection, Iterator

from transcribe import ggml
from transcribe.backends.device import BackendKind, Device, DeviceType
from transcribe.backends.offer import BackendOffer, Unavailable
from transcribe.backends.plugins import Plugins, describe, installed_plugins


def devices() -> list[Device]:
    """Every device of every installed plugin, usable or not."""
    return find_devices(installed_plugins())


def find_devices(plugins: Plugins, only: Collection[str] | None = None) -> list[Device]:
    """In order of the plugins' priority. The libraries of plugins outside `only` are not opened."""
    return [device for name in plugins.names if only is None or name in only for device in _devices_of(plugins, name)]


@functools.cache
def _devices_of(plugins: Plugins, name: str) -> list[Device]:
    try:
        offer = plugins.offer(name)
        if offer is None:
            return []
        found = offer if isinstance(offer, Unavailable) else _open(offer)
        if isinstance(found, Unavailable):
            return [Device(name, name, reason=str(found))]
        listed = _describe(plugins, name, found)
        return list(map(offer.adjust, listed) if isinstance(offer, BackendOffer) and offer.adjust else listed)
    except Exception as error:
        return [Device(name, name, reason=f"it failed to load ({describe(error)}).")]


def _open(offer: BackendOffer) -> list[ggml.DeviceHandle] | Unavailable:
    # Even opening a library that was built against another ggml can corrupt memory.
    if offer.abi != ggml.ABI:
        reason = f"it was built for ABI {offer.abi}, and this transcribe-core has {ggml.ABI}"
        return Unavailable(reason, "Reinstall both from the same release.")
    if missing := [str(library) for library in offer.libraries if not library.is_file()]:
        return Unavailable(f"its library is missing: {', '.join(missing)}", "Reinstall the plugin.")
    paths = [str(library.resolve()) for library in offer.libraries]
    score, best = max(((ggml.score(path), path) for path in paths), default=(0, ""))
    if score <= 0:
        return Unavailable("none of its libraries can run on this machine")
    return ggml.list_devices(best) or Unavailable("it found no device")


def _describe(plugins: Plugins, plugin: str, handles: list[ggml.DeviceHandle]) -> Iterator[Device]:
    for index, handle in enumerate(handles):
        device_type = DeviceType(handle.type)
        kind = plugins.ask("transcribe_classify", device_type=device_type, registry=handle.registry)
        yield Device(
            name=plugin if kind is BackendKind.CPU and index == 0 else f"{plugin}:{index}",
            plugin=plugin,
            kind=kind,
            type=device_type,
            description=handle.description,
            memory=handle.memory,
            reason="it is not a real device." if kind is BackendKind.UNKNOWN else None,
            handle=handle,
        )
