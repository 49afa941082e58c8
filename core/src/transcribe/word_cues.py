"""Subtitles in a shape that the user dictates: lines are filled word by word, up to the given limits."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from transcribe.cues import LONGEST_PAUSE, Cue, make_cues, one_at_a_time, width
from transcribe.formats import END_UNDERLINE, SUBTITLES, UNDERLINE
from transcribe.options import CueLayout
from transcribe.results import Result, Segment, text_of

type Line = list[int]  # places in a segment's words


def format_laid_out(result: Result, format: str, layout: CueLayout) -> str:
    cues: list[Cue] = []
    for segment in result.segments:
        filled = (cue for lines in _fill(segment, layout) for cue in _show(segment, lines, layout.highlight_words))
        cues += [replace(cue, channel=segment.channel) for cue in filled] if segment.words else make_cues([segment])
    return SUBTITLES[format](one_at_a_time(cues))


def _fill(segment: Segment, layout: CueLayout) -> Iterator[list[Line]]:
    lines: list[Line] = []
    for at, word in enumerate(segment.words):
        if not lines:
            lines = [[at]]
            continue
        fits = width(_text(segment, [*lines[-1], at])) <= layout.max_line_width
        has_room = fits or len(lines) < layout.max_line_count
        follows_pause = 1000 * (word.start - segment.words[at - 1].end) > LONGEST_PAUSE
        if not has_room or follows_pause or at - lines[0][0] >= (layout.max_words_per_line or math.inf):
            yield lines
            lines = [[at]]
        elif fits:
            lines[-1].append(at)
        else:
            lines.append([at])
    if lines:
        yield lines


def _show(segment: Segment, lines: Sequence[Line], highlight: bool) -> Iterator[Cue]:
    """One cue, or with highlights one for each word."""
    places = [at for line in lines for at in line]
    times = [round(1000 * segment.words[at].start) for at in places] + [round(1000 * segment.words[places[-1]].end)]
    if not highlight:
        yield Cue(times[0], times[-1], tuple(_text(segment, line) for line in lines))
        return
    for spoken, (start, end) in zip(places, pairwise(times), strict=True):
        yield Cue(start, end, tuple(_underlined(segment, line, spoken) for line in lines))


def _text(segment: Segment, line: Line) -> str:
    return re.sub(r"\s+", " ", text_of(segment, line[0], line[-1] + 1))


def _underlined(segment: Segment, line: Line, spoken: int) -> str:
    text = _text(segment, line)
    if spoken not in line:
        return text
    end = len(_text(segment, [line[0], spoken]))
    start = end - len(_text(segment, [spoken]))
    return f"{text[:start]}{UNDERLINE}{text[start:end]}{END_UNDERLINE}{text[end:]}"
