"""Finds what is wrong with an installation, and the command that fixes each thing."""

import os
import platform
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import importlib_metadata

from transcribe import ggml
from transcribe.backends.device import BackendOffer, Device
from transcribe.backends.discovery import check_offer, find_devices
from transcribe.backends.plan import AUTO, CPU, CPU_AND_ACCELERATORS, find_named
from transcribe.backends.plugins import (
    DISABLE,
    FAMILIES,
    INSTALL_COMMANDS,
    Plugins,
    entry_points,
    installed_plugins,
    python_note,
)
from transcribe.diagnosis.hardware import Hardware, find_hardware
from transcribe.errors import DeviceError, ModelError
from transcribe.files import cache_folder
from transcribe.models.cache import cached_models, is_abandoned, name_of, work_folders
from transcribe.models.converter_versions import is_outdated
from transcribe.models.model_file import ModelFile

LEAST_SPACE = 2 << 30  # bytes: the default model's download, and its conversion
STRANGERS = ("transcribe", "transcribe-cli")  # other people's packages, which take our import name or our command
IN_PROJECT = "  # in the project's folder"


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    fix: str | None = None  # a command; None if all is well


def examine() -> Iterator[Finding]:
    plugins = installed_plugins()
    devices = find_devices(plugins, None, thorough=True)
    yield from _versions()
    yield from _plugins(plugins, devices)
    yield from _families(installed_plugins(FAMILIES))
    yield from unused_hardware(find_hardware(), plugins.names)
    yield from _default_device(devices, plugins)
    yield from _cache()


def unused_hardware(hardware: Sequence[Hardware], installed: Sequence[str]) -> Iterator[Finding]:
    for name, able in [Hardware("a processor", (CPU,)), *hardware]:
        if not set(able) & set(installed):
            problem = f"there is {name}, and no plugin for it"
            if note := python_note(able[0]):
                problem = f"{problem}. {note.strip()}"
            yield Finding("hardware", problem, INSTALL_COMMANDS[able[0]] + IN_PROJECT)


def _versions() -> Iterator[Finding]:
    version = importlib_metadata.version("transcribe-core")
    yield Finding("core", f"{version}, ABI {ggml.ABI}, Python {platform.python_version()} on {platform.platform()}")
    for name, entry in entry_points().items():
        if name in INSTALL_COMMANDS and entry.dist and entry.dist.version != version:
            yield Finding(name, f"its version is {entry.dist.version}, and core's is {version}", _reinstall(name))
    for name in STRANGERS:
        if any(importlib_metadata.distributions(name=name)):
            fix = f"pip uninstall {name} && {_reinstall(CPU)}"
            yield Finding("core", f"the unrelated package {name} is installed, and clashes with ours", fix)


def _plugins(plugins: Plugins, devices: Sequence[Device]) -> Iterator[Finding]:
    for device in devices:
        if device.usable or device.plugin in plugins.disabled:
            about = device.reason or device.description + ("" if device.automatic else " (used only when named)")
            yield Finding(device.name, about)
        elif device.plugin == CPU and os.environ.get("TRANSCRIBE_CPU_VARIANT"):
            yield Finding(device.name, str(device.reason), "unset TRANSCRIBE_CPU_VARIANT")
        elif not _is_whole(plugins, device.plugin):
            yield Finding(device.name, str(device.reason), _reinstall(device.plugin))
        elif device.type is not None:
            yield Finding(device.name, str(device.reason), f"transcribe check {device.name}  # shows what fails")
        else:
            off = ",".join(sorted({*plugins.disabled, device.plugin}))
            yield Finding(device.name, str(device.reason), f"export {DISABLE}={off}  # to do without it")


def _families(plugins: Plugins) -> Iterator[Finding]:
    for name, failure in plugins.failures.items():
        yield Finding(name, str(failure), None if name in plugins.disabled else _reinstall(name))


def _is_whole(plugins: Plugins, name: str) -> bool:
    """If so, what is wrong lies with the driver or the hardware."""
    try:
        offer = plugins.offer(name)
    except Exception:
        return False
    return check_offer(offer) is None if isinstance(offer, BackendOffer) else "Reinstall" not in str(offer)


def _reinstall(plugin: str) -> str:
    if plugin in INSTALL_COMMANDS:
        return INSTALL_COMMANDS[plugin].replace("install", "install --force-reinstall") + IN_PROJECT
    return f"pip install --force-reinstall --no-deps --no-cache-dir .  # in the source folder of {plugin}"


def _default_device(devices: Sequence[Device], plugins: Plugins) -> Iterator[Finding]:
    if (name := os.environ.get("TRANSCRIBE_DEVICE", "").strip().lower()) not in ("", AUTO, CPU_AND_ACCELERATORS):
        try:
            find_named(name, devices, plugins.names, [d for d in devices if d.plugin == name and d.automatic])
        except DeviceError as error:
            yield Finding("TRANSCRIBE_DEVICE", str(error).partition("\n")[0], "unset TRANSCRIBE_DEVICE")


def _cache() -> Iterator[Finding]:
    folder, move = cache_folder().absolute(), "export TRANSCRIBE_CACHE=FOLDER  # one that has room, and can be written"
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        yield Finding("cache", f"{folder} cannot be written", move)
    else:
        _, _, free = shutil.disk_usage(existing)
        yield Finding("cache", f"{folder} has {free / 1e9:.1f} GB free", move if free < LEAST_SPACE else None)
    for path, name in cached_models().items():
        try:
            file = ModelFile(path)
            file.verify()
            note = ", and will be converted again when it is next used" if is_outdated(file) else ""
            yield Finding("model", f"{name} is whole{note}")
        except ModelError as error:
            yield Finding("model", str(error).partition("\n")[0], _removal(path))
    for work in work_folders():
        if is_abandoned(work):
            yield Finding("model", f"the download of {name_of(work)} is unfinished", _removal(work))
        else:
            yield Finding("model", f"another process is fetching {name_of(work)}")


def _removal(path: Path) -> str:
    return f"transcribe models remove {shlex.quote(str(path))}"
