"""Time and peak memory of the command line for three hours of speech, as ratios to ten minutes."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from corpus import read_corpus
from processes import measure, write_recording

SHORT, LONG = 10, 180  # minutes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="whisper-base")
    args = parser.parse_args()
    samples = np.concatenate([clip.samples for clip in read_corpus(args.corpus)])
    figures = []
    with tempfile.TemporaryDirectory() as scratch:
        for minutes in (SHORT, LONG):
            recording = write_recording(Path(scratch, "recording.mp3"), samples, 60 * minutes)
            figures.append(measure([sys.executable, "-m", "transcribe", "-m", args.model, recording]))
            print(f"{minutes} minutes: {figures[-1][0]:.1f} s, {figures[-1][1]:.0f} MB", flush=True)
    time, memory = np.divide(figures[1], figures[0])
    print(f"{LONG / SHORT:.0f} times the audio takes {time:.1f} times as long and {memory:.2f} times the memory")


if __name__ == "__main__":
    main()
