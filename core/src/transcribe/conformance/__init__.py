"""Checks that a device computes what our models ask of it. docs/plugins.md describes the checks."""

from dataclasses import dataclass

from transcribe.errors import DeviceError, OptionError, unknown_choice

PASSED, DECLINED = "passed", "declined"
LIFECYCLE, MODEL = "lifecycle", "model"
TIME_LIMIT = 120.0  # seconds, for one case
SHOWN = 5  # faults

_EXAMINER = f"{__name__}.examiner"


@dataclass(frozen=True)
class Outcome:
    device: str
    check: str  # an op, LIFECYCLE or MODEL
    seed: int
    passed: int  # cases
    declined: int
    wrong: tuple[str, ...]  # each case with its fault

    def __str__(self) -> str:
        if not self.wrong:
            return f"{self.check}: {self.passed} passed, {self.declined} declined"
        more = [f"and {len(self.wrong) - SHOWN} more"] * (len(self.wrong) > SHOWN)
        again = f"To repeat this: transcribe check {self.device} --op {self.check} --seed {self.seed}"
        return "\n".join([*self.wrong[:SHOWN], *more, again])


def all_checks() -> tuple[str, ...]:
    from transcribe.ggml import OPS

    return (*OPS, LIFECYCLE, MODEL)


def find_device(name: str, limit: float = TIME_LIMIT) -> str:
    """The full name of the device that `name` stands for, once it is seen to start."""
    from transcribe.backends.child import run_child

    reports, ending = run_child(_EXAMINER, name.strip().lower(), limit=limit)
    found, problem = reports[0] if reports else (None, f'device "{name}" {ending} as it started')
    if not found:
        raise DeviceError(problem)
    return str(found)


def run_check(device: str, check: str, seed: int = 0, limit: float = TIME_LIMIT) -> Outcome:
    """Runs in a process of its own. A crash or a hang is one wrong case, and ends this check."""
    from transcribe.backends.child import run_child

    if check not in all_checks():
        raise OptionError(unknown_choice("check", check, all_checks()))
    reports, ending = run_child(_EXAMINER, device, check, seed, limit=limit)
    if ending or len(reports) % 2:
        reports += [*[check] * (1 - len(reports) % 2), f"it {ending or 'exited'}"]
    cases, verdicts = reports[::2], reports[1::2]
    wrong = (f"{case}: {v}" for case, v in zip(cases, verdicts, strict=True) if v not in (PASSED, DECLINED))
    return Outcome(device, check, seed, verdicts.count(PASSED), verdicts.count(DECLINED), tuple(wrong))
