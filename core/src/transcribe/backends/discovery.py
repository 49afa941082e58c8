"""Turns plugins' offers into devices."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from transcribe import ggml
from transcribe.backends.device import BackendKind, BackendOffer, Device, DeviceType, Unavailable
from transcribe.backends.plugins import Plugins, installed_plugins
from transcribe.errors import describe

type Opener = Callable[[Plugins, str, BackendOffer], list[Device] | Unavailable]


def devices() -> list[Device]:
    """Every device of every installed plugin, usable or not."""
    return find_devices(installed_plugins(), None, thorough=True)


def find_devices(
    plugins: Plugins, only: Collection[str] | None, thorough: bool, named: Collection[str] = ()
) -> list[Device]:
    """In order of the plugins' priority. One whose hardware seems absent is probed only if named, or if `thorough`."""

    def probed(plugins: Plugins, name: str, offer: BackendOffer) -> list[Device] | Unavailable:
        if offer.trusted:
            return open_devices(plugins, name, offer)
        is_wanted = thorough or only is not None or name in named
        if offer.absent and not is_wanted:
            return Unavailable(offer.absent)
        from transcribe.backends.probe import probed_devices

        return probed_devices(plugins, name, offer, retry=thorough)

    wanted = [name for name in plugins.names if only is None or name in only]
    return [device for name in wanted for device in _devices_of(plugins, name, probed)]


def unprobed_devices(plugins: Plugins, name: str) -> list[Device]:
    """For a process that may crash."""
    return _devices_of(plugins, name, open_devices) if name in plugins.names else []


def _devices_of(plugins: Plugins, name: str, opener: Opener) -> list[Device]:
    answer: list[Device] | Unavailable
    try:
        offer = plugins.offer(name)
        if isinstance(offer, BackendOffer):
            answer = check_offer(offer) or opener(plugins, name, offer)
        else:
            answer = offer or []
    except Exception as error:
        answer = Unavailable(f"it failed to load ({describe(error)})")
    return [Device(name, name, reason=str(answer))] if isinstance(answer, Unavailable) else answer


def check_offer(offer: BackendOffer) -> Unavailable | None:
    """What can be known without opening anything. Even opening a library for another ggml can corrupt memory."""
    if offer.abi != ggml.ABI:
        reason = f"it was built for ABI {offer.abi}, and this transcribe-core has {ggml.ABI}"
        return Unavailable(reason, "Reinstall both from the same release.")
    if missing := [str(library) for library in offer.libraries if not library.is_file()]:
        return Unavailable(f"its library is missing: {', '.join(missing)}", "Reinstall the plugin.")
    return None


def open_devices(plugins: Plugins, plugin: str, offer: BackendOffer) -> list[Device] | Unavailable:
    """In this process."""
    if offer.prepare and (problem := offer.prepare()):
        return problem
    found = _python_devices(plugin, offer) if offer.python_devices else _compiled_devices(plugin, offer)
    if isinstance(found, Unavailable):
        return found
    classify = partial(plugins.ask, "transcribe_classify")
    devices = []
    for device, registry in found:
        device = replace(device, kind=classify(device_type=device.type, registry=registry))
        if device.kind is BackendKind.UNKNOWN:
            device = replace(device, reason="it is not a real device.")
        if device.kind is BackendKind.CPU and device.name == f"{plugin}:0":
            device = replace(device, name=plugin)
        devices.append(offer.adjust(device) if offer.adjust else device)
    return devices or Unavailable("it found no device")


def _compiled_devices(plugin: str, offer: BackendOffer) -> list[tuple[Device, str]] | Unavailable:
    """Each with the name of its registry."""
    paths = [str(library.resolve()) for library in offer.libraries]
    score, best = max(((ggml.score(path), path) for path in paths), default=(0, ""))
    if score <= 0:
        return Unavailable("none of its libraries can run on this machine")
    found = []
    for index, handle in enumerate(ggml.list_devices(best)):
        device = Device(
            name=f"{plugin}:{index}",
            plugin=plugin,
            type=DeviceType(handle.type),
            description=handle.description,
            memory=handle.memory,
            start=handle.start,
        )
        found.append((device, handle.registry))
    return found


def _python_devices(plugin: str, offer: BackendOffer) -> list[tuple[Device, str]] | Unavailable:
    from transcribe.backends.python_device import as_device

    assert offer.python_devices
    if isinstance(listed := offer.python_devices(), Unavailable):
        return listed
    return [(as_device(each, plugin, index, offer.libraries), plugin) for index, each in enumerate(listed)]
