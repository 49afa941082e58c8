"""Results as the text of a file. What was said stays text in each: never markup, and never a formula."""

import html
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict

from transcribe.cues import Cue, make_cues
from transcribe.errors import OptionError, unknown_choice
from transcribe.results import Result, Segment

WORD_JOINER = "\u2060"  # invisible
# Around a word in a cue's line. They count as white space, so they are never left in the text itself.
UNDERLINE, END_UNDERLINE = "\x1c", "\x1d"


def text_line(segment: Segment) -> str:
    return f"{_one_line(segment.text)}\n"


def _to_text(result: Result) -> str:
    return "".join(map(text_line, result.segments))


def _to_json(result: Result) -> str:
    return json.dumps(asdict(result), ensure_ascii=False) + "\n"


def _to_srt(cues: Sequence[Cue]) -> str:
    def escape(line: str) -> str:
        """SRT has no escapes, so what a player would take for a tag, a style or a time is broken up."""
        return re.sub(r"<(?=[\w/])|\{(?=\\|\w:)|--(?=>)", rf"\g<0>{WORD_JOINER}", line)

    return "".join(f"{number}\n{_block(cue, ',', escape)}" for number, cue in enumerate(cues, 1))


def _to_vtt(cues: Sequence[Cue]) -> str:
    blocks = (_block(cue, ".", lambda line: html.escape(line, quote=False)) for cue in cues)
    return "WEBVTT\n\n" + "".join(blocks)


def _to_tsv(result: Result) -> str:
    def cell(text: str) -> str:
        """A spreadsheet takes the quotes off a cell before it looks for a formula."""
        return f"'{text}" if text.startswith(tuple('=+-@"＝＋－＠')) else text  # noqa: RUF001

    rows = (f"{round(1000 * s.start)}\t{round(1000 * s.end)}\t{cell(_one_line(s.text))}\n" for s in result.segments)
    return "start\tend\ttext\n" + "".join(rows)


def _block(cue: Cue, decimal_mark: str, escape: Callable[[str], str]) -> str:
    start, end = (
        f"{time // 3600000:02}:{time // 60000 % 60:02}:{time // 1000 % 60:02}{decimal_mark}{time % 1000:03}"
        for time in (cue.start, cue.end)
    )
    lines = (escape(line).replace(UNDERLINE, "<u>").replace(END_UNDERLINE, "</u>") for line in cue.lines)
    return "\n".join([f"{start} --> {end}", *lines, "\n"])


def _one_line(text: str) -> str:
    return " ".join(text.split())


DOCUMENTS = {"txt": _to_text, "json": _to_json, "tsv": _to_tsv}
SUBTITLES = {"srt": _to_srt, "vtt": _to_vtt}
FORMATS = ("txt", "json", "srt", "vtt", "tsv")


def format_result(result: Result, format: str) -> str:
    """Subtitles follow word times if the result has them. Otherwise a segment's time is shared out by length."""
    if format not in FORMATS:
        raise OptionError(unknown_choice("format", format, FORMATS))
    return SUBTITLES[format](make_cues(result.segments)) if format in SUBTITLES else DOCUMENTS[format](result)
