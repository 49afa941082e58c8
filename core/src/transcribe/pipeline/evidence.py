"""The other half of the account: every word has speech."""

from collections.abc import Sequence

import numpy as np

from transcribe.models.family import SAMPLE_RATE, Confidence, Hypothesis
from transcribe.options import Options
from transcribe.pipeline.chunks import Mask, runs, seconds_of
from transcribe.pipeline.thresholds import THRESHOLDS
from transcribe.pipeline.timing import keep_words, longest_seconds, place
from transcribe.pipeline.windows import Window
from transcribe.results import Segment


def spoken(window: Window, heard: Hypothesis, options: Options, is_retry: bool) -> list[Segment]:
    """Places the model's segments, and leaves out what was not said.

    The less the detector heard under some words, the more they need from the model. A first attempt that passed
    over them counts against them. What is invented on music is short, or does not keep a speaker's pace.
    """
    clear = window.probabilities >= THRESHOLDS.clear_speech_probability
    ample = THRESHOLDS.retry_speech_seconds if is_retry else THRESHOLDS.syllable_seconds
    verdicts: list[tuple[Segment, bool]] = []  # and whether it stands by itself, or only beside one that does
    for whole, confidence in zip(heard.segments, heard.confidences, strict=True):
        is_sure = confidence is Confidence.SURE and _keeps_pace(whole)
        is_long = len(whole.words) >= THRESHOLDS.sentence_words
        for segment in (part for placed in place(whole, window) for part in _with_time(placed, options)):
            covered = under([segment], window)
            speech = seconds_of(clear & covered)
            is_detected = speech >= max(ample, THRESHOLDS.min_speech_share * seconds_of(covered))
            has_trace = speech >= THRESHOLDS.trace_seconds and not is_long and not is_retry
            if is_detected or (confidence >= Confidence.PLAUSIBLE and (has_trace or not options.vad)):
                verdicts.append((segment, True))
            elif is_sure and window.sound[covered].any():
                verdicts.append((segment, is_long or bool(window.speech[covered].any())))
    has_company = not is_retry and any(stands for _, stands in verdicts)
    return [segment for segment, stands in verdicts if stands or has_company]


def under(segments: Sequence[Segment], window: Window) -> Mask:
    """The chunks that the segments' words may cover."""
    slack, covered = THRESHOLDS.word_slack_seconds, np.zeros(len(window), bool)
    spans = np.array([(word.start - slack, word.end + slack) for segment in segments for word in segment.words])
    for first, last in window.starts.searchsorted(spans * SAMPLE_RATE).tolist():
        covered[first:last] = True
    return covered


def _keeps_pace(segment: Segment) -> bool:
    fitting = [0 < word.end - word.start <= longest_seconds(word) for word in segment.words]
    return sum(fitting) >= THRESHOLDS.min_paced_share * len(fitting)


def _with_time(segment: Segment, options: Options) -> list[Segment]:
    """Words that were never said find no time. One that was said can be squeezed out, but not several in a row."""
    timeless = np.array([word.end <= word.start for word in segment.words])
    if timeless.all() or not any(map(str.isalnum, segment.text)):
        return []
    crammed = [run for run in runs(timeless) if run.stop - run.start > THRESHOLDS.max_timeless_words]
    invented = {word for run in crammed for word in segment.words[run] if options.task != "translate"}
    return keep_words(segment, lambda word: word not in invented)
