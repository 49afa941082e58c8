"""Turns plugins' offers into devices."""

from collections.abc import Callable, Collection
from functools import partial

from transcribe.backends.device import Device
from transcribe.backends.offer import BackendOffer, Unavailable
from transcribe.backends.opening import check_offer, open_devices
from transcribe.backends.plugins import Plugins, describe, installed_plugins


def devices() -> list[Device]:
    """Every device of every installed plugin, usable or not."""
    return find_devices(installed_plugins(), None, thorough=True)


def find_devices(
    plugins: Plugins, only: Collection[str] | None, thorough: bool, named: Collection[str] = ()
) -> list[Device]:
    """In order of the plugins' priority. One whose hardware seems absent is probed only if named, or if `thorough`."""

    def probed(name: str, offer: BackendOffer) -> list[Device] | Unavailable:
        if offer.trusted:
            return open_devices(plugins, name, offer)
        if offer.absent and only is None and not thorough and name not in named:
            return Unavailable(offer.absent)
        from transcribe.backends.probe import probed_devices

        return probed_devices(name, offer, retry=thorough)

    return [d for name in plugins.names if only is None or name in only for d in _devices_of(plugins, name, probed)]


def unprobed_devices(plugins: Plugins, name: str) -> list[Device]:
    """For a process that may crash."""
    return _devices_of(plugins, name, partial(open_devices, plugins)) if name in plugins.names else []


def _devices_of(
    plugins: Plugins, name: str, list_devices: Callable[[str, BackendOffer], list[Device] | Unavailable]
) -> list[Device]:
    try:
        offer = plugins.offer(name)
        answer = check_offer(offer) or list_devices(name, offer) if isinstance(offer, BackendOffer) else offer or []
    except Exception as error:
        answer = Unavailable(f"it failed to load ({describe(error)})")
    return [Device(name, name, reason=str(answer))] if isinstance(answer, Unavailable) else answer
