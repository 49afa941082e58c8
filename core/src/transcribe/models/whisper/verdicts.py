"""What Whisper's own scores say about its text."""

import math
from collections.abc import Sequence
from statistics import fmean

from transcribe.models.family import Confidence
from transcribe.results import Segment

LOW_PROBABILITY = 0.37  # of a segment: OpenAI's threshold, a mean log probability of -1
SURE_PROBABILITY = 0.5  # of text as short as what it says to any noise, such as "Thanks for watching!"
STOCK_PHRASE_WORDS = 4
NO_SPEECH_PROBABILITY = 0.6
UNSURE_PROBABILITY = 0.6  # of a window's tokens, under which beams find more of its words
SENTENCE_TOKENS = 16


def confidence(segment: Segment, no_speech_probability: float) -> Confidence:
    if no_speech_probability >= NO_SPEECH_PROBABILITY:
        return Confidence.DOUBTFUL if segment.probability < LOW_PROBABILITY else Confidence.PLAUSIBLE
    needed = LOW_PROBABILITY if len(segment.words) > STOCK_PHRASE_WORDS else SURE_PROBABILITY
    return Confidence.SURE if segment.probability >= needed else Confidence.PLAUSIBLE


def is_unsure(log_probabilities: Sequence[float]) -> bool:
    """Anything shorter than a sentence is more often invented than misheard."""
    return len(log_probabilities) >= SENTENCE_TOKENS and fmean(log_probabilities) < math.log(UNSURE_PROBABILITY)


def trails_off(segments: Sequence[Segment]) -> bool:
    return len(segments) > 1 and segments[-1].probability < LOW_PROBABILITY
