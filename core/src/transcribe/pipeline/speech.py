"""Finds the speech in a recording, and leaves out the long stretches without any."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcribe.models.family import Samples
from transcribe.models.vad import CHUNK
from transcribe.pipeline.levels import level_for_detector

# Lengths are in chunks of 32 ms.
STARTS, GOES_ON = 0.5, 0.3  # probabilities
SHORTEST = 3
BEFORE, AFTER = 16, 20  # kept around speech, so a pause of up to their sum stays whole

type Detect = Callable[[Samples], NDArray[np.float32]]


class Chunk(NamedTuple):
    samples: Samples
    start: int  # in the recording, in samples
    probability: float
    is_speech: bool


class SpeechFinder:
    """Takes a recording block by block, and gives back its chunks with their verdicts."""

    def __init__(self, detect: Detect, start: int, keep_all: bool) -> None:
        self.position = start
        self._detect, self._keep_all = detect, keep_all
        self._held: deque[Chunk] = deque()  # not yet known to be in or near speech
        self._run = 0  # chunks that have seemed to be speech
        self._since_speech = AFTER

    def push(self, block: Samples, before: Samples | None = None) -> Iterator[Chunk]:
        """A block too short to show the level of the recording needs some of the audio `before` it."""
        heard = block if before is None else np.concatenate([before, block])
        for index, probability in enumerate(self._detect(level_for_detector(heard)[-block.size :]).tolist()):
            self._run = self._run + 1 if probability >= (GOES_ON if self._run else STARTS) else 0
            samples = block[index * CHUNK : (index + 1) * CHUNK]
            self._held.append(Chunk(samples, self.position, probability, False))
            self.position += samples.size
            if self._run >= SHORTEST:
                self._since_speech = 0
                while self._held:
                    yield self._held.popleft()._replace(is_speech=len(self._held) < self._run)
            elif not self._run:
                yield from self._release(BEFORE)

    def finish(self) -> Iterable[Chunk]:
        return self._release(0)

    def _release(self, keep: int) -> Iterator[Chunk]:
        while self._held and (self._since_speech < AFTER or len(self._held) > keep):
            chunk = self._held.popleft()
            if self._since_speech < AFTER or self._keep_all:
                yield chunk
            self._since_speech += 1
