"""The fields of a request, as OpenAI names them."""

from dataclasses import dataclass
from typing import Any

from starlette.datastructures import ImmutableMultiDict

from transcribe.server.errors import ApiError
from transcribe.server.service import ALIAS

type Fields = ImmutableMultiDict[str, Any]

FORMATS = ("json", "text", "srt", "vtt", "verbose_json")


@dataclass(frozen=True)
class Asked:
    options: dict[str, Any]
    format: str
    granularities: frozenset[str]
    stream: bool
    subtitles: bool  # whether the last event is to have them


def read_fields(fields: Fields, task: str, served: str) -> Asked:
    """Nothing but what is named here reaches the model, so a request can name no file."""
    if (model := text(fields, "model")) not in (None, ALIAS, served):
        message = f'the model "{model:.80}" is not served here. Use "{served}" or "{ALIAS}".'
        raise ApiError(404, message, "model", "model_not_found")
    format = _choices(fields, "response_format", FORMATS, "json")[-1]
    stream = _choices(fields, "stream", ("true", "false"), "false")[-1] == "true"
    granularities = frozenset(_choices(fields, "timestamp_granularities", ("word", "segment"), "segment"))
    if "word" in granularities and format != "verbose_json":
        raise ApiError(400, "word times need the response_format verbose_json", "timestamp_granularities")
    if stream and format in ("srt", "vtt"):
        raise ApiError(400, f"{format} cannot be streamed. Add include[]=subtitles to a stream of json.", "stream")
    subtitles = "subtitles" in _choices(fields, "include", ("subtitles",), "")
    options = {
        "task": task,
        "language": text(fields, "language"),
        "initial_prompt": text(fields, "prompt"),
        "temperature": number(fields, "temperature", 0),
        "word_timestamps": "word" in granularities or subtitles or format in ("srt", "vtt"),
    }
    return Asked(options, format, granularities, stream, subtitles)


def text(fields: Fields, name: str) -> str | None:
    if not isinstance(value := fields.get(name), str | None):
        raise ApiError(400, f"{name} must be text, and not a file", name)
    return value or None


def number(fields: Fields, name: str, default: float) -> float:
    try:
        return float(text(fields, name) or default)
    except ValueError:
        raise ApiError(400, f"{name} must be a number", name) from None


def _choices(fields: Fields, name: str, allowed: tuple[str, ...], default: str) -> list[str]:
    values = [str(value).lower() for key in (name, f"{name}[]") for value in fields.getlist(key) if value]
    if wrong := [value for value in values if value not in allowed]:
        raise ApiError(
            400, f'{name} cannot be "{wrong[0]:.80}". Choose from: {", ".join(allowed)}', name, "invalid_value"
        )
    return values or [default]
