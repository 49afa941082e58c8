"""Finds the installed plugins and calls their hooks, so that one broken plugin never affects another."""

import functools
import logging
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import importlib_metadata
import pluggy

from transcribe.backends import defaults, hookspecs
from transcribe.backends.device import BackendKind, Device
from transcribe.backends.offer import BackendOffer, Unavailable
from transcribe.backends.policy import GraphPolicy

logger = logging.getLogger(__name__)

ENTRY_POINTS = "transcribe.backends"
DISABLE = "TRANSCRIBE_DISABLE"


def _lists_devices(answer: object) -> bool:
    return isinstance(answer, Sequence) and all(isinstance(item, Device) for item in answer)


ANSWER_CHECKS: dict[str, Callable[[object], bool]] = {
    "transcribe_classify": lambda answer: isinstance(answer, BackendKind),
    "transcribe_probe_order": _lists_devices,
    "transcribe_build_scheduler": _lists_devices,
    "transcribe_graph_policy": lambda answer: isinstance(answer, GraphPolicy),
}


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


class Plugins:
    def __init__(self, loaders: Mapping[str, Callable[[], object]], disabled: Collection[str] = ()) -> None:
        """`loaders` holds, by name, a function that imports each plugin. A disabled one is not even imported."""
        self.disabled = frozenset(disabled)
        self._manager = pluggy.PluginManager("transcribe")
        self._manager.add_hookspecs(hookspecs)
        self._manager.register(defaults)
        self._failures: dict[str, Unavailable] = {}
        loaded: list[tuple[float, str, object]] = []
        for name, load in loaders.items():
            if name in self.disabled:
                self._failures[name] = Unavailable("it is switched off", f"Take it out of {DISABLE} to use it.")
                continue
            try:
                plugin = load()
                loaded.append((-float(getattr(plugin, "PRIORITY", 0)), name, plugin))
            except (Exception, SystemExit) as error:
                self._failures[name] = Unavailable(f"it failed to import ({describe(error)})", "Reinstall the plugin.")
        loaded.sort(key=lambda entry: entry[:2])
        self.names = [name for _, name, _ in loaded] + sorted(self._failures)
        for _, name, plugin in reversed(loaded):  # pluggy calls the last one registered first
            self._register(name, plugin)

    def _register(self, name: str, plugin: object) -> None:
        try:
            self._manager.register(plugin, name)
            self._manager.check_pending()
        except Exception as error:
            if self._manager.has_plugin(name):
                self._manager.unregister(name=name)
            self._failures[name] = Unavailable(
                f"its hooks are not valid ({error})", "Reinstall the plugin, from its latest release."
            )

    def offer(self, name: str) -> BackendOffer | Unavailable | None:
        """None if the plugin only sets policy."""
        if name in self._failures:
            return self._failures[name]
        answers = self._only(name, "transcribe_backends")()
        if answers and not isinstance(answers[0], BackendOffer | Unavailable):
            raise TypeError(f"transcribe_backends returned {answers[0]!r}")
        return answers[0] if answers else None

    def ask(self, hook: str, **arguments: object) -> Any:
        """The first sound answer to a policy hook. A plugin that raises or answers nonsense is passed over."""
        for implementation in reversed(getattr(self._manager.hook, hook).get_hookimpls()):
            try:
                answer = self._only(implementation.plugin_name, hook)(**arguments)
                if answer is not None and not ANSWER_CHECKS[hook](answer):
                    raise TypeError(f"it returned {answer!r}")
            except Exception as error:
                logger.warning("plugin %s failed in %s: %s", implementation.plugin_name, hook, describe(error))
                continue
            if answer is not None:
                return answer
        raise AssertionError(f"core has no default for {hook}")

    def _only(self, name: str, hook: str) -> Callable[..., Any]:
        others = [plugin for other, plugin in self._manager.list_name_plugin() if other != name]
        return self._manager.subset_hook_caller(hook, others)


def entry_points() -> dict[str, importlib_metadata.EntryPoint]:
    return {entry.name: entry for entry in importlib_metadata.entry_points(group=ENTRY_POINTS)}


def installed_plugins() -> Plugins:
    return _installed(frozenset(os.environ.get(DISABLE, "").lower().replace(",", " ").split()))


@functools.cache
def _installed(disabled: frozenset[str]) -> Plugins:
    return Plugins({name: entry.load for name, entry in entry_points().items()}, disabled)
