"""Whole recordings through a real model."""

from itertools import pairwise

import numpy as np
import pytest

import transcribe
from signals import RATE, music, noises, pink_noise
from speech_data import (
    GERMAN,
    SAMPLE,
    SAMPLE_TEXT,
    SPANISH,
    STORY,
    STORY_TEXT,
    error_rate,
    samples_of,
    silence,
    story_sentences,
    words,
)


def spaced_out(pauses):
    """The story with pauses before its sentences, and each sentence's span of sound."""
    parts, spans = [], []
    for (samples, _), pause in zip(story_sentences(), pauses, strict=False):
        loud = (sum(map(len, parts)) + np.flatnonzero(np.abs(samples) > 0.02)) / RATE + pause
        parts += [silence(pause), samples]
        spans.append((loud[0], loud[-1]))
    return np.concatenate(parts), spans


def fix_detector(monkeypatch, probability):
    def detect(_, gates, memory):
        return np.full(len(gates), probability)

    monkeypatch.setattr("transcribe.models.vad.VoiceDetector.probabilities", detect)


def test_no_word_is_dropped_or_doubled_at_a_cut(base):
    result = base.transcribe(np.tile(samples_of(STORY), 4), language="en")
    assert error_rate(" ".join([STORY_TEXT] * 4), result.text) < 0.01
    assert result.duration == pytest.approx(4 * samples_of(STORY).size / RATE)
    assert all(a.start < a.end <= b.start for a, b in pairwise(result.segments))


def test_a_sentence_that_is_really_repeated_is_kept_each_time(base):
    samples, text = story_sentences()[1]
    assert error_rate(" ".join([text] * 12), base.transcribe(np.tile(samples, 12), language="en").text) < 0.02


@pytest.mark.parametrize("options", [{}, {"word_timestamps": True}, {"word_timestamps": True, "beam_size": 3}])
def test_times_refer_to_the_recording_across_long_silences(base, options):
    samples, spans = spaced_out([40, 0, 75, 3, 20])
    result = base.transcribe(samples, **options)
    assert error_rate(" ".join(text for _, text in story_sentences()[:5]), result.text) < 0.02
    for start, end in (spans[0], *spans[2:]):
        assert min(abs(segment.start - start) for segment in result.segments) < 0.25
        assert min(abs(segment.end - end) for segment in result.segments) < 0.4
    assert max(segment.end - segment.start for segment in result.segments) < 10


@pytest.mark.parametrize("heads", [None, 2, [(4, 2), (4, 3), (5, 1), (5, 4)]])
def test_each_sentences_first_word_starts_with_its_sound(base, heads):
    samples, spans = spaced_out([0.3] * 12)
    result = base.transcribe(samples, word_timestamps=True, alignment_heads=heads)
    heard = [word for segment in result.segments for word in segment.words]
    firsts = [heard[0], *(word for before, word in pairwise(heard) if before.text.endswith("."))]
    assert [word.start for word in firsts] == pytest.approx([start for start, _ in spans], abs=0.2)
    assert " ".join(word.text for word in heard) == result.text
    assert all(a.start < a.end <= b.start and 0 < a.probability <= 1 for a, b in pairwise(heard))


@pytest.mark.parametrize("sound", [silence, noises, music])
def test_sound_without_speech_gives_no_text(tiny, sound):
    result = tiny.transcribe(sound(120))
    assert (result.text, result.segments, result.language, result.duration) == ("", (), None, 120)


def test_a_tune_that_fools_the_detector_gives_no_text(base, monkeypatch):
    fix_detector(monkeypatch, 0.7)
    assert base.transcribe(music(60)).text == ""


@pytest.mark.parametrize("gain", [0.002, 30000])
def test_very_quiet_or_unscaled_speech(tiny, gain):
    assert error_rate(SAMPLE_TEXT, tiny.transcribe(samples_of(SAMPLE) * gain).text) == 0


def test_a_quiet_speaker_after_a_loud_one(base):
    (quiet, second), (loud, first) = story_sentences()[1:3]
    samples = np.concatenate([loud, silence(0.5), quiet * 0.01, silence(0.5), loud])
    assert error_rate(f"{first} {second} {first}", base.transcribe(samples).text) == 0


def test_one_word_in_a_minute_of_noise(base):
    last = base.transcribe(STORY, word_timestamps=True).segments[-1].words[-1]
    samples = 0.003 * pink_noise(60 * RATE, np.random.default_rng(0))
    word = samples_of(STORY)[int(last.start * RATE) :]
    samples[30 * RATE : 30 * RATE + word.size] += word
    (segment,) = base.transcribe(samples, language="en").segments
    assert words(segment.text) == ["hello"]
    assert segment.start == pytest.approx(30, abs=0.25)


def test_the_language_comes_from_speech_not_from_the_jingle(base):
    result = base.transcribe(np.concatenate([music(45), samples_of(GERMAN)]))
    assert result.language == "de"
    assert result.segments[0].start > 44.5
    assert "Kindern" in result.text


def test_a_change_of_language_is_followed(base):
    parts = [samples_of(STORY), samples_of(SPANISH), samples_of(GERMAN), samples_of(GERMAN)]
    result = base.transcribe(np.concatenate(parts))
    assert list(dict.fromkeys(segment.language for segment in result.segments)) == ["en", "es", "de"]
    assert {"hello", "amigos", "kindern"} <= set(words(result.text))
    assert result.language == "en"


def test_translation(base):
    result = base.transcribe(SPANISH, task="translate")
    assert result.language == "es"
    assert {"friends", "restaurant"} <= set(words(result.text))


def test_a_prompt_applies_to_every_window(base):
    samples = np.tile(samples_of(STORY), 3)
    assert words(base.transcribe(samples).text).count("neighbour") == 0
    prompt = "My neighbour, your neighbour and their neighbour like the colour grey."
    assert words(base.transcribe(samples, initial_prompt=prompt).text).count("neighbour") == 3


def test_a_range_keeps_the_recordings_times(tiny):
    samples, spans = spaced_out([1] * 12)
    result = tiny.transcribe(samples, start=spans[8][0] - 0.5, end=spans[8][1] + 0.5)
    assert error_rate(story_sentences()[8][1], result.text) == 0
    assert result.segments[0].start == pytest.approx(spans[8][0], abs=0.25)


@pytest.mark.parametrize("vad", [True, False])
def test_speech_that_the_detector_misses_is_kept(tiny, monkeypatch, vad):
    fix_detector(monkeypatch, 0.0)
    assert error_rate(SAMPLE_TEXT, tiny.transcribe(SAMPLE, vad=vad).text) == 0


def test_without_the_detector_steady_sound_reaches_the_model(tiny, monkeypatch):
    family, heard = tiny._engine.family, []
    features = family.features
    monkeypatch.setattr(family, "features", lambda x, exact: heard.append(x.size) or features(x, exact=exact))
    noise = 0.1 * pink_noise(9 * RATE, np.random.default_rng(0))
    assert (tiny.transcribe(noise).text, heard) == ("", [])
    tiny.transcribe(noise, vad=False)
    assert heard[0] == noise.size


def test_results_are_the_same_for_any_run_batch_and_number_of_threads(tiny):
    samples = np.concatenate([samples_of(STORY), samples_of(GERMAN), samples_of(STORY)])
    expected = tiny.transcribe(samples, word_timestamps=True)
    for settings in (
        {"batch_size": 1, "threads": 1},
        {"group_threads": 1},
        {"encoder_batch": 2, "reuse_graphs": True, "feeding_threads": 2},
    ):
        with transcribe.load("whisper-tiny", **settings) as other:
            assert other.transcribe(samples, word_timestamps=True) == expected


@pytest.mark.parametrize("weights", ["int5", "int4"])
def test_smaller_weights(weights):
    with transcribe.load("whisper-base", weights=weights) as model:
        assert error_rate(STORY_TEXT, model.transcribe(STORY).text) < 0.05
