"""Detect: finds speech, and sound that might hide some. Long stretches with neither are left out."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from transcribe.models.family import Samples
from transcribe.models.vad import CHUNK, VoiceDetector, no_memory
from transcribe.pipeline.chunks import Floats, Mask, as_chunks, chunk_at, nearby, runs, smoothed, spectra
from transcribe.pipeline.levels import level_for_detector
from transcribe.pipeline.thresholds import THRESHOLDS
from transcribe.pipeline.windows import Window

BANDS = 8
LEAKAGE = 1e-4  # of a loud band's power into the others
MIN_SPEECH = chunk_at(THRESHOLDS.min_speech_seconds)
BEFORE, AFTER = chunk_at(THRESHOLDS.margin_before_seconds), chunk_at(THRESHOLDS.margin_after_seconds)


@dataclass(frozen=True)
class Measured:
    """All that can be known of a block without the detector's memory of those before it."""

    samples: Samples
    gates: Floats
    sound: Mask  # anything but silence and steady noise, which alone are sure to be empty


def measure(block: Samples, before: Samples, detector: VoiceDetector) -> Measured:
    """`before` is whole chunks: at least one if there are any, and more if the block is too short to show the level."""
    heard = np.concatenate([before, block])
    levelled = level_for_detector(heard)
    gates = detector.gates(levelled[before.size :], levelled[: before.size])
    return Measured(block, gates, unsteady(heard)[before.size // CHUNK :])


def clear_speech(block: Samples, detector: VoiceDetector) -> Mask:
    """For a block by itself."""
    probabilities = detector.probabilities(detector.gates(level_for_detector(block), block[:0]), no_memory())
    return probabilities[: -(-block.size // CHUNK)] >= THRESHOLDS.clear_speech_probability


def unsteady(samples: Samples) -> Mask:
    """The chunks in which some band keeps rising above its lowest level of that second."""
    magnitudes = spectra(np.pad(samples, (0, -samples.size % CHUNK), "reflect"))  # zeros would pass for a lull
    power = smoothed(np.square(magnitudes).reshape(len(magnitudes), BANDS, -1).sum(axis=2), 0.06)
    floor = nearby(power, 1).min(axis=-1) + LEAKAGE * power.max(axis=1, keepdims=True) + 1e-9
    raised: Mask = (power > floor * 10 ** (THRESHOLDS.unsteady_db / 10)).any(axis=1)
    return raised & (smoothed(raised, 1) >= THRESHOLDS.unsteady_share)


class SpeechFinder:
    """Takes a voice block by block, and gives back the chunks that are in or near sound, once that is known."""

    def __init__(self, start: int, keep_all: bool) -> None:
        self.position = start
        self._keep_all, self._memory = keep_all, no_memory()
        self._held = Window.empty()  # whose speech may yet turn out to be a click
        self._was_on = False  # the detector, at the last chunk
        self._since_sound = AFTER + 1  # chunks, at the first that is held

    def push(self, block: Measured, detector: VoiceDetector) -> Window:
        count = block.sound.size
        probabilities = detector.probabilities(block.gates, self._memory)[:count].astype(np.float64)
        goes_on = self._was_on and not self._held
        turns_on = probabilities >= THRESHOLDS.speech_start_probability
        turned = _latest(turns_on | (probabilities < THRESHOLDS.speech_stop_probability), -1)
        is_on = np.where(turned < 0, self._was_on, turns_on[turned])
        sound = as_chunks(block.samples).any(axis=1) if self._keep_all else block.sound
        starts = self.position + CHUNK * np.arange(count)
        chunks = self._held + Window(block.samples, starts, probabilities, is_on, sound)
        self.position, self._was_on = self.position + block.samples.size, bool(is_on[-1])

        speech, open_from = chunks.speech.copy(), len(chunks)
        for run in runs(speech):
            if run.stop - run.start < MIN_SPEECH and not (goes_on and run.start == 0):
                speech[run] = False
                open_from = run.start if run.stop == len(chunks) else open_from
        return self._release(chunks, speech, open_from, BEFORE)

    def finish(self) -> Window:
        return self._release(self._held, np.zeros(len(self._held), bool), len(self._held), 0)

    def _release(self, chunks: Window, speech: Mask, open_from: int, margin: int) -> Window:
        """The chunks from `open_from` on are held, and so are those in the `margin` before that it might keep."""
        sound, places = (speech | chunks.sound)[:open_from], np.arange(open_from)
        since = places - _latest(sound, -self._since_sound)
        until = (places - _latest(sound[::-1], -BEFORE - 1))[::-1]
        near = (since <= AFTER) | (until <= BEFORE)
        count = int(np.flatnonzero(~near & (places >= open_from - margin)).min(initial=open_from))
        self._held = chunks[count:]
        self._since_sound = int(since[count - 1]) + 1 if count else self._since_sound
        settled = replace(chunks, speech=speech, sound=speech | chunks.sound)[:count]
        return settled if self._keep_all or near[:count].all() else settled[near[:count]]


def _latest(marks: Mask, none: int) -> NDArray[np.intp]:
    """For each place, the last one up to it that is marked."""
    return np.maximum.accumulate(np.where(marks, np.arange(marks.size), none))
