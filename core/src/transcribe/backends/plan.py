"""Decides which devices run each stage."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from transcribe.backends.device import BackendKind, Device
from transcribe.backends.install_hints import install_hint
from transcribe.backends.plugins import Plugins
from transcribe.errors import DeviceError

logger = logging.getLogger(__name__)

AUTO, CPU, CPU_AND_ACCELERATORS = "auto", "cpu", "cpu+accel"


@dataclass(frozen=True)
class BackendPlan:
    requested: str
    primary: Device
    primary_kind: BackendKind
    scheduler_list: tuple[Device, ...]

    def weight_owner(self, stage: str) -> Device:
        """The primary, unless an accelerator was named or claims the stage."""
        for device in self.scheduler_list:
            named = self.requested in (device.name, device.plugin)
            if device.kind is BackendKind.ACCEL and (named or stage in (device.stages or ())):
                return device
        return self.primary


def plugins_needed(requested: str) -> set[str] | None:
    """The plugins whose devices a request can use, or None for all."""
    return None if requested in (AUTO, CPU_AND_ACCELERATORS) else {requested.partition(":")[0], CPU}


class Planner:
    """Plans the stages of one model. Each device is started at most once, and each warning is given once."""

    def __init__(
        self, requested: str, devices: Sequence[Device], plugins: Plugins, start: Callable[[Device], object]
    ) -> None:
        self._requested, self._devices, self._plugins, self._start = requested, devices, plugins, start
        self._problems: dict[Device, str | None] = {}
        self._named = None if requested in (AUTO, CPU, CPU_AND_ACCELERATORS) else self._require(requested)
        self._cpu = self._require(CPU)
        if requested == AUTO:
            for device in devices:
                if not device.usable and device.type is None:
                    logger.warning("passing over %s: %s", device, device.reason)

    def plan(self, stage: str) -> BackendPlan:
        available = [d for d in self._devices if d.automatic and d.serves(stage) and d.type is not None]
        chosen = self._named if self._named and self._named.serves(stage) else None
        if self._requested == AUTO:
            chosen = next(filter(self._starts, self._probe_order(available)), None)
        accelerators = []
        if self._requested in (AUTO, CPU_AND_ACCELERATORS):
            accelerators = [d for d in available if d.kind is BackendKind.ACCEL and d != chosen and self._starts(d)]
        answer = self._plugins.ask(
            "transcribe_build_scheduler",
            stage=stage,
            requested=self._requested,
            chosen=chosen,
            accelerators=accelerators,
            cpu=self._cpu,
        )
        listed = (*dict.fromkeys(d for d in answer if d != self._cpu and self._starts(d)), self._cpu)
        primary = next(device for device in listed if device.kind is not BackendKind.ACCEL)
        return BackendPlan(self._requested, primary, primary.kind, listed)

    def _probe_order(self, devices: Sequence[Device]) -> list[Device]:
        real = [device for device in devices if device.kind is not BackendKind.UNKNOWN]
        return list(self._plugins.ask("transcribe_probe_order", devices=real))

    def _problem(self, device: Device) -> str | None:
        if device not in self._problems:
            self._problems[device] = device.reason
            if device.usable:
                try:
                    self._start(device)
                except Exception as error:
                    self._problems[device] = f"it failed to start ({error})."
        return self._problems[device]

    def _starts(self, device: Device) -> bool:
        is_new = device not in self._problems
        if (problem := self._problem(device)) and is_new:
            logger.warning("passing over %s: %s", device, problem)
        return problem is None

    def _require(self, name: str) -> Device:
        """The device of this name, or the best of the plugin of this name. There is never a fallback."""
        plugin = name.partition(":")[0]
        own = [device for device in self._devices if device.plugin == plugin]
        matches = [device for device in own if device.name == name or (device.name == plugin and not device.usable)]
        if not matches and name == plugin:
            automatic = [device for device in own if device.automatic]
            matches = sorted([*self._probe_order(automatic), *automatic], key=lambda device: not device.usable)
        if matches and not (problem := self._problem(matches[0])):
            return matches[0]
        if not own:
            installed = ", ".join(self._plugins.names) or "none"
            problem = f"no plugin provides it.\nInstalled: {installed}. {install_hint(plugin)}"
        elif not matches:
            problem = f"name one of {', '.join(map(str, own))}."
        raise DeviceError(f'device "{name}" is not available: {problem}'.strip())
