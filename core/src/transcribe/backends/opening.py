"""Opens a plugin's library in this process, and describes its devices."""

from transcribe import ggml
from transcribe.backends.device import BackendKind, Device, DeviceType
from transcribe.backends.offer import BackendOffer, Unavailable
from transcribe.backends.plugins import Plugins


def check_offer(offer: BackendOffer) -> Unavailable | None:
    """What can be known without opening anything. Even opening a library for another ggml can corrupt memory."""
    if offer.abi != ggml.ABI:
        reason = f"it was built for ABI {offer.abi}, and this transcribe-core has {ggml.ABI}"
        return Unavailable(reason, "Reinstall both from the same release.")
    if missing := [str(library) for library in offer.libraries if not library.is_file()]:
        return Unavailable(f"its library is missing: {', '.join(missing)}", "Reinstall the plugin.")
    return None


def open_handles(offer: BackendOffer) -> list[ggml.DeviceHandle] | Unavailable:
    if offer.prepare and (problem := offer.prepare()):
        return problem
    paths = [str(library.resolve()) for library in offer.libraries]
    score, best = max(((ggml.score(path), path) for path in paths), default=(0, ""))
    if score <= 0:
        return Unavailable("none of its libraries can run on this machine")
    return ggml.list_devices(best) or Unavailable("it found no device")


def open_devices(plugins: Plugins, plugin: str, offer: BackendOffer) -> list[Device] | Unavailable:
    if isinstance(handles := open_handles(offer), Unavailable):
        return handles
    devices = []
    for index, handle in enumerate(handles):
        device_type = DeviceType(handle.type)
        kind = plugins.ask("transcribe_classify", device_type=device_type, registry=handle.registry)
        device = Device(
            name=plugin if kind is BackendKind.CPU and index == 0 else f"{plugin}:{index}",
            plugin=plugin,
            kind=kind,
            type=device_type,
            description=handle.description,
            memory=handle.memory,
            reason="it is not a real device." if kind is BackendKind.UNKNOWN else None,
            start=handle.start,
        )
        devices.append(offer.adjust(device) if offer.adjust else device)
    return devices
