"""Measuring whole processes."""

import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from signals import RATE

# A child's peak memory starts from that of its parent, so a small process stands between it and us.
GO_BETWEEN = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def measure(command: list[object]) -> tuple[float, float]:
    """Seconds, and peak megabytes as Linux counts them."""
    seconds, megabytes = subprocess.check_output([sys.executable, "-c", GO_BETWEEN, *map(str, command)]).split()
    return float(seconds), float(megabytes)


def write_recording(path: Path, samples: np.ndarray, seconds: float) -> Path:
    """MP3 audio of the samples, repeated up to that length. In an .mkv, it has a small picture beside it."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mp3", rate=RATE, layout="mono", bit_rate=48000)
        stream.codec_context.options = {"compression_level": "9"}
        picture = container.add_stream("mpeg4", rate=1, width=160, height=96) if path.suffix == ".mkv" else None
        for start in range(0, int(seconds * RATE), RATE):
            frame = av.AudioFrame.from_ndarray(
                samples.take(np.arange(start, start + RATE) % samples.size)[None], "flt", "mono"
            )
            frame.sample_rate = RATE
            frame.pts, frame.time_base = start, Fraction(1, RATE)
            container.mux(stream.encode(frame))
            if picture:
                container.mux(picture.encode(av.VideoFrame.from_ndarray(np.full((96, 160, 3), start % 251, np.uint8))))
        container.mux(stream.encode())
    return path
