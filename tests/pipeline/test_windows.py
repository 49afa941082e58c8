"""Finding speech and cutting windows, with a scripted detector."""

from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from signals import RATE, music, pink_noise
from speech_data import SAMPLE, samples_of, silence
from transcribe.models.vad import CHUNK
from transcribe.pipeline.speech import AFTER, BEFORE, MIN_SPEECH, Measured, SpeechFinder, unsteady
from transcribe.pipeline.windows import WindowPacker

TURNS = st.lists(st.tuples(st.integers(MIN_SPEECH, 1200), st.integers(1, 300)), max_size=8)  # speech, then pause


def windows_of(turns, keep_all=False, tail=0, block=320):
    """Also returns the samples, and which chunks are speech."""
    speech = np.array([flag for spoken, paused in turns for flag in [True] * spoken + [False] * paused], bool)
    samples = np.random.default_rng(0).standard_normal(speech.size * CHUNK).astype(np.float32)
    samples = (samples * np.repeat(np.where(speech, 0.2, 0.001), CHUNK).astype(np.float32))[: samples.size - tail]
    detector = SimpleNamespace(probabilities=lambda gates, _: 0.9 * gates)
    finder, packer, windows = SpeechFinder(0, keep_all), WindowPacker(30), []
    for at in range(0, speech.size, block):
        verdicts = speech[at : at + block]
        measured = Measured(samples[at * CHUNK : (at + block) * CHUNK], verdicts, np.zeros_like(verdicts))
        windows += packer.push(finder.push(measured, detector))
    return [*windows, *packer.push(finder.finish()), *packer.flush()], samples, speech


@given(TURNS, st.integers(0, CHUNK - 1))
def test_without_skipping_the_windows_are_the_recording(turns, tail):
    windows, samples, _ = windows_of(turns, keep_all=True, tail=tail)
    np.testing.assert_array_equal(np.concatenate([samples[:0], *(window.samples for window in windows)]), samples)
    assert all(window.seconds <= 30 for window in windows)


@given(TURNS, st.sampled_from([37, 320]))
def test_speech_and_its_surroundings_are_kept_once_and_know_their_time(turns, block):
    windows, samples, speech = windows_of(turns, block=block)
    near = [at for at in range(speech.size) if speech[max(0, at - AFTER) : at + BEFORE + 1].any()]
    kept = [start // CHUNK for window in windows for start in window.starts]
    assert (kept, speech[near[len(kept) :]].any()) == (near[: len(kept)], False)  # a last margin needs no window
    for window in windows:
        np.testing.assert_array_equal(window.speech, speech[window.starts // CHUNK])
        time = round(window.seconds * 0.37, 3)
        assert window.samples[round(time * 16000)] == samples[round(window.recording_time(time, False) * 16000)]


@given(st.lists(st.tuples(st.integers(20, 300), st.integers(6, 60)), min_size=6, max_size=20))
def test_cuts_fall_in_pauses(turns):
    windows, _, _ = windows_of(turns)
    assert not any(window.speech[0] for window in windows[1:])


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 50)), max_size=12), st.integers(1, 9))
def test_the_size_of_the_blocks_changes_nothing(turns, block):
    def verdicts(block):
        return [(w.starts.tolist(), w.speech.tolist()) for w in windows_of(turns, block=block)[0]]

    assert verdicts(block) == verdicts(1000)


def test_a_click_is_not_speech():
    assert windows_of([(0, 50), (MIN_SPEECH - 1, 100)])[0] == []


def test_only_silence_and_steady_noise_are_sure_to_be_empty():
    noise, hum = pink_noise(9 * RATE, np.random.default_rng(0)), np.sin(np.arange(9 * RATE, dtype=np.float32) / 5)
    assert [unsteady(sound).mean() < 0.1 for sound in (silence(9), noise, hum)] == [True] * 3
    assert [unsteady(sound).mean() > 0.6 for sound in (music(9), (50 * samples_of(SAMPLE)).clip(-1, 1))] == [True] * 2
