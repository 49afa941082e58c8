"""A recording's way from media to segments."""

import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise, repeat

from transcribe.chinese import OneScript
from transcribe.models.family import SAMPLE_RATE, Features
from transcribe.models.vad import CHUNK
from transcribe.options import Options
from transcribe.pipeline.account import account
from transcribe.pipeline.audio import Audio, Recording
from transcribe.pipeline.job import Job, ahead
from transcribe.pipeline.speech import Measured, SpeechFinder, clear_speech, measure
from transcribe.pipeline.spoken_language import by_language, phrases_of
from transcribe.pipeline.thresholds import THRESHOLDS
from transcribe.pipeline.timing import without_overlaps
from transcribe.pipeline.voices import Voice, separate
from transcribe.pipeline.windows import Window, WindowPacker
from transcribe.results import Segment


@dataclass(frozen=True)
class Progress:
    """Follows each block of audio through the stages. Times are in seconds."""

    reached: float
    expected: float | None  # the recording's length, if that is known
    settled: float  # no window that is still to come starts before this


@dataclass(frozen=True)
class Heard:
    """What a window held."""

    segments: list[Segment]
    language: str | None  # the last to be spoken, here or earlier


def transcribe(audio: Audio, job: Job) -> Generator[Segment | Progress]:
    """If the recording cannot be read to its end, the error comes after the text of what could be."""
    try:
        recording = Recording(audio, job.options, job.check)
        voices = separate(recording.blocks(), lambda samples: clear_speech(samples, job.detector))
        windows = detect_and_pack(voices, recording, job)
        heard = decode_and_account(windows, job)
        yield from finish(heard, job.options)
        if recording.error:
            raise recording.error
    finally:
        job.cancel()


def detect_and_pack(blocks: Iterable[list[Voice]], recording: Recording, job: Job) -> Iterator[Window | Progress]:
    position = round(job.options.start * SAMPLE_RATE)
    lanes: list[tuple[SpeechFinder, WindowPacker]] = []  # one for each voice
    for voices in ahead(partial(_measure, job), pairwise(chain([[]], blocks)), job.engine.feeding_threads):
        while len(lanes) < len(voices):
            finder = SpeechFinder(position, keep_all=not job.options.vad)
            lanes.append((finder, WindowPacker(job.engine.family.window_seconds)))
        position += voices[0][1].samples.size
        now = position / SAMPLE_RATE
        for (channel, measured), (finder, packer) in zip(voices, lanes, strict=True):
            packer.channel = channel
            yield from packer.push(finder.push(measured, job.detector))
            if len(lanes) > 1 and packer.unfilled.last_time < now - THRESHOLDS.max_voice_lag_seconds:
                yield from packer.flush()
        unpacked = now - 2 * THRESHOLDS.margin_before_seconds  # a finder holds some back
        yield Progress(now, recording.seconds, min(unpacked, *(packer.unfilled.first_time for _, packer in lanes)))
    for finder, packer in lanes:
        yield from packer.push(finder.finish())
        yield from packer.flush()


def decode_and_account(items: Iterable[Window | Progress], job: Job) -> Iterator[Heard | Progress]:
    """Each window is followed up on its own thread, so that many share a batch. They keep their order."""
    pending: deque[Future[Heard] | Progress] = deque()
    last: Future[Heard] | None = None
    for item in ahead(partial(_with_features, job), items, job.engine.feeding_threads):
        if isinstance(item, Progress):
            pending.append(item)
        else:
            last = job.start(partial(_hear, *item, last, job))
            pending.append(last)
        while pending and (isinstance(pending[0], Progress) or pending[0].done()):
            yield _take(pending, job)
    job.end_reading()
    while pending:
        yield _take(pending, job)


def finish(items: Iterable[Heard | Progress], options: Options) -> Iterator[Segment | Progress]:
    """Merges the voices in order of time."""
    held: list[Segment] = []
    in_one_script = OneScript(options.script)

    def release(until: float) -> Iterator[Segment]:
        held.sort(key=lambda segment: segment.start)
        while held and held[0].start < until:
            segment = in_one_script(held.pop(0))
            yield segment if options.word_timestamps else replace(segment, words=())

    for item in items:
        if isinstance(item, Heard):
            held += item.segments
        else:
            yield item
            yield from release(item.settled)
    yield from release(math.inf)


def _measure(job: Job, blocks: tuple[list[Voice], list[Voice]]) -> list[tuple[int | None, Measured]]:
    """Each voice's channel and its block, which follows another unless the voice is new."""
    earlier, voices = blocks
    tails = chain((voice.samples[-CHUNK:] for voice in earlier), repeat(voices[0].samples[:0]))
    return [(voice.channel, measure(voice.samples, next(tails), job.detector)) for voice in voices]


def _with_features(job: Job, item: Window | Progress) -> tuple[Window, Features] | Progress:
    return item if isinstance(item, Progress) else (item, job.features(item))


def _hear(window: Window, features: Features, before: Future[Heard] | None, job: Job) -> Heard:
    def language_before() -> str | None:
        return before.result().language if before else None

    first = job.decode(window, phrases=() if job.options.language else phrases_of(window), features=features)
    parts = by_language(window, first, job.decode, language_before)
    found = [segment for part, heard in parts for segment in account(part, heard, job.decode, job.options)]
    segments = [replace(segment, channel=window.channel) for segment in without_overlaps(found, window)]
    return Heard(segments, segments[-1].language if segments else language_before())


def _take(pending: deque[Future[Heard] | Progress], job: Job) -> Heard | Progress:
    job.check()  # the caller may have forked since
    item = pending.popleft()
    return item if isinstance(item, Progress) else item.result()
