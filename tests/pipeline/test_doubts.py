import numpy as np
import pytest

from transcribe import Segment, Word
from transcribe.models.family import Hypothesis
from transcribe.models.vad import CHUNK
from transcribe.pipeline.doubts import is_credible
from transcribe.pipeline.speech import Chunk
from transcribe.pipeline.windows import Window


@pytest.mark.parametrize(
    ("text", "probability", "silence", "clear_chunks", "kept"),
    [
        ("Three.", 0.1, 0.9, 12, True),
        ("Three.", 0.1, 0.2, 4, True),
        ("Thank you.", 0.3, 0.7, 4, False),
        (".", 0.4, 0.0, 4, False),
        ("Thanks.", 0.6, 0.2, 0, True),
        ("Thanks.", 0.6, 0.7, 0, False),
        ("Mm-hmm.", 0.8, None, 0, False),
        ("Thanks.", 0.95, None, 0, True),
        ("Thanks.", 0.6, None, 4, True),
        ("Said in a whisper.", 0.6, None, 0, True),
    ],
)
def test_what_is_kept_where_the_detector_is_unsure(text, probability, silence, clear_chunks, kept):
    odds = [0.99 if at < clear_chunks else 0.6 for at in range(32)]
    window = Window.of([Chunk(np.ones(CHUNK, np.float32), at * CHUNK, p, True) for at, p in enumerate(odds)])
    segment = Segment(0, 1, text, "en", probability, tuple(Word(0, 1, word, probability) for word in text.split()))
    heard = Hypothesis((segment,), "en", {}, silence, True, ())
    assert is_credible(segment, heard, window, needs_speech=True) is kept
