"""Tells the user what runs where, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from transcribe.backends.device import Device
from transcribe.backends.stages import Runtime, Stage
from transcribe.ggml import DType, Profile
from transcribe.tables import table

INDENT = "  "


def explain_runtime(runtime: Runtime) -> str:
    devices = f"devices\n{table(list(runtime.verdicts().items()), INDENT)}"
    stages = sorted(runtime.stages.values(), key=lambda stage: not stage.is_helper)
    return "\n\n".join([devices, *("\n".join(_stage(stage)) for stage in stages)])


def _stage(stage: Stage) -> Iterator[str]:
    plan = stage.plan
    yield f"{stage.name}: {' then '.join(map(str, plan.scheduler_list))}; weights on {stage.owner('mul_mat')}"
    choices = (f"{name}={_as_text(value)}" for name, value in asdict(stage.policy).items())
    yield f"{INDENT}policy: {', '.join(choices)}"
    for devices in dict.fromkeys(plan.permitted.values()):
        ops = [op for op, permitted in plan.permitted.items() if permitted == devices]
        yield f"{INDENT}only on {' or '.join(map(str, devices))}: {', '.join(ops)}"
    if stage.profile and stage.profile.splits:
        yield from _work(stage.profile, plan.scheduler_list)


def _as_text(value: object) -> str:
    return value.name.lower() if isinstance(value, DType) else str(value)


def _work(profile: Profile, devices: Sequence[Device]) -> Iterator[str]:
    runs, fewest, most = profile.splits.total(), min(profile.splits), max(profile.splits)
    yield f"{INDENT}graph runs: {runs}; splits in each: {most if fewest == most else f'{fewest} to {most}'}"
    costs = sorted(dict(profile.costs).items(), key=lambda item: -item[1].seconds)
    rows = [
        (op or "(whole splits)", devices[at], cost.nodes or "", 1000 * cost.seconds or "") for (op, at), cost in costs
    ]
    yield table([("op", "device", "nodes", "ms"), *rows], INDENT)
    for (op, at), operands in dict(profile.declined).items():
        yield f"{INDENT}{devices[at]} declined {op}({operands})"
