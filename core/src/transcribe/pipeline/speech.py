"""Detect: finds speech, and sound that might hide some. Long stretches with neither are left out."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from transcribe.models.family import Samples
from transcribe.models.vad import CHUNK, VadState
from transcribe.pipeline.chunks import Floats, Mask, chunk_at, nearby, smoothed, spectra
from transcribe.pipeline.levels import level_for_detector
from transcribe.pipeline.thresholds import THRESHOLDS

type Detect = Callable[[Samples, VadState], Floats]

BANDS = 8
LEAKAGE = 1e-4  # of a loud band's power into the others
MIN_SPEECH = chunk_at(THRESHOLDS.min_speech_seconds)
BEFORE, AFTER = chunk_at(THRESHOLDS.margin_before_seconds), chunk_at(THRESHOLDS.margin_after_seconds)


class Chunk(NamedTuple):
    samples: Samples
    start: int  # in the recording, in samples
    probability: float
    is_speech: bool
    is_sound: bool  # anything but silence and steady noise, which alone are sure to be empty


def unsteady(samples: Samples) -> Mask:
    """The chunks in which some band keeps rising above its lowest level of that second."""
    magnitudes = spectra(np.pad(samples, (0, -samples.size % CHUNK), "reflect"))  # zeros would pass for a lull
    power = smoothed(np.square(magnitudes).reshape(len(magnitudes), BANDS, -1).sum(axis=2), 0.06)
    floor = nearby(power, 1).min(axis=-1) + LEAKAGE * power.max(axis=1, keepdims=True) + 1e-9
    raised: Mask = (power > floor * 10 ** (THRESHOLDS.unsteady_db / 10)).any(axis=1)
    return raised & (smoothed(raised, 1) >= THRESHOLDS.unsteady_share)


class SpeechFinder:
    """Takes a voice block by block, and gives back its chunks with their verdicts."""

    def __init__(self, detect: Detect, start: int, keep_all: bool) -> None:
        self.position = start
        self._detect, self._keep_all, self._state = detect, keep_all, VadState()
        self._held: deque[Chunk] = deque()  # not yet known to be in or near speech
        self._run = 0  # chunks that have seemed to be speech
        self._since_kept = AFTER

    def push(self, block: Samples, before: Samples | None = None) -> Iterator[Chunk]:
        """A block too short to show the level of the recording needs some whole chunks from `before` it."""
        heard = block if before is None else np.concatenate([before, block])
        probabilities = self._detect(level_for_detector(heard)[-block.size :], self._state).tolist()
        sounds = unsteady(heard)[-len(probabilities) :].tolist()
        for index, (probability, is_sound) in enumerate(zip(probabilities, sounds, strict=True)):
            needed = THRESHOLDS.speech_stop_probability if self._run else THRESHOLDS.speech_start_probability
            self._run = self._run + 1 if probability >= needed else 0
            samples = block[index * CHUNK : (index + 1) * CHUNK]
            is_sound = is_sound or (self._keep_all and bool(samples.any()))
            self._held.append(Chunk(samples, self.position, probability, False, is_sound))
            self.position += samples.size
            if self._run >= MIN_SPEECH or (is_sound and not self._run):
                self._since_kept = 0
                while self._held:
                    yield self._held.popleft()._replace(is_speech=len(self._held) < self._run)
            elif not self._run:
                yield from self._release(BEFORE)

    def finish(self) -> Iterable[Chunk]:
        return self._release(0)

    def _release(self, keep: int) -> Iterator[Chunk]:
        while self._held and (self._since_kept < AFTER or len(self._held) > keep):
            chunk = self._held.popleft()
            if self._since_kept < AFTER or self._keep_all:
                yield chunk
            self._since_kept += 1
