"""What a transcription gives. Times are in seconds from the start of the recording."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from transcribe.languages import needs_space


@dataclass(frozen=True)
class Word:
    start: float
    end: float
    text: str  # with its punctuation
    probability: float


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    text: str
    language: str | None  # the one spoken, even in a translation; None if neither the user nor the model says
    probability: float  # the geometric mean over its tokens
    words: tuple[Word, ...] = ()  # empty unless word times were asked for
    channel: int | None = field(default=None, kw_only=True)  # from 0, if channels carry speech of their own


@dataclass(frozen=True)
class Update(Segment):
    """Live text. A provisional update replaces the one before it, and a final one clears that."""

    final: bool = False


@dataclass(frozen=True)
class Result:
    text: str
    language: str | None  # the one spoken longest; None if that is not known
    duration: float  # the time at which reading stopped
    segments: tuple[Segment, ...]


def join_text(texts: Iterable[str]) -> str:
    """Puts spaces between the texts, except inside a script that is written without them."""
    parts: list[str] = []
    for text in texts:
        if parts and needs_space(parts[-1], text):
            parts.append(" ")
        parts.append(text)
    return "".join(parts)


def text_of(segment: Segment, first: int, last: int) -> str:
    """The part of a segment's text that `words[first:last]` cover, spaced as it is there."""
    at, start = 0, 0
    for index, word in enumerate(segment.words[:last]):
        at = segment.text.index(word.text, at)
        start = at if index == first else start
        at += len(word.text)
    return segment.text[start:at]
