"""Decides which devices run each stage."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from transcribe.backends.device import BackendKind, Device
from transcribe.backends.placement import Placement, Rule
from transcribe.backends.plugins import INSTALL_COMMANDS, Plugins, install_hint
from transcribe.errors import DeviceError, suggestion
from transcribe.ggml import OPS

logger = logging.getLogger(__name__)

AUTO, CPU, CPU_AND_ACCELERATORS = "auto", "cpu", "cpu+accel"


@dataclass(frozen=True)
class BackendPlan:
    requested: str
    primary: Device
    primary_kind: BackendKind
    scheduler_list: tuple[Device, ...]
    permitted: Mapping[str, tuple[Device, ...]] = field(default_factory=dict, hash=False)  # for ops that are limited

    @property
    def compiles(self) -> bool:
        return any(device.compiles for device in self.scheduler_list)

    def weight_owner(self, stage: str, op: str = "mul_mat") -> Device:
        """The primary, unless an accelerator was named or claims the stage, or the op was placed elsewhere."""

        def claims(device: Device) -> bool:
            return self.requested in (device.name, device.plugin) or stage in (device.stages or ())

        accelerators = [device for device in self.scheduler_list if device.kind is BackendKind.ACCEL]
        return self.device_for(op, *filter(claims, accelerators))

    def cache_owner(self) -> Device:
        """Attention caches lie where they are read, if they may be written there."""
        reader = self.device_for("flash_attn_ext")
        return self.device_for("set_rows", reader)

    def device_for(self, op: str, *preferred: Device) -> Device:
        permitted = self.permitted.get(op, self.scheduler_list)
        others = sorted(permitted, key=lambda device: device.kind is BackendKind.ACCEL)
        return next(device for device in (*preferred, self.primary, *others) if device in permitted)


def plugins_needed(requested: str, placement: Placement) -> set[str] | None:
    """The plugins whose devices a request can use, or None for all."""
    return None if requested in (AUTO, CPU_AND_ACCELERATORS) else {requested.partition(":")[0], CPU, *placement.plugins}


class Planner:
    """Plans the stages of one model. Each device is started at most once, and each warning is given once."""

    def __init__(
        self,
        requested: str,
        devices: Sequence[Device],
        plugins: Plugins,
        start: Callable[[Device], object],
        placement: Placement | None = None,
    ) -> None:
        self._requested, self._devices, self._plugins, self._start = requested, devices, plugins, start
        self._placement = placement or Placement()
        self._problems: dict[Device, str | None] = {}
        self._named = None if requested in (AUTO, CPU, CPU_AND_ACCELERATORS) else self._require(requested)
        self._cpu = self._require(CPU)
        for rule in self._placement.rules:
            if not rule.avoids:
                self._require(rule.device)
            elif not any(map(rule.names, devices)) and rule.plugin not in INSTALL_COMMANDS:
                raise DeviceError(f'cannot honour {rule}: there is no device "{rule.device}". See: transcribe devices')
        if requested == AUTO:
            for device in devices:
                if not device.usable and device.type is None and device.plugin not in plugins.disabled:
                    logger.warning("passing over %s: %s", device, device.reason)

    def plan(self, stage: str, *, is_helper: bool = False, shapes_vary: bool = False) -> BackendPlan:
        rule = self._placement.for_stage(stage, is_helper)
        if rule and not rule.avoids:
            requested = rule.device
            listed = self._ending_in_cpu([self._pinned(rule, stage)])
        else:
            requested = self._requested
            listed = self._choose(stage, is_helper, rule, shapes_vary)
        primary = next(device for device in listed if device.kind is not BackendKind.ACCEL)
        permitted = self._permitted(stage, is_helper, listed)
        everyone = self._ending_in_cpu(chain(listed, *permitted.values()))
        limits = {op: devices for op, devices in permitted.items() if len(devices) < len(everyone)}
        return BackendPlan(requested, primary, primary.kind, everyone, limits)

    def verdicts(self, plans: Mapping[str, BackendPlan]) -> dict[str, str]:
        """By name: why each device was taken or passed over, and which plugins were left closed."""
        verdicts = {device.name: self._verdict(device, plans) for device in self._devices}
        if (needed := plugins_needed(self._requested, self._placement)) is not None:
            closed = f"not opened: the device asked for is {self._requested}"
            verdicts |= dict.fromkeys((name for name in self._plugins.names if name not in needed), closed)
        return verdicts

    def _verdict(self, device: Device, plans: Mapping[str, BackendPlan]) -> str:
        rules = [rule for rule in self._placement.rules if rule.names(device)]
        if stages := [stage for stage, plan in plans.items() if device in plan.scheduler_list]:
            if pins := [str(rule) for rule in rules if not rule.avoids]:
                why = f"placed by {', '.join(pins)}"
            elif device == self._named or (device == self._cpu and self._requested == CPU):
                why = "it was asked for"
            elif device == self._cpu:
                why = "it runs whatever no other device takes"
            elif device.kind is BackendKind.ACCEL:
                why = "accelerators join, though they get no weights unless they are named"
            else:
                why = "it is the first in the probe order that starts"
            return f"taken for {', '.join(stages)}: {why}"
        if problem := self._problems.get(device, device.reason):
            return f"passed over: {problem}"
        if rules:
            return f"passed over: placement has {', '.join(map(str, rules))}"
        if not device.automatic:
            return "passed over: it is used only when named in full"
        if self._requested != AUTO:
            return f"passed over: the device asked for is {self._requested}"
        if device.compiles and not any(plan.compiles for plan in plans.values()):
            return "passed over: another device comes first, or this model has too many shapes to compile each"
        return "passed over: another device comes first for each stage that it could run"

    def _ending_in_cpu(self, devices: Iterable[Device]) -> tuple[Device, ...]:
        return (*dict.fromkeys(device for device in devices if device != self._cpu), self._cpu)

    def _choose(self, stage: str, is_helper: bool, avoided: Rule | None, shapes_vary: bool) -> tuple[Device, ...]:
        serving = [device for device in self._devices if device.serves(stage)]
        if avoided:
            serving = [device for device in serving if not avoided.names(device)]
        available = [device for device in serving if device.automatic and device.type is not None]
        if shapes_vary:
            available = [device for device in available if not device.compiles]
        chosen = self._named if self._named in serving else None
        if self._requested == AUTO:
            chosen = next(filter(self._starts, self._probe_order(available)), None)
        accelerators = []
        if self._requested in (AUTO, CPU_AND_ACCELERATORS):
            others = [device for device in available if device.kind is BackendKind.ACCEL and device != chosen]
            accelerators = list(filter(self._starts, others))
        answer = self._plugins.ask(
            "transcribe_build_scheduler",
            stage=stage,
            is_helper=is_helper,
            requested=self._requested,
            chosen=chosen,
            accelerators=accelerators,
            cpu=self._cpu,
        )
        return self._ending_in_cpu(filter(self._starts, answer))

    def _permitted(self, stage: str, is_helper: bool, listed: Sequence[Device]) -> dict[str, tuple[Device, ...]]:
        """Who may run each op. A device that joins only through a pin gets nothing else."""
        permitted = dict.fromkeys(OPS, tuple(listed))
        for op in OPS:
            if rule := self._placement.for_op(stage, is_helper, op):
                left = tuple(device for device in listed if not rule.names(device))
                permitted[op] = left if rule.avoids else (self._pinned(rule, stage),)
                if not permitted[op]:
                    raise DeviceError(f"cannot honour {rule}: the {stage} has no other device. Name one for it.")
        if not self._placement.for_op(stage, is_helper, "set_rows"):  # the caches go with attention
            permitted["set_rows"] = tuple(dict.fromkeys((*permitted["flash_attn_ext"], *listed)))
        return permitted

    def _pinned(self, rule: Rule, stage: str) -> Device:
        if not (device := self._require(rule.device)).serves(stage):
            own = sorted(device.stages or ())
            raise DeviceError(
                f"cannot honour {rule}: {device} runs only the {' and '.join(own)}, and not the {stage}.\n"
                f"Limit the rule to a stage, as in {own[0]}={rule.device} or {own[0]}.mul_mat={rule.device}"
            )
        return device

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
        automatic = [device for device in self._devices if device.plugin == name and device.automatic]
        device = find_named(name, self._devices, self._plugins.names, [*self._probe_order(automatic), *automatic])
        if problem := self._problem(device):
            raise _unavailable(name, problem)
        return device


def find_named(
    name: str, devices: Sequence[Device], installed: Sequence[str], ranked: Sequence[Device] | None = None
) -> Device:
    """A plugin's name stands for the first usable one of `ranked`, by default all of its devices."""
    plugin = name.partition(":")[0]
    own = [device for device in devices if device.plugin == plugin]
    matches = [device for device in own if device.name == name or (device.name == plugin and not device.usable)]
    if not matches and name == plugin:
        matches = sorted(own if ranked is None else ranked, key=lambda device: not device.usable)
    if not own:
        listed = ", ".join(installed) or "none"
        known = {*installed, *INSTALL_COMMANDS, AUTO, CPU_AND_ACCELERATORS}
        meant = "" if plugin in known else suggestion(plugin, known)
        raise _unavailable(name, f"no plugin provides it.{meant}\nInstalled: {listed}. {install_hint(plugin)}")
    if not matches:
        raise _unavailable(name, f"name one of {', '.join(map(str, own))}.")
    if matches[0].reason:
        raise _unavailable(name, matches[0].reason)
    return matches[0]


def _unavailable(name: str, problem: str) -> DeviceError:
    return DeviceError(f'device "{name}" is not available: {problem}'.strip())
