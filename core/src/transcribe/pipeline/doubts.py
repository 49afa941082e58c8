"""Pure judgements on what a model heard in a window."""

from collections.abc import Iterator, Sequence

from transcribe.models.family import Hypothesis
from transcribe.pipeline.windows import CHUNK_SECONDS, Window, chunk_at
from transcribe.results import Segment

UNLIKELY = 0.37  # for a segment's probability: Whisper's own threshold, a mean log probability of -1
LIKELY = 0.5
CERTAIN = 0.85  # for a lone word from a model that cannot say "no speech", and so takes any hum for "Mm-hmm."
SILENT = 0.6
CLEAR = 0.9  # the detector's probability
TRACE, SYLLABLE = 3, 8  # chunks of clear speech
MISSED_SPEECH = 1.5  # seconds
SPARSE_SPEECH, SPARSE_RATE = 5.0, 3.0  # seconds, and bytes of text a second; usual speech has about 15
SURE, RIVAL = 0.7, 0.05  # probabilities of a language


def is_credible(segment: Segment, heard: Hypothesis, window: Window, needs_speech: bool) -> bool:
    """The less clearly the detector heard speech under a segment, the surer the model must be of it."""
    under = window.probabilities[chunk_at(max(0, segment.start - 0.3)) : chunk_at(segment.end + 0.3)]
    clear = int((under >= CLEAR).sum()) if segment.start < window.seconds else 0
    if clear >= SYLLABLE:
        return True
    if needs_speech and not any(map(str.isalnum, segment.text)):
        return False
    seems_silent = (heard.silence_probability or 0) >= SILENT
    if clear >= TRACE or not needs_speech:
        return segment.probability >= UNLIKELY or not seems_silent
    is_lone_guess = heard.silence_probability is None and len(segment.words) == 1
    return segment.probability >= (CERTAIN if is_lone_guess else LIKELY) and not seems_silent


def may_be_spoilt_by_shortcut(heard: Hypothesis) -> bool:
    """A shortcut alters what follows the audio, so its harm shows as a loop, or as unlikely text after the rest."""
    trails_off = len(heard.segments) > 1 and heard.segments[-1].probability < UNLIKELY
    return heard.approximate and (not heard.complete or trails_off)


def is_sparse(segment: Segment, window: Window) -> bool:
    """Whether a few words have been stretched over much more speech."""
    seconds = window.speech_between(segment.start, segment.end).size * CHUNK_SECONDS
    return seconds >= SPARSE_SPEECH and len(segment.text.encode()) < SPARSE_RATE * seconds


def missed_parts(window: Window, segments: Sequence[Segment]) -> Iterator[Window]:
    """The stretches of speech that no segment covers."""
    edges = [0, *(time for segment in segments for time in (segment.start, segment.end)), window.seconds]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if window.speech_between(start, end).size * CHUNK_SECONDS >= MISSED_SPEECH:
            yield window[chunk_at(start) : chunk_at(end)]


def expected_languages(heard: Hypothesis, neighbours: Sequence[Hypothesis]) -> tuple[str, ...]:
    """Those that this window or one beside it is sure of, or else the likeliest over all of them."""
    nearby = [heard, *neighbours]
    if sure := {h.language for h in nearby if h.language and h.language_probabilities[h.language] >= SURE}:
        return tuple(sorted(sure))
    return (max(heard.language_probabilities, key=lambda code: sum(h.language_probabilities[code] for h in nearby)),)


def may_change_language(heard: Hypothesis, neighbours: Sequence[Hypothesis]) -> bool:
    """Doubts that the neighbours share come from the speaker or the language, and not from a change."""

    def is_doubtful(hypothesis: Hypothesis) -> bool:
        others = (p for code, p in hypothesis.language_probabilities.items() if code != hypothesis.language)
        return max(others, default=0) >= RIVAL or any(s.probability < UNLIKELY for s in hypothesis.segments)

    if len(expected_languages(heard, neighbours)) > 1:
        return True
    return is_doubtful(heard) and not any(is_doubtful(h) and h.language == heard.language for h in neighbours)
