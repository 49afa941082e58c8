import io
import os
import threading
from contextlib import suppress

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signals import RATE
from speech_data import GERMAN, SAMPLE, STORY, encode, samples_of, silence
from transcribe import AudioError, Options
from transcribe.pipeline.audio import Recording
from transcribe.pipeline.channels import mix_down

SPEECH = samples_of(SAMPLE)


def read(audio, **options):
    recording = Recording(audio, Options(**options))
    blocks = [mix_down(block) for block in recording.blocks()]
    if recording.error:
        raise recording.error
    assert {block.dtype.name for block in blocks} == {"float32"}
    return np.concatenate(blocks)


def assert_holds(samples, original=SPEECH, at=0):
    """To within 40 ms, which allows for a codec's delay."""
    size = 1 << 21
    match = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(original, size).conj())
    lag = (int(np.abs(match).argmax()) + size // 2) % size - size // 2
    assert abs(lag / RATE - at) < 0.04
    assert np.abs(match).max() > 0.85 * np.linalg.norm(samples) * np.linalg.norm(original)
    assert np.abs(samples).max() > 0.3 * np.abs(original).max()


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout"),
    [
        ("a.wav", "pcm_u8", 16000, "mono"),
        ("a.wav", "pcm_mulaw", 8000, "mono"),
        ("a.wav", "pcm_s24le", 96000, "7.1"),
        ("a.wav", "pcm_f64le", 44100, "stereo"),
        ("a.mp3", "mp3", 44100, "stereo"),
        ("a.m4a", "aac", 48000, "5.1"),
        ("a.ogg", "libopus", 48000, "stereo"),
        ("a.webm", "libopus", 48000, "mono"),
    ],
)
def test_formats_under_a_name_that_lies(tmp_path, caplog, name, codec, rate, layout):
    path = encode(tmp_path / name, SPEECH, codec=codec, rate=rate, layout=layout).rename(tmp_path / "pipe:0 é.flac")
    assert_holds(read(path))
    assert not caplog.messages


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.wv", "wavpack")])
def test_decoding_starts_no_threads(tmp_path, name, codec):
    """A forked child would wait for them for ever when it frees their owner."""
    path = encode(tmp_path / name, np.tile(SPEECH, 3), codec=codec, rate=44100)
    read(path)  # NumPy may start its own threads on first use
    before = {thread.id for thread in psutil.Process().threads()}
    for _ in Recording(path, Options()).blocks():
        assert {thread.id for thread in psutil.Process().threads()} <= before


def test_file_objects_and_pipes(tmp_path):
    data = encode(tmp_path / "a.m4a", SPEECH, codec="aac").read_bytes()  # its index is at the end
    (written := io.BytesIO()).write(data)
    (inside := io.BytesIO(b"head" + data)).seek(4)
    for file in (written, written, inside):
        assert_holds(read(file))
    reader, writer = os.pipe()
    threading.Thread(target=lambda: (os.write(writer, data), os.close(writer))).start()
    with os.fdopen(reader, "rb") as pipe:
        assert_holds(read(pipe))


@pytest.mark.parametrize(
    "array",
    [
        SPEECH.astype(np.float64),
        (SPEECH * 2**15).astype(np.int16),
        (SPEECH * 2**31).astype(">i4"),
        (SPEECH * 127 + 128).astype(np.uint8),
        np.stack([SPEECH, SPEECH]),
        np.stack([SPEECH, -SPEECH], axis=1),
        np.stack([0 * SPEECH, SPEECH], axis=1),
    ],
)
def test_arrays(array):
    assert np.abs(np.abs(read(array)) - np.abs(SPEECH)).max() < 0.02


@pytest.mark.parametrize("channels", [1, 2, 9])
def test_an_array_at_another_rate(channels):
    assert_holds(read(np.repeat(np.repeat(SPEECH, 3)[:, None], channels, axis=1), sample_rate=48000))


def test_a_choice_of_track_or_channel(tmp_path):
    other = SPEECH[::-1]
    film = encode(tmp_path / "film.mkv", SPEECH, other, codec="flac", video=True)
    call = encode(tmp_path / "call.wav", np.stack([SPEECH, other], axis=1), codec="pcm_s16le", layout="stereo")
    assert_holds(read(film))
    assert_holds(read(film, track=1), other)
    assert_holds(read(call, channel=1), other)
    with pytest.raises(AudioError, match="no track 2: it has 2"):
        read(film, track=2)
    with pytest.raises(AudioError, match="no channel 2: it has 2"):
        read(call, channel=2)


def test_audio_that_starts_after_the_picture_keeps_its_place(tmp_path, caplog):
    assert_holds(read(encode(tmp_path / "film.mkv", SPEECH, codec="flac", video=True, delay=3)), at=3)
    assert not caplog.messages


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "mp3"), ("a.m4a", "aac"), ("a.flac", "flac")])
def test_a_range(tmp_path, name, codec):
    story = samples_of(STORY)
    path = encode(tmp_path / name, story, codec=codec, rate=44100)
    part = read(path, start=31.5, end=36)
    assert part.size == 4.5 * RATE
    assert_holds(part, story[int(31.5 * RATE) : 36 * RATE])
    with pytest.raises(AudioError, match=r"ends at 46\.\d+ s, before the start"):
        read(path, start=60)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.wav", "pcm_s16le"), ("a.mp3", "mp3"), ("a.flac", "flac"), ("a.ogg", "libopus"), ("a.mkv", "flac")],
)
def test_a_truncated_file_gives_what_is_there_and_says_so(tmp_path, caplog, name, codec):
    story = samples_of(STORY)
    path = encode(tmp_path / name, story, codec=codec, video=name == "a.mkv")
    os.truncate(path, path.stat().st_size // 2)
    samples = read(path)
    assert 20 * RATE < samples.size < 26 * RATE
    assert_holds(samples, story[: samples.size])
    assert "cut short" in caplog.text


def test_a_wav_that_was_piped_is_not_called_truncated(tmp_path, caplog):
    data = bytearray(encode(tmp_path / "a.wav", SPEECH, codec="pcm_s16le").read_bytes())
    for at in (4, data.index(b"data") + 4):
        data[at : at + 4] = b"\xff" * 4
    assert_holds(read(io.BytesIO(data)))
    assert not caplog.messages


def test_bad_packets_and_metadata_that_is_not_utf8_are_passed_over(tmp_path, caplog):
    data = bytearray(encode(tmp_path / "a.m4a", SPEECH, codec="aac").read_bytes().replace(b"Lavf", b"\xff\xfe\xe9f"))
    data[len(data) // 2 : len(data) // 2 + 600] = b"\xff" * 600
    assert_holds(read(io.BytesIO(data)))
    assert "damaged" in caplog.text


def test_a_stream_whose_format_changes(tmp_path):
    first = encode(tmp_path / "a.aac", SPEECH, codec="aac", rate=44100, layout="stereo").read_bytes()
    second = encode(tmp_path / "b.aac", SPEECH, codec="aac", rate=22050).read_bytes()
    samples = read(io.BytesIO(first + second))
    assert abs(samples.size - 2 * SPEECH.size) < 0.3 * RATE


@pytest.mark.parametrize(("at", "value", "cause"), [(20, b"\x99\x99", "cannot decode"), (24, b"\1\0", "rate of 1 Hz")])
def test_a_header_that_makes_no_sense(tmp_path, at, value, cause):
    data = bytearray(encode(tmp_path / "a.wav", SPEECH, codec="pcm_s16le").read_bytes())
    data[at : at + 2] = value
    with pytest.raises(AudioError, match=cause):
        read(io.BytesIO(data))


@given(st.sampled_from([SAMPLE, GERMAN]), st.dictionaries(st.integers(0, 300), st.integers(0, 255), max_size=6))
def test_any_damage_to_a_header_gives_samples_or_an_audio_error(path, changes):
    data = bytearray(path.read_bytes()[:20000])
    for at, value in changes.items():
        data[at] = value
    with suppress(AudioError):
        assert np.isfinite(read(io.BytesIO(data))).all()


def test_a_playlist_cannot_open_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "secret.wav", SPEECH, codec="pcm_s16le")
    (tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile secret.wav\n")
    with pytest.raises(AudioError):
        read("list.ffconcat")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda folder: folder / "absent.wav", "absent.wav: No such file"),
        (lambda folder: folder, "Is a directory"),
        (lambda folder: io.BytesIO(), "it is empty"),
        (lambda folder: io.BytesIO(b"just some words\n" * 100), "not audio or video"),
        (lambda folder: io.StringIO("text"), "binary mode"),
        (lambda folder: encode(folder / "mute.mp4", codec="aac", video=True), "no audio track"),
        (lambda folder: encode(folder / "nan.wav", silence(1) * np.nan, codec="pcm_f32le"), "NaN"),
        (lambda folder: np.r_[SPEECH, np.inf], "NaN or infinite"),
        (lambda folder: np.zeros(0), "empty"),
        (lambda folder: np.zeros((2, 2, 99)), "1 or 2 axes"),
        (lambda folder: np.zeros((80, 3000)), "channels"),
        (lambda folder: b"RIFF", "expected a path"),
        (lambda folder: None, "expected a path"),
    ],
)
def test_bad_input_is_one_error_with_its_cause(tmp_path, make, cause):
    with pytest.raises(AudioError, match=cause):
        read(make(tmp_path))
