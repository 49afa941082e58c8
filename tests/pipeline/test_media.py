import gzip
import http.client
import io
import struct
import zlib
from contextlib import suppress
from types import SimpleNamespace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signals import RATE
from speech_data import GERMAN, SPANISH, encode
from transcribe import AudioError, Options, TranscribeError
from transcribe.pipeline.containers import split_stream
from transcribe.pipeline.media import decode_media, decode_pipe


def pieces_of(source, **options):
    return list(decode_media(source, Options(**options), lambda _: None, "it"))


def joined(pieces):
    """The first channel, with silence for what is skipped."""
    return np.concatenate([np.zeros(p) if isinstance(p, int) else p[:, 0] for p in pieces if not isinstance(p, tuple)])


def samples(data, **options):
    return joined(pieces_of(io.BytesIO(data), **options))


def pipe(data, size=1 << 16):
    file = io.BytesIO(data)
    return SimpleNamespace(read=lambda count: file.read(min(count, size)))


def noise(seconds):
    return np.random.default_rng(0).uniform(-0.9, 0.9, round(seconds * RATE))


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


def ogg(*tracks, codec="libopus", rate=48000, layout="mono", serial=0):
    with av.open(file := io.BytesIO(), "w", "ogg", {"fflags": "bitexact", "serial_offset": str(serial)}) as container:
        streams = [container.add_stream(codec, rate, {"strict": "-2"}, layout=layout) for _ in tracks]
        for stream, track in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(track.astype(np.float32)[None], "flt", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            container.mux(stream.encode(frame) + stream.encode())
    return file.getvalue()


VORBIS = {"codec": "vorbis", "layout": "stereo", "rate": 44100}
FLAC = {"codec": "flac", "rate": 22050}
CHAINS = {
    "opus with one serial number": [{}] * 3,
    "opus": [{"serial": serial} for serial in range(3)],
    "vorbis": [VORBIS | {"serial": serial} for serial in range(3)],
    "flac": [FLAC] * 3,
    "rates": [VORBIS, VORBIS | {"rate": 22050, "serial": 1}, VORBIS | {"rate": 48000, "serial": 2}],
    "channels": [{}, {"layout": "stereo", "serial": 1}, {"serial": 2}],
    "codecs": [VORBIS, {"serial": 1}, FLAC | {"serial": 2}],
}


def links_of(chain):
    return [ogg(tone(130 + 70 * index, 2.37), **settings) for index, settings in enumerate(CHAINS[chain])]


@pytest.mark.parametrize("chain", CHAINS)
def test_a_chain_gives_the_samples_of_its_links(tmp_path, caplog, chain):
    links = links_of(chain)
    clean = np.concatenate([samples(link) for link in links])
    (path := tmp_path / "a.ogg").write_bytes(data := b"".join(links))
    for source in (path, io.BytesIO(data), pipe(data)):
        expected = []
        assert np.array_equal(joined(decode_media(source, Options(), expected.append, "it")), clean)
        assert not expected
    assert np.array_equal(joined(decode_pipe(pipe(data, 333), None)), clean)
    assert not caplog.messages


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("start", [3, 4.2, 5, 6.9])
def test_a_start_in_a_later_link_keeps_the_times(caplog, chain, start):
    data = b"".join(links_of(chain))
    whole, part, first = samples(data), samples(data, start=start), round(start * RATE)
    assert abs(part.size - whole.size) <= 2
    assert np.abs(part[first : first + 1600] - whole[first : first + 1600]).max() < 0.1
    assert not caplog.messages


def test_a_link_that_is_cut_short_or_unreadable_does_not_take_the_next_with_it(caplog):
    link, last = GERMAN.read_bytes(), SPANISH.read_bytes()
    clean = samples(last)
    for damaged in (link[: len(link) // 2], link.replace(b"OpusHead", b"Whatever")):
        caplog.clear()
        assert np.array_equal(samples(damaged + last)[-clean.size :], clean)
        assert "damaged or cut short" in caplog.text


def test_the_tracks_of_a_link_stay_together(caplog):
    link = ogg(tone(300), tone(700))
    for track, hertz in enumerate((300, 700)):
        both = samples(2 * link, track=track)
        assert both.size == 2 * RATE
        assert np.abs(np.fft.rfft(both[RATE:])).argmax() == hertz
    assert not caplog.messages


def test_a_live_link_is_decoded_before_the_next_arrives():
    def read(_):
        assert chunks, "it waited for the next link"
        return chunks.pop()

    chunks, count = [ogg(tone(300, 3))] * 2, 0
    pieces = decode_pipe(SimpleNamespace(read=read), None)
    while count < 5.9 * RATE:
        count += len(next(pieces))


GROUPED = ogg(tone(300, 0.1), tone(700, 0.1))
SINGLE = ogg(tone(300, 0.1))


@given(st.lists(st.sampled_from([GROUPED, SINGLE, SINGLE[:-9]]), min_size=1, max_size=5), st.integers(1, 700))
def test_links_are_found_however_the_bytes_arrive(links, size):
    data = b"".join(links)
    assert [b"".join(link) for link in split_stream(data[at : at + size] for at in range(0, len(data), size))] == links


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def wav(sound, stated=None, after=b"", *, width=2, rf64=False, riff=None):
    stated = len(sound) if stated is None else stated
    chunks = chunk(b"fmt ", struct.pack("<HHIIHH", 1, 1, RATE, RATE * width, width, 8 * width))
    if rf64:
        chunks = chunk(b"ds64", struct.pack("<QQQI", 72 + stated, stated, stated // width, 0)) + chunks
        riff = stated = 0xFFFFFFFF
    riff = min(36 + stated, 0xFFFFFFFF) if riff is None else riff
    magic = b"RF64" if rf64 else b"RIFF"
    return magic + struct.pack("<I", riff) + b"WAVE" + chunks + b"data" + struct.pack("<I", stated) + sound + after


SOUND = (noise(3) * 2**15).astype("<i2").tobytes()[:-2] + b"\1\0"  # its last byte looks like padding
CLEAN = np.frombuffer(SOUND, "<i2") / 2**15
INFO = chunk(b"LIST", b"INFO" + chunk(b"INAM", b"A title\0"))
TAGS = [
    b"",
    INFO,
    chunk(b"cue ", bytes(28)) + chunk(b"bext", b"x" * 603) + chunk(b"id3 ", b"ID3\3" + bytes(6)),
    b"TAG" + b"A title".ljust(125, b"\0"),
    INFO + b"TAG" + b"x" * 125,
    b"ID3\4\0\0\0\0\0\x14" + bytes(20),
]


@pytest.mark.parametrize("stated", [0, 2, 32000, len(SOUND) - 2, len(SOUND), 0x7FFFFFFF, 0xFFFFFFFF])
@pytest.mark.parametrize("tags", TAGS, ids=range(len(TAGS)))
def test_a_wav_gives_all_its_sound_and_no_tags_whatever_length_it_states(caplog, stated, tags):
    for settings in ({}, {"riff": 0}, {"riff": 36 + len(SOUND + tags)}, {"rf64": stated <= len(SOUND)}):
        expected = []
        pieces = decode_media(pipe(wav(SOUND, stated, tags, **settings)), Options(), expected.append, "it")
        assert np.array_equal(joined(pieces), CLEAN)
        assert expected == [pytest.approx(3)]
    assert not caplog.messages


@pytest.mark.parametrize("after", [chunk(b"odd!", b"abc") + chunk(b"mine", bytes(99)), INFO[:-5], INFO + b"junk"])
def test_chunks_that_are_unknown_or_damaged_are_not_sound(after):
    assert np.array_equal(samples(wav(SOUND, after=after)), CLEAN)


@pytest.mark.parametrize("padding", [b"", b"\0"])
def test_sound_of_odd_length_is_followed_by_tags_with_or_without_padding(padding):
    assert samples(wav(SOUND[:16001], after=padding + INFO, width=1)).size == 16001


@pytest.mark.parametrize("stated", [0, 32000, len(SOUND), 0xFFFFFFFF])
@pytest.mark.parametrize("tags", [b"", INFO], ids=["plain", "tags"])
def test_space_that_a_recorder_never_filled_is_not_sound(caplog, stated, tags):
    assert np.array_equal(samples(wav(SOUND, stated, tags + bytes(5 << 20))), CLEAN)
    assert not caplog.messages


def test_silence_that_was_recorded_is_kept():
    assert samples(wav(SOUND + bytes(2 << 20))).size == CLEAN.size + (1 << 20)
    assert samples(wav(SOUND + bytes(64000), 0)).size == 5 * RATE
    assert samples(wav(bytes(64000), 0xFFFFFFFF)).size == 2 * RATE


@given(st.integers(0, 400), st.sampled_from([b"LIST", b"cue ", b"TAG", b"abcd"]), st.integers(0, 2**32 - 1))
def test_sound_that_spells_a_name_is_still_sound(at, name, size):
    sound = bytearray(SOUND[:2000])
    sound[at + 4 : at + 12] = name.ljust(4) + struct.pack("<I", size | 1 << 12)
    assert samples(wav(sound, 2)).size == 1000


@given(st.dictionaries(st.integers(4, 90), st.integers(0, 255), max_size=6), st.booleans(), st.binary(max_size=40))
def test_any_damage_to_a_wav_gives_samples_or_an_audio_error(changes, rf64, after):
    data = bytearray(wav(SOUND[:2000], 100, after, rf64=rf64))
    for at, value in changes.items():
        data[at] = value
    with suppress(AudioError):
        pieces_of(io.BytesIO(data))


class Failing(io.BufferedIOBase):
    def __init__(self, data, error):
        self.file, self.error = io.BytesIO(data), error

    def read(self, count):
        if data := self.file.read(count):
            return data
        raise self.error


def media(file):
    return decode_media(file, Options(), lambda _: None, "it")


@pytest.mark.parametrize("decode", [media, lambda file: decode_pipe(file, None)], ids=["file", "live"])
@pytest.mark.parametrize("length", [0, 32044])
@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (zlib.error("bad block"), "bad block"),
        (http.client.IncompleteRead(b"", 5), "IncompleteRead"),
        (type("Mine", (Exception,), {})(), "Mine"),
        (StopIteration(), "StopIteration"),
        (OSError(5, "Input/output error"), "Input/output error"),
    ],
)
def test_a_read_that_raises_is_an_audio_error_after_the_audio_before_it(capfd, caplog, decode, length, error, cause):
    pieces = [0]
    with pytest.raises(AudioError, match=cause):
        pieces.extend(decode(Failing(wav(SOUND)[:length], error)))
    assert np.array_equal(joined(pieces), CLEAN[: RATE if length else 0])
    assert (capfd.readouterr().err, caplog.messages) == ("", [])


@pytest.mark.parametrize("method", ["read", "seek", "tell"])
@pytest.mark.parametrize("calls", [0, 1, 8])
def test_a_file_that_fails_while_it_is_read_in_place(capfd, method, calls):
    def failing(self, *arguments):
        if next(count) >= (0 if method == "tell" else calls):
            raise RuntimeError("the disk is gone")
        return getattr(io.BufferedReader, method)(self, *arguments)

    count = iter(range(1000))
    with pytest.raises(AudioError, match="the disk is gone"):
        pieces_of(type("File", (io.BufferedReader,), {method: failing})(io.BytesIO(wav(9 * SOUND))))
    assert not capfd.readouterr().err


def test_a_truncated_gzip_stream_gives_what_is_there_and_then_fails():
    packed, pieces = gzip.compress(wav(SOUND))[:50000], []
    with pytest.raises(AudioError, match="EOFError: Compressed file ended"):
        pieces.extend(media(gzip.GzipFile(fileobj=io.BytesIO(packed))))
    assert np.array_equal(joined(pieces), CLEAN[: (len(zlib.decompressobj(31).decompress(packed)) - 44) // 2])


def test_a_file_that_seeks_by_rewinding_is_read_once():
    class Counting(io.BytesIO):
        total = 0

        def read(self, count):
            self.total += len(data := super().read(count))
            return data

    with gzip.open(packed := Counting(gzip.compress(50 * SINGLE))) as file:
        assert joined(media(file)).size == 5 * RATE
        assert packed.total == len(packed.getvalue())
        assert joined(media(file)).size == 5 * RATE


@pytest.mark.parametrize(
    "make",
    [
        lambda: SimpleNamespace(read=bytes),
        lambda: io.BytesIO(wav(SOUND, after=bytes(30 << 20))),
        lambda: io.BytesIO(wav(30 * SOUND)),
        lambda: io.BytesIO(300 * SINGLE),
    ],
    ids=["an endless pipe", "zeros", "skipping", "links"],
)
def test_long_work_is_stopped_by_what_the_check_raises(capfd, caplog, make):
    def check():
        if next(count) == 20:
            raise stop

    count, stop = iter(range(21)), TranscribeError("stopped")
    with pytest.raises(TranscribeError) as raised:
        list(decode_media(make(), Options(start=80), lambda _: None, "it", check))
    assert raised.value is stop
    assert (capfd.readouterr().err, caplog.messages) == ("", [])
