"""Counts the words that come out of ten minutes each of silence, noise and synthetic music."""

import argparse

import numpy as np

import transcribe
from signals import RATE, music, noises

SECONDS = 600


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    sounds = {
        "silence": np.zeros(SECONDS * RATE, np.float32),
        "noise": noises(SECONDS, args.seed),
        "music": music(SECONDS, args.seed),
    }
    with transcribe.load(args.model) as model:
        for name, samples in sounds.items():
            text = model.transcribe(samples).text
            print(f"{name}: {len(text.split())} words {text[:200]}")


if __name__ == "__main__":
    main()
