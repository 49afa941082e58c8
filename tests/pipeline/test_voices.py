"""Recordings with several channels, and with faults that must not change the words."""

import numpy as np
import pytest

from signals import RATE, music, reverberant
from speech_data import (
    SAMPLE,
    SAMPLE_TEXT,
    STORY,
    STORY_TEXT,
    encode,
    error_rate,
    samples_of,
    silence,
    story_sentences,
    words,
)

SPEECH = samples_of(STORY)


def sides(overlap):
    """Two people who take turns, and what each says. Each starts `overlap` seconds before the other ends."""
    channels, texts, at = np.zeros((2, SPEECH.size + 12 * RATE), np.float32), ([], []), 0
    for turn, (samples, text) in enumerate(story_sentences()):
        channels[turn % 2, at : at + samples.size] += samples
        texts[turn % 2].append(text)
        at += samples.size - round(overlap * RATE)
    return channels, [" ".join(said) for said in texts]


def said_on(result, channel):
    return " ".join(segment.text for segment in result.segments if segment.channel == channel)


def like(sound, speech, gain=1):
    return (gain * speech.std() / sound.std() * sound)[: speech.size]


@pytest.mark.parametrize(("overlap", "bleed"), [(1.5, 0), (1.5, 0.1), (-0.3, 0.3)])
def test_each_side_of_a_conversation_is_heard_once_on_its_own_channel(base, overlap, bleed):
    channels, texts = sides(overlap)
    far = np.stack([reverberant(channels[1], 0.3, seed=1), reverberant(channels[0], 0.3, seed=2)])
    result = base.transcribe(channels + bleed * far, language="en")
    assert [error_rate(texts[side], said_on(result, side)) < 0.08 for side in (0, 1)] == [True, True]
    starts = [segment.start for segment in result.segments]
    assert (starts, said_on(result, None)) == (sorted(starts), "")


@pytest.mark.parametrize(
    "stereo",
    [
        lambda: [SPEECH, SPEECH],
        lambda: [SPEECH, 0.5 * SPEECH],
        lambda: [reverberant(SPEECH, 0.4, seed) for seed in (1, 2)],
        lambda: [SPEECH + like(music(50, seed), SPEECH, 0.3) for seed in (1, 2)],
    ],
)
def test_ordinary_stereo_is_decoded_once(base, monkeypatch, stereo):
    family, seconds = base._engine.family, []
    features = family.features
    monkeypatch.setattr(family, "features", lambda x, exact: seconds.append(x.size / RATE) or features(x, exact=exact))
    result = base.transcribe(np.stack(stereo()), language="en")
    assert error_rate(STORY_TEXT, said_on(result, None)) < 0.05
    assert sum(seconds) < 1.3 * SPEECH.size / RATE


@pytest.mark.parametrize("as_file", [True, False])
def test_a_films_dialogue_is_in_the_centre(base, tmp_path, as_file):
    front, rear = like(music(50, 1), SPEECH, 2), like(music(50, 2), SPEECH)
    bass = like(np.sin(2 * np.pi * 50 * np.arange(SPEECH.size) / RATE), SPEECH, 2)
    film = 0.3 * np.stack([front, front, SPEECH, bass, rear, rear], axis=1)
    audio = encode(tmp_path / "film.flac", film, codec="flac", layout="5.1") if as_file else film
    assert error_rate(STORY_TEXT, base.transcribe(audio).text) < 0.02


def test_a_voice_beside_the_centre_is_kept(base, tmp_path):
    (left, centre), _ = sides(-0.3)
    film = np.stack([left, 0 * left, centre, *[0 * left] * 3], axis=1)
    result = base.transcribe(encode(tmp_path / "film.flac", film, codec="flac", layout="5.1"))
    assert error_rate(STORY_TEXT, result.text) < 0.02


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: np.stack([0.01 * x + 0.3, 0.01 * x - 0.3]),
        lambda x: np.stack([like(music(50), x) + x, like(music(50), x) - x]),
    ],
    ids=["opposite offsets", "inverted over music"],
)
def test_a_fault_of_the_recording_costs_no_words(base, spoil):
    assert error_rate(SAMPLE_TEXT, base.transcribe(spoil(samples_of(SAMPLE))).text) == 0


def test_heavily_clipped_speech_loses_no_sentence(base):
    heard = base.transcribe((50 * SPEECH).clip(-1, 1)).text
    assert error_rate(STORY_TEXT, heard) < 0.15
    assert len(words(heard)) == pytest.approx(len(words(STORY_TEXT)), abs=4)


def test_speech_under_louder_music(base):
    assert error_rate(STORY_TEXT, base.transcribe(SPEECH + like(music(50), SPEECH, 1.8)).text) < 0.15


def test_a_channel_that_starts_to_speak_late_keeps_its_place_in_time(base):
    sample = samples_of(SAMPLE)
    left = np.concatenate([SPEECH, silence(10), SPEECH])
    right = np.concatenate([silence(47), sample, silence(60)])[: left.size]
    result = base.transcribe(np.stack([left, right]))
    assert error_rate(f"{STORY_TEXT} {SAMPLE_TEXT} {STORY_TEXT}", result.text) < 0.02
    assert error_rate(SAMPLE_TEXT, said_on(result, 1)) == 0
