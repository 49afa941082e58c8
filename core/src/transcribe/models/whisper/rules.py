"""Which tokens may come next in a window, and how likely each is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from transcribe.models.whisper.config import WhisperConfig

LATEST_FIRST_TIMESTAMP = 50  # one second
LOOP_TOKENS, LOOP_TURNS, LONGEST_LOOP = 30, 3, 60
TINY = 1e-30


class Scores(NamedTuple):
    """The probabilities of what follows one token."""

    text_tokens: list[int]  # the likeliest few
    text: list[float]
    special: NDArray[np.float32]  # of every token from the end token on
    passed: Sequence[tuple[int, float]] = ()  # the text tokens of a run before it, and their log probabilities


class Progress(NamedTuple):
    """Where a sequence of tokens stands among its timestamps."""

    latest: int | None = None  # in encoder positions
    is_open: bool = False  # whether a segment has been opened and not closed
    after_text: bool = False


@dataclass(frozen=True)
class TimestampRules:
    """Timestamps open and close each segment, and never go back."""

    config: WhisperConfig
    earliest_end: int = 0  # Whisper drops a last sentence that it takes to be cut off, unless it may not stop
    speech_end: float = math.inf  # a segment that closes after this is the last

    def choices(self, progress: Progress, scores: Scores, count: int) -> list[tuple[float, int]]:
        """The best `count` or more tokens, each after its log probability among those that are allowed."""
        config = self.config
        first = config.first_timestamp - config.end
        earliest, end = 0, LATEST_FIRST_TIMESTAMP + 1
        others: list[tuple[float, int]] = []
        total = 0.0
        if progress.latest is not None:
            earliest, end = progress.latest + progress.is_open, config.encoder_positions + 1
            if progress.is_open:
                others += zip(scores.text, scores.text_tokens, strict=True)
                total = max(1 - float(np.add.reduce(scores.special)), sum(scores.text))
            if progress.is_open and not progress.after_text:
                end = earliest
            if progress.after_text or progress.latest >= self.earliest_end:
                others.append((float(scores.special[0]), config.end))
                total += others[-1][0]
        times = scores.special[first + earliest : first + end]
        in_times = float(np.add.reduce(times))
        # The model spreads its belief in a timestamp over many neighbouring ones, so they count together.
        if not others or in_times > max(others)[0]:
            best = [int(times.argmax())] if count == 1 else np.argsort(-times, kind="stable")[:count].tolist()
            others, total = [(float(times[at]), config.first_timestamp + earliest + at) for at in best], 0.0
        return [
            (math.log(max(probability, TINY) / max(total + in_times, TINY)), token) for probability, token in others
        ]

    def is_over(self, progress: Progress) -> bool:
        return not progress.is_open and (progress.latest or 0) >= self.speech_end

    def advance(self, progress: Progress, token: int) -> Progress:
        if token < self.config.end:
            return Progress(progress.latest, progress.is_open, after_text=True)
        return Progress(token - self.config.first_timestamp, not progress.is_open)


def plain_text(
    config: WhisperConfig, text: NDArray[np.float32], special: NDArray[np.float32], earliest: NDArray[np.intp]
) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    """For rows inside their segments' text: whether the best text token is the best choice, and its log probability."""
    times = special[:, config.first_timestamp - config.end :][:, : config.encoder_positions + 1]
    in_times = (times * _from_each(times.shape[1])[earliest]).sum(axis=1)
    total = np.maximum(1 - special.sum(axis=1), text) + special[:, 0] + in_times
    wins = (text > special[:, 0]) & (text >= in_times)
    return wins, np.log(np.maximum(text, TINY) / np.maximum(total, TINY), dtype=np.float64)


@cache
def _from_each(length: int) -> NDArray[np.float32]:
    """Row n is 1 from column n on."""
    return sliding_window_view(np.repeat(np.array([0, 1], np.float32), length), length)[::-1]


def looped_tail(text: tuple[int, ...]) -> int:
    """How many tokens at the end only repeat what came before, if it looks like a loop. Otherwise 0."""
    for period in range(1, min(LONGEST_LOOP, len(text) // LOOP_TURNS) + 1):
        if text[-1] == text[-1 - period] and len(text) >= (length := max(LOOP_TOKENS, LOOP_TURNS * period)):
            tail = text[-length:]
            if tail[period:] == tail[:-period]:
                while length < len(text) and text[-length - 1] == text[period - length - 1]:
                    length += 1
                return length - period
    return 0
