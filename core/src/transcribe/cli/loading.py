"""The flags that choose a model and its device, for every command that loads one."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import click

from transcribe.cli import arguments
from transcribe.cli.allocator import return_freed_memory
from transcribe.cli.console import say
from transcribe.options import DEFAULT_MODEL

if TYPE_CHECKING:
    from transcribe.model import Model

NAMES = ("model", "device", "placement", "weights", "exact", "low_memory", "batch_size", "threads", "explain")
FLAGS = (
    click.option(
        "-m", "--model", help=f"A short name, hub id, folder, .gguf or whisper.cpp .bin.  [default: {DEFAULT_MODEL}]"
    ),
    click.option("-d", "--device", help="auto, cpu, cpu+accel, or a name from `transcribe devices`."),
    click.option(
        "--place",
        "placement",
        multiple=True,
        metavar="WHAT=DEVICE",
        callback=arguments.placement,
        help="Put an op, a stage or all on a device, or with WHAT=not:DEVICE keep it off one.",
    ),
    click.option("--weights", help="auto, float32, int8, int5 or int4."),
    click.option("--exact", is_flag=True, help="Encode all of a short window's padding. It is slower."),
    click.option(
        "--low-memory",
        is_flag=True,
        help="Use less memory, and more time on long recordings.",
    ),
    click.option("--batch-size", type=int, help="Windows that are decoded together. Fewer need less memory."),
    click.option("--threads", type=int, help="[default: the physical cores]"),
)


def options[F: Callable[..., object]](command: F) -> F:
    for flag in reversed(FLAGS):
        command = flag(command)
    return command


def split(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments for `load`, and the rest. What was not given is left out, so that the library's default holds."""
    rest = {name: value for name, value in given.items() if value is not None}
    if rest.get("low_memory"):
        return_freed_memory(128 << 10)
    return {name: rest.pop(name) for name in NAMES if name in rest}, rest


def announce_devices(model: Model) -> None:
    from transcribe.models.vad import VAD_STAGE

    used = dict.fromkeys(
        device
        for stage, plan in model.plans.items()
        if stage != VAD_STAGE
        for device in (plan.weight_owner(stage), plan.primary, *map(plan.device_for, plan.permitted))
    )
    say("Using " + ", and ".join(f"{device}: {device.description}" for device in used))
