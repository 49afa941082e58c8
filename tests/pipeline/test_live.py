import json
import signal
import subprocess
import sys
import threading
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signals import RATE, noises
from speech_data import SAMPLE, SAMPLE_TEXT, STORY, STORY_TEXT, encode, error_rate, pcm, samples_of, silence
from transcribe import AudioError, OptionError, Word
from transcribe.cli.microphone import microphone
from transcribe.pipeline import live_audio
from transcribe.pipeline.agreement import count_repeated
from transcribe.pipeline.live import UNIT


def final_text(updates):
    return " ".join(update.text for update in updates if update.final)


def pieces(data, size):
    return (data[at : at + size] for at in range(0, len(data), size))


@pytest.fixture
def in_step(monkeypatch):
    """The stream takes the least that it can each time, as when it keeps up with a live source."""
    take = live_audio.LiveReader.take
    monkeypatch.setattr(live_audio.LiveReader, "take", lambda self, least, most, unit: take(self, least, UNIT, unit))


def test_final_text_comes_early_in_order_and_once(base, in_step):
    updates = list(base.stream(pieces(samples_of(STORY), 777), language="en"))
    finals = [update for update in updates if update.final]
    assert error_rate(STORY_TEXT, final_text(updates)) <= error_rate(STORY_TEXT, base.transcribe(STORY).text) + 0.03
    assert len(finals) > 30
    assert any(update.text for update in updates if not update.final)
    times = [time for update in finals for word in update.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert updates[-1].final


def test_a_backlog_is_worked_off_in_long_passes_without_loss(base, monkeypatch):
    passes, features = [], base._engine.family.features
    monkeypatch.setattr(base._engine.family, "features", lambda *a, **k: passes.append(1) or features(*a, **k))
    text = final_text(base.stream([np.tile(samples_of(STORY), 3)]))
    assert error_rate(" ".join([STORY_TEXT] * 3), text) < 0.05
    assert len(passes) < 20


def test_a_pause_makes_the_text_final_while_the_source_is_still_open(tiny):
    answered = threading.Event()

    def source():
        yield np.concatenate([silence(20), samples_of(SAMPLE), silence(1.5)])
        answered.wait()

    updates = []
    for update in tiny.stream(source()):
        updates.append(update)
        if final_text(updates).endswith("come out."):
            answered.set()
    assert error_rate(SAMPLE_TEXT, final_text(updates)) == 0
    assert updates[0].start == pytest.approx(20.2, abs=0.3)


@pytest.mark.parametrize("kind", ["bytes split inside samples", "48 kHz stereo", "one reused buffer"])
def test_chunks_of_any_kind(tiny, kind):
    samples, options = samples_of(SAMPLE), {}
    if kind == "48 kHz stereo":
        chunks, options = pieces(np.stack([samples.repeat(3)] * 2, axis=1), 961), {"sample_rate": 48000}
    elif kind == "one reused buffer":
        buffer = np.zeros(400, np.float32)
        chunks = (np.copyto(buffer[: len(part)], part) or buffer for part in pieces(samples, 400))
    else:
        chunks = [b"", *pieces(pcm(samples), 333)]
    assert error_rate(SAMPLE_TEXT, final_text(tiny.stream(chunks, **options))) == 0


def test_nothing_and_noise_give_no_text(tiny, in_step):
    assert list(tiny.stream([])) == []
    assert final_text(tiny.stream([noises(50)])) == ""


def test_what_came_before_a_bad_chunk_is_made_final(tiny):
    updates = []
    with pytest.raises(AudioError, match="NaN"):
        updates.extend(tiny.stream([samples_of(SAMPLE), np.array([np.nan])]))
    assert error_rate(SAMPLE_TEXT, final_text(updates)) == 0
    with pytest.raises(OptionError, match="iterable of chunks"):
        tiny.stream(str(SAMPLE))


def test_an_endless_source_is_not_read_far_ahead(tiny):
    read = []
    with tiny.stream(read.append(1) or samples_of(SAMPLE) for _ in iter(int, 1)) as stream:
        next(stream)
    assert len(read) * len(samples_of(SAMPLE)) < 110 * RATE


@given(st.lists(st.sampled_from(["very", "a", "the", "river", "no"]), min_size=2, max_size=12), st.data())
def test_the_final_words_are_found_in_a_pass_that_differs_a_little(texts, data):
    words = [Word(0.4 * at, 0.4 * at + 0.4, text, 1) for at, text in enumerate(texts)]
    count, shift = data.draw(st.integers(1, len(words))), data.draw(st.floats(-0.15, 0.15))
    lost = data.draw(st.integers(0, count - 1))  # to a cut of the audio
    heard = [Word(word.start + shift, word.end + shift, f"{word.text.title()},", 1) for word in words[lost:]]
    assert count_repeated(words[lost:count], heard, words[count - 1].end) == count - lost


def test_final_words_that_a_pass_leaves_out_take_no_new_ones_with_them():
    heard = [Word(3 + 0.3 * at, 3.3 + 0.3 * at, text, 1) for at, text in enumerate(["then", "the", "others", "left"])]
    assert count_repeated([Word(1, 1.5, "weather", 1), Word(1.5, 2.8, "there", 1)], heard, 2.8) == 0


@pytest.mark.parametrize("format", ["raw", "wav", "ogg"])
def test_the_command_answers_before_stdin_ends_and_ctrl_c_loses_nothing(tmp_path, format):
    samples = np.concatenate([samples_of(SAMPLE), silence(3)])
    codec = {"wav": "pcm_s16le", "ogg": "libopus"}.get(format)
    data = encode(tmp_path / f"a.{format}", samples, codec=codec).read_bytes() if codec else pcm(samples)
    command = [sys.executable, "-m", "transcribe", "live", "-m", "tiny", "-f", "json", *["--raw"] * (not codec)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(data)
        process.stdin.flush()
        finals = []
        while not " ".join(finals).endswith("out."):
            update = json.loads(process.stdout.readline())
            finals += [update["text"]] * update["final"]
        process.send_signal(signal.SIGINT)
        assert (process.wait(20), process.stdout.read()) == (0, b"")
    assert error_rate(SAMPLE_TEXT, " ".join(finals)) == 0


def test_raw_audio_without_the_flag_is_explained(cli):
    done = cli("live", "-m", "tiny", input=bytes(64000), text=False, encoding=None)
    assert (done.returncode, b"add --raw" in done.stderr) == (1, True)


def test_the_microphone_gives_its_chunks_and_its_rate(monkeypatch):
    class RawInputStream:
        samplerate = 44100.0

        def __init__(self, device, callback, finished_callback, **_):
            assert device == 3
            for chunk in (b"ab", b"cd"):
                callback(bytearray(chunk), 1, None, types.SimpleNamespace(input_overflow=False))
            finished_callback()

        __enter__ = __exit__ = lambda *_: None

    monkeypatch.setitem(sys.modules, "sounddevice", types.SimpleNamespace(RawInputStream=RawInputStream))
    with microphone("3") as (chunks, rate):
        assert (list(chunks), rate) == ([b"ab", b"cd"], 44100)
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(AudioError, match=r"\[microphone\]"), microphone(None):
        pass
