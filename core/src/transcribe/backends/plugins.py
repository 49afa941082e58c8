"""Finds the installed plugins and calls their hooks, so that one broken plugin never affects another."""

import functools
import os
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

import importlib_metadata
import pluggy

from transcribe.backends import defaults, hookspecs
from transcribe.backends.device import BackendOffer, Unavailable
from transcribe.backends.guard import Guard
from transcribe.errors import describe

BACKENDS, FAMILIES = "transcribe.backends", "transcribe.families"  # groups of entry points
DISABLE = "TRANSCRIBE_DISABLE"

# All that core knows of the first-party plugins.
INSTALL_COMMANDS = {
    "cpu": "pip install .",
    **{name: f'pip install ".[{name}]"' for name in ("cuda", "metal", "openvino", "qnn", "vulkan")},
}
NEWEST_PYTHON = {"qnn": (3, 14)}  # for which the libraries that a plugin needs are built


class Plugins:
    def __init__(self, loaders: Mapping[str, Callable[[], object]], disabled: Collection[str] = ()) -> None:
        """`loaders` holds, by name, a function that imports each plugin. A disabled one is not even imported."""
        self.disabled = frozenset(disabled)
        self._manager = pluggy.PluginManager("transcribe")
        self._manager.add_hookspecs(hookspecs)
        self.failures: dict[str, Unavailable] = {}
        loaded: list[tuple[float, str, object]] = []
        for name, load in loaders.items():
            if name in self.disabled:
                self.failures[name] = Unavailable("it is switched off", f"Take it out of {DISABLE} to use it.")
                continue
            try:
                plugin = load()
                loaded.append((-float(getattr(plugin, "PRIORITY", 0)), name, plugin))
            except (Exception, SystemExit) as error:
                self.failures[name] = Unavailable(f"it failed to import ({describe(error)})", "Reinstall the plugin.")
        loaded.sort(key=lambda entry: entry[:2])
        self.names = [name for _, name, _ in loaded] + sorted(self.failures)
        for _, name, plugin in reversed(loaded):  # pluggy calls the last one registered first
            self._register(name, plugin)
        self._manager.register(defaults)  # among those that ask to be last, it calls the last one registered last

    def _register(self, name: str, plugin: object) -> None:
        try:
            self._manager.register(plugin, name)
            self._manager.check_pending()
        except Exception as error:
            if self._manager.has_plugin(name):
                self._manager.unregister(name=name)
            self.failures[name] = Unavailable(
                f"its hooks are not valid ({error})", "Reinstall the plugin, from its latest release."
            )
            return
        for hook in self._manager.get_hookcallers(plugin) or ():
            (own,) = (each for each in hook.get_hookimpls() if each.plugin is plugin)
            if _wraps(own):
                own.function = Guard(hook, own).wrap  # type: ignore[misc]
            elif hook.name != "transcribe_backends":  # whose error is the reason that the plugin is listed with
                own.function = Guard(hook, own).call  # type: ignore[misc]

    def offer(self, name: str) -> BackendOffer | Unavailable | None:
        """None if the plugin only sets policy."""
        if name in self.failures:
            return self.failures[name]
        offering = [each for each in self._manager.hook.transcribe_backends.get_hookimpls() if not _wraps(each)]
        others = [each.plugin for each in offering if each.plugin_name != name]
        answers = self._manager.subset_hook_caller("transcribe_backends", others)()
        if answers and not isinstance(answers[0], BackendOffer | Unavailable):
            raise TypeError(f"transcribe_backends returned {answers[0]!r}")
        return answers[0] if answers else None

    def ask(self, hook: str, **arguments: object) -> Any:
        return getattr(self._manager.hook, hook)(**arguments)


def _wraps(implementation: pluggy.HookImpl) -> bool:
    return implementation.wrapper or implementation.hookwrapper


@functools.cache
def _all_entry_points() -> importlib_metadata.EntryPoints:
    return importlib_metadata.entry_points()


def entry_points(group: str = BACKENDS) -> dict[str, importlib_metadata.EntryPoint]:
    return {entry.name: entry for entry in _all_entry_points().select(group=group)}


def installed_plugins(group: str = BACKENDS) -> Plugins:
    return _installed(group, frozenset(os.environ.get(DISABLE, "").lower().replace(",", " ").split()))


@functools.cache
def _installed(group: str, disabled: frozenset[str]) -> Plugins:
    return Plugins({name: entry.load for name, entry in entry_points(group).items()}, disabled)


def python_note(plugin: str) -> str:
    """Empty unless this Python is too new for the plugin."""
    newest, running = NEWEST_PYTHON.get(plugin), sys.version_info[:2]
    if newest is None or running <= newest:
        return ""
    return "transcribe-{} needs an environment with Python {}.{}, and this is {}.{}. ".format(plugin, *newest, *running)


def install_hint(plugin: str) -> str:
    if not (command := INSTALL_COMMANDS.get(plugin)):
        return ""
    return f"{python_note(plugin)}Install transcribe-{plugin} from the project's folder with: {command}"
