"""The user's rules for what runs where."""

from collections.abc import Mapping
from dataclasses import dataclass

from transcribe.backends.device import Device
from transcribe.errors import OptionError, suggestion
from transcribe.ggml import OPS

STAGES = ("vad", "encoder", "decoder")
NETWORK = ("encoder", "decoder")  # what a rule that names no stage is about
ALL, NOT = "all", "not:"


@dataclass(frozen=True)
class Rule:
    target: str
    device: str  # a plugin or one device
    avoids: bool

    @property
    def plugin(self) -> str:
        return self.device.partition(":")[0]

    def names(self, device: Device) -> bool:
        return self.device in (device.name, device.plugin)

    def __str__(self) -> str:
        return f"{self.target}={NOT * self.avoids}{self.device}"


class Placement:
    """The most specific rule counts: STAGE.OP, then OP, then STAGE, then `all`."""

    def __init__(self, rules: Mapping[str, str] | None = None) -> None:
        if not isinstance(rules, Mapping | None):
            raise OptionError(f'placement must be a mapping such as {{"mul_mat": "cpu"}}, not {rules!r}')
        self._rules = {rule.target: rule for rule in (_parse(*item) for item in (rules or {}).items())}

    @property
    def plugins(self) -> set[str]:
        return {rule.plugin for rule in self._rules.values()}

    @property
    def rules(self) -> list[Rule]:
        return list(self._rules.values())

    def for_stage(self, stage: str) -> Rule | None:
        return self._rules.get(stage) or (self._rules.get(ALL) if stage in NETWORK else None)

    def for_op(self, stage: str, op: str) -> Rule | None:
        """A stage's own rule lets the CPU take what the device declines, and so binds no op unless it bans the CPU."""
        if rule := self._rules.get(f"{stage}.{op}") or (self._rules.get(op) if stage in NETWORK else None):
            return rule
        rule = self.for_stage(stage)
        return rule if rule and (rule.target == ALL or rule.avoids) else None


def _parse(target: object, device: object) -> Rule:
    name, place = str(target).strip().lower(), device.strip().lower() if isinstance(device, str) else ""
    stage, dot, op = name.rpartition(".")
    if not (stage in STAGES and op in OPS if dot else name in (*OPS, *STAGES, ALL)):
        targets = (*OPS, *STAGES, ALL, *(f"{stage}.{op}" for stage in STAGES for op in OPS))
        raise OptionError(
            f"cannot place {target!r}.{suggestion(name, targets)} Name an op, a stage, STAGE.OP or {ALL}.\n"
            f"Stages: {', '.join(STAGES)}\nOps: {', '.join(OPS)}"
        )
    if not place.removeprefix(NOT):
        raise OptionError(f"{name} must be placed on a device, or on {NOT}DEVICE, and not on {device!r}")
    return Rule(name, place.removeprefix(NOT), place.startswith(NOT))
