"""Values on the command line that are more than a word or a number."""

import re

import click

from transcribe.errors import unknown_choice
from transcribe.formats import FORMATS


def seconds(text: str | float) -> float:
    """90, 1:30 or 0:01:30.5"""
    if not re.fullmatch(r"(\d+:){0,2}\d*[.,]?\d+", text := str(text).strip()):
        raise ValueError(f"{text!r} is not a time such as 90, 1:30 or 1:02:03.5")
    return sum(float(part) * 60.0**place for place, part in enumerate(reversed(text.replace(",", ".").split(":"))))


def heads(text: str) -> int | list[tuple[int, ...]]:
    """3, or 4.2,5.1"""
    if not re.fullmatch(r"\d+|\d+\.\d+(,\d+\.\d+)*", text):
        raise ValueError(f"{text!r} is neither a number of layers nor LAYER.HEAD pairs such as 4.2,5.1")
    return int(text) if text.isdigit() else [tuple(map(int, pair.split("."))) for pair in text.split(",")]


def formats(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    names = [name.strip().lower() for value in values for name in value.split(",")]
    if unknown := [name for name in names if name not in (*FORMATS, "all")]:
        raise click.BadParameter(unknown_choice("format", unknown[0], (*FORMATS, "all")))
    return list(FORMATS if "all" in names else dict.fromkeys(names))


def placement(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """mul_mat=vulkan, or several such with commas between them."""
    rules: dict[str, str] = {}
    for rule in (rule for value in values for rule in value.lower().split(",")):
        target, equals, device = (part.strip() for part in rule.partition("="))
        if not equals:
            raise click.BadParameter(f"{rule!r} is not WHAT=DEVICE, such as mul_mat=cpu")
        if rules.setdefault(target, device) != device:
            raise click.BadParameter(f"{target} is placed twice: on {rules[target]} and on {device}")
    return rules
