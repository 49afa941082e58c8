"""What the user asks of one transcription."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Literal, Self, TypedDict

from transcribe.cues import LINE_WIDTH
from transcribe.errors import OptionError, unknown_choice
from transcribe.languages import language_code, script_of

DEFAULT_MODEL = "whisper-small"
TASKS = ("transcribe", "translate")
SCRIPTS = ("Hans", "Hant")
SAMPLE_RATES = range(1000, 768_001)
WHOLE_NUMBERS = {
    "beam_size": range(1, 17),
    "sample_rate": SAMPLE_RATES,
    "track": range(999),
    "channel": range(999),
}


class OptionKeywords(TypedDict, total=False):
    """The fields of `Options`, as editors and type checkers see them in a call."""

    language: str | None
    task: Literal["transcribe", "translate"]
    initial_prompt: str | None
    beam_size: int
    temperature: float
    word_timestamps: bool
    alignment_heads: int | Sequence[tuple[int, int]] | None
    vad: bool
    start: float
    end: float | None
    track: int | None
    channel: int | None
    sample_rate: int
    script: Literal["Hans", "Hant"] | None


@dataclass(frozen=True)
class Options:
    language: str | None = None  # a code or an English name; None detects it
    task: str = "transcribe"  # or "translate", into English
    initial_prompt: str | None = None  # text that every window is taken to follow: names, terms, a style
    beam_size: int = 1
    temperature: float = 0.0  # above 0, tokens are sampled
    word_timestamps: bool = False
    alignment_heads: int | Sequence[tuple[int, int]] | None = None  # the top N layers, or (layer, head) pairs
    vad: bool = True
    start: float = 0.0  # seconds
    end: float | None = None
    track: int | None = None  # among the audio tracks, from 0; None takes the file's default
    channel: int | None = None  # from 0; None takes the speech of them all
    sample_rate: int = 16000  # of an array
    script: str | None = None  # of Chinese, "Hans" or "Hant"; None goes by the language's tag, or by the first text

    def __post_init__(self) -> None:
        if self.language is not None:
            tag = self.language
            object.__setattr__(self, "language", language_code(tag))
            object.__setattr__(self, "script", self.script or script_of(tag))
        if self.script not in (None, *SCRIPTS):
            raise OptionError(unknown_choice("script", self.script, SCRIPTS))
        if self.task not in TASKS:
            raise OptionError(unknown_choice("task", self.task, TASKS))
        if not isinstance(self.initial_prompt, str | None):
            raise OptionError(f"initial_prompt must be text, not {self.initial_prompt!r}")
        for name, allowed in WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if value is None and getattr(Options, name) is None:
                continue
            if not isinstance(value, Real) or not math.isfinite(value) or value % 1 or math.floor(value) not in allowed:
                raise OptionError(f"{name} must be a whole number from {allowed[0]} to {allowed[-1]}, not {value!r}")
            object.__setattr__(self, name, math.floor(value))
        if not isinstance(self.temperature, Real) or not 0 <= self.temperature <= 1:
            raise OptionError(f"temperature must be from 0 to 1, not {self.temperature!r}")
        if self.temperature and self.beam_size > 1:
            raise OptionError("temperature must be 0 if beam_size is above 1: sampling cannot be used with beams")
        for name in ("start",) if self.end is None else ("start", "end"):
            time = getattr(self, name)
            if not isinstance(time, Real) or not math.isfinite(time) or time < 0:
                raise OptionError(f"{name} must be a number of seconds, from 0 up, not {time!r}")
        if self.end is not None and self.end <= self.start:
            raise OptionError(f"end must come after the start at {self.start:g} s, and not at {self.end:g} s")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        if unknown := keywords.keys() - known:
            raise OptionError(unknown_choice("option", min(unknown), known))
        return cls(**keywords)


@dataclass(frozen=True)
class CueLayout:
    """The shape of subtitles. Named as in openai/whisper, where `max_words_per_line` also limits the whole cue."""

    max_line_width: int = LINE_WIDTH
    max_line_count: int = 2
    max_words_per_line: int | None = None
    highlight_words: bool = False
