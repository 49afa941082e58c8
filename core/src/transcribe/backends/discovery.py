"""Turns plugins' offers into devices."""

from collections.abc import Collection

from transcribe.backends.device import Device
from transcribe.backends.offer import Unavailable
from transcribe.backends.opening import check_offer, open_devices
from transcribe.backends.plugins import Plugins, describe, installed_plugins


def devices() -> list[Device]:
    """Every device of every installed plugin, usable or not."""
    return find_devices(installed_plugins(), None, thorough=True)


def find_devices(plugins: Plugins, only: Collection[str] | None, thorough: bool) -> list[Device]:
    """In order of the plugins' priority. One whose hardware seems absent is probed only if named, or if `thorough`."""
    found = []
    for name in plugins.names:
        if only is None or name in only:
            try:
                answer = _devices_of(plugins, name, named=only is not None, thorough=thorough)
            except Exception as error:
                answer = Unavailable(f"it failed to load ({describe(error)})")
            found += [Device(name, name, reason=str(answer))] if isinstance(answer, Unavailable) else answer
    return found


def _devices_of(plugins: Plugins, name: str, *, named: bool, thorough: bool) -> list[Device] | Unavailable:
    offer = plugins.offer(name)
    if offer is None or isinstance(offer, Unavailable):
        return offer or []
    if problem := check_offer(offer):
        return problem
    if offer.trusted:
        return open_devices(plugins, name, offer)
    if offer.absent and not (named or thorough):
        return Unavailable(offer.absent)
    from transcribe.backends.probe import probed_devices

    return probed_devices(name, offer, retry=thorough)
