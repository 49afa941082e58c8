"""The user's rules for what runs where."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from transcribe.backends.device import Device
from transcribe.errors import OptionError, suggestion
from transcribe.ggml import OPS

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
    """The most specific rule counts: STAGE.OP, then OP, then STAGE, then `all`.

    A rule that names no stage is not about a helper, such as the voice detector.
    """

    def __init__(self, rules: Mapping[str, str] | None = None) -> None:
        if not isinstance(rules, Mapping | None):
            raise OptionError(f'placement must be a mapping such as {{"mul_mat": "cpu"}}, not {rules!r}')
        parsed = [_parse(target, device) for target, device in (rules or {}).items()]
        self._rules = {rule.target: rule for rule in parsed}

    @property
    def plugins(self) -> set[str]:
        return {rule.plugin for rule in self._rules.values()}

    @property
    def rules(self) -> list[Rule]:
        return list(self._rules.values())

    def check(self, stages: Collection[str]) -> None:
        targets = (*OPS, *stages, ALL, *(f"{stage}.{op}" for stage in stages for op in OPS))
        for name in self._rules:
            if name not in targets:
                raise OptionError(
                    f"cannot place {name!r}.{suggestion(name, targets)} Name an op, a stage, STAGE.OP or {ALL}.\n"
                    f"Stages: {', '.join(stages)}\nOps: {', '.join(OPS)}"
                )

    def for_stage(self, stage: str, is_helper: bool) -> Rule | None:
        return self._rules.get(stage) or (None if is_helper else self._rules.get(ALL))

    def for_op(self, stage: str, is_helper: bool, op: str) -> Rule | None:
        """A stage's own rule lets the CPU take what the device declines, and so binds no op unless it bans the CPU."""
        if f"{stage}.{op}" in self._rules:
            return self._rules[f"{stage}.{op}"]
        if op in self._rules and not is_helper:
            return self._rules[op]
        rule = self.for_stage(stage, is_helper)
        return rule if rule and (rule.target == ALL or rule.avoids) else None


def _parse(target: object, device: object) -> Rule:
    name = str(target).strip().lower()
    place = device.strip().lower() if isinstance(device, str) else ""
    if not place.removeprefix(NOT):
        raise OptionError(f"{name} must be placed on a device, or on {NOT}DEVICE, and not on {device!r}")
    return Rule(name, place.removeprefix(NOT), place.startswith(NOT))
