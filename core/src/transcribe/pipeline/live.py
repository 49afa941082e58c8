"""Transcribes audio while it arrives.

The last seconds are decoded again and again. A word becomes final when two passes agree on it and enough has been
heard after it, or when the speaker pauses.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean
from typing import Self

import numpy as np

from transcribe.models.family import SAMPLE_RATE
from transcribe.models.vad import CHUNK, FEW_CHUNKS
from transcribe.options import Options
from transcribe.pipeline.agreement import count_agreed, count_repeated
from transcribe.pipeline.flow import Pipeline, Running
from transcribe.pipeline.listener import Listener
from transcribe.pipeline.live_audio import LiveAudio, LiveReader
from transcribe.pipeline.speech import Chunk
from transcribe.pipeline.windows import CHUNK_SECONDS, Window, chunk_at
from transcribe.results import Update, Word, join_text

UNIT = CHUNK * FEW_CHUNKS  # samples
LEVEL_HISTORY = 16 * UNIT

# In seconds:
STEP = 0.5  # of new audio between passes
SETTLED = 0.8  # heard after a word before it can be final
PAUSE = 1.0  # after which all before it is final
OVERDUE = 4.0  # heard after a word, by which it is final without agreement
CONTEXT, LONGEST = 9.0, 14.5  # the audio is cut back to about the first when it has grown to the second
FORGOTTEN = 5.0  # of silence, after which the audio before it is no help


@dataclass(frozen=True)
class Heard(Word):
    language: str | None


class Stream(Iterator[Update]):
    """If the source fails, what came before is made final, and then its error is raised."""

    def __init__(self, pipeline: Pipeline, audio: LiveAudio, options: Options, owner: object) -> None:
        self._reader = LiveReader(audio, options)
        self._updates, self._owner = _updates(pipeline, self._reader, options), owner  # the model lives as long

    def __next__(self) -> Update:
        return next(self._updates)

    def finish(self) -> None:
        """Stops listening. What was heard is still yielded. Safe from any thread, and from a signal handler."""
        self._reader.end()

    def close(self) -> None:
        self._reader.end()
        self._updates.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_reader"):
            self._reader.end()


def _updates(pipeline: Pipeline, reader: LiveReader, options: Options) -> Generator[Update]:
    """When it is behind, each pass takes in as much as a window has room for, and so it catches up."""
    finder, before = pipeline.speech_finder(options), np.zeros(0, np.float32)
    with pipeline.listening(replace(options, word_timestamps=True)) as listener:
        recent = Recent(listener, pipeline.family.window_seconds, options.vad)
        while (block := reader.take(UNIT, recent.room() // UNIT * UNIT, UNIT)).size:
            yield from recent.extend(list(finder.push(block, before)), finder.position / SAMPLE_RATE)
            before = np.concatenate([before, block])[-LEVEL_HISTORY:]
            pipeline.worker.check()  # the caller may have forked since
        yield from recent.extend(list(finder.finish()), math.inf)
    if reader.error:
        raise reader.error


class Recent:
    """The audio that is decoded in each pass, and what is known of its words."""

    def __init__(self, listener: Listener, window_seconds: float, vad: bool) -> None:
        self._listener, self._vad = listener, vad
        self._most = int(window_seconds / CHUNK_SECONDS) - chunk_at(1)  # the finder can release some that it has held
        self._chunks: list[Chunk] = []
        self._unheard = 0  # chunks since the last pass
        self._open = False  # whether there is speech that is not final
        self._last_sound = 0.0
        self._final: list[Heard] = []  # the last few
        self._pending: list[Heard] = []
        self._until = 0.0  # where the final text ends

    def room(self) -> int:
        return max(UNIT, (self._most - len(self._chunks)) * CHUNK)

    def extend(self, chunks: Sequence[Chunk], now: float) -> Iterator[Update]:
        """`now` can be past the last chunk, since silence is left out."""
        if chunks and self._chunks and not self._open and _start(chunks[0]) - _start(self._chunks[-1]) > FORGOTTEN:
            self._chunks, self._final = [], []
        self._chunks += chunks
        self._unheard += len(chunks)
        if sounds := [chunk for chunk in chunks if chunk.is_speech or (not self._vad and chunk.samples.any())]:
            self._open, self._last_sound = True, _start(sounds[-1])
        paused = now - self._last_sound > PAUSE
        if self._open and (paused or self._unheard >= chunk_at(STEP)):
            yield from self._pass(paused)
        if len(self._chunks) > min(chunk_at(LONGEST), self._most // 2):
            self._cut()

    def _pass(self, is_over: bool) -> Iterator[Update]:
        window, now = Window.of(self._chunks), _start(self._chunks[-1]) + CHUNK_SECONDS
        expected = tuple(word.language for word in self._final[-1:] if word.language)
        segments = Running(self._listener.mend([self._listener.begin(window, expected)])).result()
        heard = [Heard(w.start, w.end, w.text, w.probability, s.language) for s in segments for w in s.words]
        new = heard[count_repeated(self._final, heard, self._until) :]
        settled, overdue = (sum(word.end <= now - wait for word in new[:-1]) for wait in (SETTLED, OVERDUE))
        count = len(new) if is_over else max(overdue, min(settled, count_agreed(self._pending, new)))
        shown, self._pending, self._unheard, self._open = self._pending, new[count:], 0, not is_over
        if count:
            yield (update := self._update(new[:count], final=True))
            self._final, self._until = [*self._final, *new[:count]][-8:], update.end
        if [word.text for word in self._pending] != ([] if count else [word.text for word in shown]):
            yield self._update(self._pending, final=False)

    def _cut(self) -> None:
        """At the quietest place that leaves some final words as context. Nothing that may still be open is lost."""
        now = _start(self._chunks[-1])
        safe = min(self._pending[0].start if self._pending else now, now - OVERDUE)
        last = min(sum(_start(chunk) < safe - 1 for chunk in self._chunks), len(self._chunks) - chunk_at(CONTEXT))
        last = max(last, len(self._chunks) - self._most + chunk_at(OVERDUE), 1)
        del self._chunks[: Window.of(self._chunks).quietest(max(0, last - chunk_at(4)), last)]
        self._final = [word for word in self._final if word.start >= _start(self._chunks[0])]

    def _update(self, heard: Sequence[Heard], *, final: bool) -> Update:
        words, at = [], self._until
        for word in heard:  # times from different passes can overlap
            start = max(word.start, at)
            words.append(Word(start, at := max(word.end, start), word.text, word.probability))
        if not words:
            return Update(at, at, "", None, 0.0)
        probability = geometric_mean(max(word.probability, 1e-30) for word in words)
        text = join_text(word.text for word in words)
        return Update(words[0].start, at, text, heard[-1].language, probability, tuple(words), final)


def _start(chunk: Chunk) -> float:
    return chunk.start / SAMPLE_RATE
