"""What language detection and word times cost. The variants take turns on each input, so drift affects them alike."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

import transcribe
from corpus import joined, read_corpus
from timing import fastest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="in one language")
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    clips = read_corpus(args.corpus)
    given = {"language": clips[0].language}
    variants = [given, {}, given | {"word_timestamps": True}]
    with transcribe.load(args.model, threads=2) as model:
        for name, inputs in (("clips", clips), ("one recording", joined(clips))):
            calls = [[partial(model.transcribe, clip.samples, **options) for options in variants] for clip in inputs]
            times = [[[fastest(call, 1) for call in each] for _ in range(args.rounds)] for each in calls]
            plain, detecting, timing = np.min(times, axis=1).sum(axis=0)
            print(f"{args.model}, {name}: language detection {detecting / plain:.2f}, word times {timing / plain:.2f}")


if __name__ == "__main__":
    main()
