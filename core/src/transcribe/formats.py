"""Results as the text of a file."""

import json
from collections.abc import Callable
from dataclasses import asdict

from transcribe.results import Result


def to_text(result: Result) -> str:
    return "".join(f"{segment.text}\n" for segment in result.segments)


def to_json(result: Result) -> str:
    return json.dumps(asdict(result), ensure_ascii=False) + "\n"


FORMATS: dict[str, Callable[[Result], str]] = {"txt": to_text, "json": to_json}
