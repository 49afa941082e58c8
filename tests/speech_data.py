"""The project's test speech, and ways to compare text."""

import csv
import re
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import jiwer
import numpy as np

from signals import RATE, read_samples

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "examples/sample.flac"
SAMPLE_TEXT = (
    "The morning train was late again, so we walked along the river and talked about the weather. "
    "By noon, the sun had come out."
)
STORY, GERMAN, SPANISH = (ROOT / f"tests/speech/{name}.opus" for name in ("story", "de", "es"))

samples_of = cache(read_samples)


def story_sentences():
    """Each sentence's samples and text."""
    with STORY.with_suffix(".tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    return [(samples_of(STORY)[int(float(r["start"]) * RATE) : int(float(r["end"]) * RATE)], r["text"]) for r in rows]


STORY_TEXT = " ".join(text for _, text in story_sentences())


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def words(text):
    return re.findall(r"[\w']+", text.lower().replace("10", "ten"))


def error_rate(reference, heard):
    return jiwer.wer(" ".join(words(reference)), " ".join(words(heard)))


def encode(path, *tracks, codec, rate=RATE, layout="mono", delay=0, video=False, format=None):
    """Writes 16 kHz tracks of shape (samples,) or (samples, channels) with FFmpeg."""
    with av.open(str(path), "w", format=format) as container:
        picture = container.add_stream("mpeg4", rate=5, width=32, height=32) if video else None
        settings = {"bit_rate": 64000} if codec == "mp3" else {}  # PyAV 19.2's encoder fails to flush at 128 kb/s
        streams = [container.add_stream(codec, rate=rate, layout=layout, **settings) for _ in tracks]
        for _ in range(10 if video else 0):
            container.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
        if video:
            container.mux(picture.encode())
        for stream, track in zip(streams, tracks, strict=True):
            for at in range(0, len(track), 1600):
                interleaved = np.ascontiguousarray(track[at : at + 1600], np.float32).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(interleaved, "flt", layout if track.ndim == 2 else "mono")
                frame.sample_rate, frame.pts = RATE, at + delay * RATE
                frame.time_base = Fraction(1, RATE)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


def explained_ops(explanation, stage):
    """The devices that --explain shows for each op."""
    (section,) = re.findall(rf"^{stage}: .*?(?:\n\n|\Z)", explanation, re.DOTALL | re.MULTILINE)
    ran = {}
    for op, device in re.findall(r"^  (\w+) +(\S+) +\d+(?: |$)", section, re.MULTILINE):
        ran.setdefault(op, set()).add(device)
    return ran


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()
