"""Breaks segments into subtitles that can be read in the time that they are shown."""

import heapq
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, zip_longest

from transcribe.languages import is_unspaced, needs_space
from transcribe.results import Segment

LINE_WIDTH = 42  # columns, of which a Chinese or Japanese character takes two
LONGEST, SHORTEST = 7000, 1000  # milliseconds; a short cue stays up for longer only if the next leaves room
LONGEST_PAUSE = 1500  # inside a cue
MOST_UNITS = 200  # weighed against each other at once
BREAK_AFTER = {".?!。？！؟।": 3.0, ";:…—；：": 2.0, ",、，،": 1.5}  # noqa: RUF001


@dataclass(frozen=True)
class Cue:
    start: int  # milliseconds
    end: int
    lines: tuple[str, ...]
    channel: int | None = None


@dataclass(frozen=True)
class Unit:
    """Text that is never broken, with the space before it if it has one."""

    text: str
    start: int
    end: int


def make_cues(segments: Sequence[Segment]) -> list[Cue]:
    """Cues overlap only where two channels speak at once."""
    channels = dict.fromkeys(segment.channel for segment in segments)
    cues = list(heapq.merge(*(_cues_of(channel, segments) for channel in channels), key=lambda cue: cue.start))
    shown: list[Cue] = []
    for cue, following in zip_longest(cues, cues[1:]):
        end = max(cue.end, cue.start + SHORTEST)
        if following:
            end = min(end, following.start if following.channel == cue.channel else max(following.start, cue.end))
        shown.append(replace(cue, end=min(end, cue.start + LONGEST)))
    return one_at_a_time(shown)


def one_at_a_time(cues: Iterable[Cue]) -> list[Cue]:
    """On each channel, and in order of time."""
    ends: dict[int | None, int] = {}
    shown = []
    for cue in cues:
        start = max(cue.start, ends.get(cue.channel, 0))
        ends[cue.channel] = max(cue.end, start + 1)
        shown.append(replace(cue, start=start, end=ends[cue.channel]))
    return sorted(shown, key=lambda cue: cue.start)


def width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _cues_of(channel: int | None, segments: Sequence[Segment]) -> Iterator[Cue]:
    for passage in _passages([segment for segment in segments if segment.channel == channel]):
        yield from (replace(cue, channel=channel) for cue in _split(passage))


def _passages(segments: Sequence[Segment]) -> Iterator[list[Unit]]:
    """A model often ends a segment in mid-sentence, where a cue should not have to end."""
    passage: list[Unit] = []
    for segment in segments:
        if not (units := list(_units(segment))):
            continue
        if passage and (_punctuation(passage[-1]) == max(BREAK_AFTER.values()) or len(passage) > MOST_UNITS):
            yield passage
            passage = []
        if passage and needs_space(passage[-1].text, units[0].text):
            units[0] = replace(units[0], text=f" {units[0].text.lstrip()}")
        passage += units
    yield passage


def _units(segment: Segment) -> Iterator[Unit]:
    if not segment.words:
        yield from _spread(segment.text, segment.start, segment.end)
    at = 0
    for word in segment.words:
        found = segment.text.find(word.text, at)
        text = segment.text[at : found + len(word.text)] if found >= 0 else f" {word.text}"
        at = found + len(word.text) if found >= 0 else at
        if width(text.strip()) > LINE_WIDTH:
            yield from _spread(text, word.start, word.end)
        else:
            yield Unit(re.sub(r"\s+", " ", text), round(1000 * word.start), round(1000 * word.end))


def _spread(text: str, start: float, end: float) -> Iterator[Unit]:
    """Shares a span of time among the parts of a text, by their length."""
    parts = []
    for space, word in re.findall(r"(\s*)(\S+)", text):
        size = 4 if any(map(is_unspaced, word)) else LINE_WIDTH if width(word) <= LINE_WIDTH else LINE_WIDTH // 2
        parts += [" " * (bool(space) and not at) + word[at : at + size] for at in range(0, len(word), size)]
    lengths = [0, *accumulate(map(len, parts))]
    times = [round(1000 * (start + (end - start) * length / max(1, lengths[-1]))) for length in lengths]
    return (Unit(part, *span) for part, span in zip(parts, pairwise(times), strict=True))


def _split(units: Sequence[Unit]) -> Iterator[Cue]:
    if not units:
        return
    pauses = [after.start - before.end for before, after in pairwise(units)]
    brief = units[-1].end - units[0].start <= LONGEST and max(pauses, default=0) <= LONGEST_PAUSE
    if (lines := _wrap(units)) and (brief or len(units) == 1):
        yield Cue(units[0].start, units[-1].end, lines)
        return
    cut = max(range(1, len(units)), key=lambda at: _merit(units, at) + 3 * pauses[at - 1] / LONGEST_PAUSE)
    yield from _split(units[:cut])
    yield from _split(units[cut:])


def _wrap(units: Sequence[Unit]) -> tuple[str, ...] | None:
    """One line or two, or None if two are not enough."""
    if width(whole := _join(units)) <= LINE_WIDTH:
        return (whole,)
    if width(whole) > 2 * LINE_WIDTH + 1:
        return None
    cuts = [at for at in range(1, len(units)) if max(width(_join(units[:at])), width(_join(units[at:]))) <= LINE_WIDTH]
    if not cuts:
        return None
    cut = max(cuts, key=lambda at: _merit(units, at))
    return _join(units[:cut]), _join(units[cut:])


def _merit(units: Sequence[Unit], at: int) -> float:
    """A break is better after stronger punctuation, and nearer the middle."""
    return _punctuation(units[at - 1]) - 2.5 * (2 * at / len(units) - 1) ** 2


def _punctuation(unit: Unit) -> float:
    last = unit.text.rstrip("\"')]»”’」』")[-1:] or " "  # noqa: RUF001
    return next((merit for marks, merit in BREAK_AFTER.items() if last in marks), 0)


def _join(units: Sequence[Unit]) -> str:
    return "".join(unit.text for unit in units).strip()
