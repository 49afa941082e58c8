"""What is kept and what is decoded again, with a scripted model."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcribe import Options, Segment, Word
from transcribe.models.family import Confidence, Hypothesis
from transcribe.models.vad import CHUNK
from transcribe.pipeline.account import account
from transcribe.pipeline.evidence import spoken
from transcribe.pipeline.spoken_language import by_language, phrases_of
from transcribe.pipeline.timing import without_overlaps
from transcribe.pipeline.windows import Window


def window_of(probabilities, levels=None, is_sound=False):
    odds, samples = np.array(probabilities), np.repeat(np.float32(levels or [0.5] * len(probabilities)), CHUNK)
    return Window(samples, CHUNK * np.arange(odds.size), odds, odds >= 0.5, (odds >= 0.5) | is_sound)


# Six sentences of four seconds, each ending in a pause.
SPEAKING = [float(at % 125 < 110) for at in range(750)]
WINDOW = window_of(SPEAKING, SPEAKING)
UNDER_MUSIC = window_of([0.0] * 125 + SPEAKING[125:], is_sound=True)


def sentence(text, start, end):
    times = pairwise(np.linspace(start, end, len(text.split()) + 1).tolist())
    words = tuple(Word(*span, word, 0.9) for word, span in zip(text.split(), times, strict=True))
    return Segment(start, end, text, "en", 0.9, words)


def hypothesis(segments=(), confidence=Confidence.SURE, language="en", **fields):
    return Hypothesis(tuple(segments), (confidence,) * len(segments), (), language, **fields)


def sentences_in(window):
    """As a perfect model would hear them. The words of sentence 3 are all "3"."""
    chunks = window.starts // CHUNK
    for number in range(6):
        inside = np.flatnonzero((chunks // 125 == number) & (chunks % 125 < 110))
        if inside.size > 100:
            yield sentence(" ".join([str(number)] * 8), inside[0] * 0.032, inside[-1] * 0.032)


def listen(model, window=WINDOW):
    """`model` gets the sentences in the audio, and returns what it hears. Returns the text and each request's."""
    requests = []

    def decode(part, _=()):
        said = list(sentences_in(part))
        requests.append("".join(segment.text[0] for segment in said))
        return hypothesis(model(said))

    segments = account(window, decode(window), decode, Options())
    assert [round(segment.start / 4) for segment in segments] == [int(segment.text[0]) for segment in segments]
    assert all(len(segment.words) == 8 for segment in segments)
    return "".join(segment.text[0] for segment in segments), requests


def test_a_good_window_is_decoded_once():
    assert listen(lambda said: said) == ("012345", ["012345"])


def test_after_an_early_end_only_the_rest_is_decoded_again():
    assert listen(lambda said: said[:4]) == ("012345", ["012345", "45"])


def test_the_sentences_that_were_skipped_are_decoded_together():
    assert listen(lambda said: said[::2] if len(said) == 6 else said) == ("012345", ["012345", "135"])


def test_a_hole_shows_in_the_words_of_a_segment_that_spans_it():
    def model(said):
        if len(said) < 6:
            return said
        words = said[0].words + said[4].words
        return [Segment(0, words[-1].end, " ".join(word.text for word in words), "en", 0.9, words), said[5]]

    assert listen(model) == ("012345", ["012345", "123"])


def test_a_word_cannot_cover_the_repeats_that_were_skipped():
    def model(said):
        if len(said) < 6:
            return said
        stretched = replace(said[0].words[-1], end=said[2].end)
        return [replace(said[0], words=(*said[0].words[:-1], stretched)), *said[3:]]

    assert listen(model)[0] == "012345"


def test_a_window_that_fails_whole_is_split_in_a_pause():
    text, requests = listen(lambda said: [] if len(said) == 6 else said)
    assert (text, "".join(requests[1:]), len(requests)) == ("012345", "012345", 3)


def test_a_model_that_always_fails_is_not_asked_for_ever():
    text, requests = listen(lambda said: [])
    assert (text, len(requests) <= 7) == ("", True)


@pytest.mark.parametrize(("probability", "text"), [(0.3, "2"), (0.9, "x")])
def test_a_suspect_sentence_gives_way_to_a_likelier_reading_of_it_alone(probability, text):
    said = list(sentences_in(WINDOW))
    words = tuple(replace(word, text="x", probability=probability) for word in said[2].words)
    said[2] = replace(said[2], text=" ".join("x" * 8), words=words)
    heard = hypothesis(said, suspects=((said[2].start, said[2].end),))
    segments = account(WINDOW, heard, lambda part, _: hypothesis(list(sentences_in(part))), Options())
    assert "".join(segment.text[0] for segment in segments) == f"01{text}345"


def test_speech_that_the_detector_missed_is_taken_from_the_model():
    assert listen(lambda said: said, UNDER_MUSIC) == ("012345", ["012345"])
    assert listen(lambda said: said[1:] if len(said) == 6 else said, UNDER_MUSIC) == ("012345", ["012345", "0"])


@pytest.mark.parametrize(
    ("text", "seconds", "confidence", "clear_chunks", "kept"),
    [
        ("Three.", 0.5, Confidence.DOUBTFUL, 12, True),
        ("Three.", 0.5, Confidence.PLAUSIBLE, 4, True),
        ("Thank you.", 0.5, Confidence.DOUBTFUL, 4, False),
        (".", 0.5, Confidence.SURE, 12, False),
        ("Thanks for watching!", 1, Confidence.SURE, 0, False),
        ("This is said under loud music.", 2, Confidence.SURE, 0, True),
        ("This is said under loud music.", 2, Confidence.PLAUSIBLE, 0, False),
        ("Nobody draws five words out so.", 20, Confidence.SURE, 0, False),
        ("These words take no time at all.", 0, Confidence.SURE, 12, False),
    ],
)
def test_the_less_the_detector_heard_the_more_the_model_must_vouch(text, seconds, confidence, clear_chunks, kept):
    window = window_of([0.99 if at < clear_chunks else 0.1 for at in range(750)], is_sound=True)
    heard = hypothesis([sentence(text, 0, seconds)], confidence)
    assert [segment.text for segment in spoken(window, heard, Options(), is_retry=False)] == [text] * kept


def test_words_that_find_no_time_after_the_rest_are_dropped():
    said, invented = sentence("That is all.", 0, 2), sentence("Thanks for watching!", 2, 2)
    both = Segment(0, 2, f"{said.text} {invented.text}", "en", 0.9, said.words + invented.words)
    assert [segment.text for segment in spoken(WINDOW, hypothesis([both]), Options(), False)] == [said.text]


@given(st.lists(st.integers(0, 24_000), min_size=2, max_size=60).map(sorted))
def test_every_word_gets_a_time_of_its_own(milliseconds):
    words = tuple(Word(start / 1000, end / 1000, "a", 1) for start, end in pairwise(milliseconds))
    (segment,) = without_overlaps([Segment(0, 24, " ".join("a" * len(words)), "en", 1, words)], WINDOW)
    assert len(segment.words) == len(words)
    assert all(0 <= word.start < word.end <= 24 for word in segment.words)
    assert all(word.end <= following.start for word, following in pairwise(segment.words))


def languages_of(heard, before=None):
    """Each part's sentences, and the language in which it is decoded."""

    def decode(part, expected):
        return hypothesis(language=expected[0] if expected else "de", language_probabilities={"de": 0.4, "en": 0.3})

    parts = by_language(WINDOW, heard, decode, lambda: before)
    return [("".join(segment.text[0] for segment in sentences_in(part)), each.language) for part, each in parts]


def test_a_window_is_cut_where_its_language_changes():
    english, german = {"en": 0.9, "de": 0.1}, {"en": 0.1, "de": 0.9}
    phrases = tuple(german if 250 < (span.start + span.stop) / 2 < 375 else english for span in phrases_of(WINDOW))
    heard = hypothesis(language_probabilities=english, phrase_languages=phrases)
    assert languages_of(heard) == [("01", "en"), ("2", "de"), ("345", "en")]


def test_most_phrases_outvote_the_window():
    phrases = ({"en": 0.45, "ar": 0.3, "de": 0.25},) * len(phrases_of(WINDOW))
    heard = hypothesis(language="ar", language_probabilities={"ar": 0.75, "en": 0.25}, phrase_languages=phrases)
    assert {language for _, language in languages_of(heard)} == {"en"}


@pytest.mark.parametrize(("odds", "language"), [(0.55, "de"), (0.95, "en")])
def test_only_a_doubtful_language_gives_way_to_the_one_before(odds, language):
    heard = hypothesis(language_probabilities={"en": odds, "de": 1 - odds})
    assert languages_of(heard, before="de") == [("012345", language)]
