"""Results in the shapes that OpenAI gives them."""

import json
import math
import zlib
from collections.abc import Sequence
from typing import Any

from starlette.responses import JSONResponse, PlainTextResponse, Response

from transcribe.formats import SUBTITLES, format_result
from transcribe.languages import NAMES, needs_space
from transcribe.results import Result, Segment
from transcribe.server.fields import Asked

type Json = dict[str, Any]


def whole_reply(result: Result, asked: Asked) -> Response:
    if asked.format in SUBTITLES:
        return PlainTextResponse(format_result(result, asked.format))
    if asked.format == "text":
        return PlainTextResponse(f"{result.text}\n")
    body: Json = {"text": result.text, "usage": {"type": "duration", "seconds": math.ceil(result.duration)}}
    if asked.format == "verbose_json":
        code = "en" if asked.options["task"] == "translate" else result.language or "unknown"
        language = NAMES.get(code, code).lower()
        body |= {"task": asked.options["task"], "language": language, "duration": result.duration}
        body |= _times(result.segments, 0, asked)
    return JSONResponse(body | _subtitles(result, asked))


def delta_event(segment: Segment, number: int, before: str, asked: Asked) -> Json:
    """The deltas add up to the whole text."""
    space = " " if before and needs_space(before, segment.text) else ""
    times = _times([segment], number, asked) if asked.format == "verbose_json" else {}
    return {"type": "transcript.text.delta", "delta": space + segment.text, **times}


def done_event(result: Result, asked: Asked) -> Json:
    return {"type": "transcript.text.done", "text": result.text, **_subtitles(result, asked)}


def encode_event(event: Json) -> bytes:
    return f"data: {json.dumps(event)}\n\n".encode()


def subtitles_of(result: Result) -> Json:
    return {"subtitles": {format: format_result(result, format) for format in sorted(SUBTITLES)}}


def words_of(segments: Sequence[Segment]) -> list[Json]:
    return [{"word": word.text, "start": word.start, "end": word.end} for s in segments for word in s.words]


def _subtitles(result: Result, asked: Asked) -> Json:
    return subtitles_of(result) if asked.subtitles else {}


def _times(segments: Sequence[Segment], first: int, asked: Asked) -> Json:
    times: Json = {"words": words_of(segments)} if "word" in asked.granularities else {}
    if "segment" in asked.granularities:
        times["segments"] = [_segment(segment, number, asked) for number, segment in enumerate(segments, first)]
    return times


def _segment(segment: Segment, number: int, asked: Asked) -> Json:
    data = segment.text.encode()
    return {
        "id": number,
        "seek": round(100 * segment.start),
        "start": segment.start,
        "end": segment.end,
        "text": " " * needs_space(segment.text, segment.text) + segment.text,
        "temperature": asked.options["temperature"],
        "avg_logprob": math.log(max(segment.probability, 1e-30)),
        "compression_ratio": len(data) / len(zlib.compress(data)),
        # Clients require these two. We keep no tokens, and text without speech under it has been dropped already.
        "tokens": [],
        "no_speech_prob": 0.0,
    }
