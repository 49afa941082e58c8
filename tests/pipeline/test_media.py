import io

import av
import numpy as np
import pytest

from signals import RATE
from speech_data import encode
from transcribe import Options
from transcribe.pipeline.media import decode_media, decode_pipe


def pieces_of(source, **options):
    return list(decode_media(source, Options(**options), lambda _: None, "it"))


def tone(hertz, seconds=1):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE)


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("a.wav", "pcm_s16le", "5.1"),
        ("a.flac", "flac", "5.1(side)"),
        ("a.ac3", "ac3", "5.1(side)"),
        ("a.m4a", "aac", "5.1"),
        ("a.ogg", "libopus", "5.1"),
    ],
)
def test_the_layout_comes_first_and_names_the_columns(tmp_path, name, codec, layout):
    hertz = {"FL": 300, "FR": 500, "FC": 700, "LFE": 50, "BL": 900, "SL": 900, "BR": 1100, "SR": 1100}
    track = np.stack([tone(hertz[channel.name]) for channel in av.AudioLayout(layout).channels], axis=1)
    names, *arrays = pieces_of(encode(tmp_path / name, track, codec=codec, rate=48000, layout=layout))
    assert list(np.abs(np.fft.rfft(np.concatenate(arrays), RATE, axis=0)).argmax(0)) == [hertz[n] for n in names]


def test_a_wav_without_a_channel_mask_has_no_layout(tmp_path):
    data = bytearray(encode(tmp_path / "a.wav", tone(300), codec="pcm_s16le", layout="5.1").read_bytes())
    data[40:44] = bytes(4)
    assert pieces_of(io.BytesIO(data))[0] == ()


def test_a_new_layout_comes_between_the_arrays_that_it_divides(tmp_path):
    parts = [encode(tmp_path / "a.aac", tone(300), codec="aac", layout=n).read_bytes() for n in ("stereo", "mono")]
    for pieces in (pieces_of(io.BytesIO(b"".join(parts))), list(decode_pipe(io.BytesIO(b"".join(parts)), None))):
        assert [piece for piece in pieces if isinstance(piece, tuple)] == [("FL", "FR"), ("FC",)]
        change = next(at for at, piece in enumerate(pieces) if isinstance(piece, tuple) and at)
        assert (pieces[change - 1].shape[1], pieces[change + 1].shape[1]) == (2, 1)
