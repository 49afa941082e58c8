"""Counts the words that come out of sounds that hold no speech: whole, and as bursts between silences."""

import argparse
from pathlib import Path

import numpy as np

import transcribe
from signals import RATE, music, noises, read_samples

SECONDS = 600
BURSTS = 400


def bursts(samples: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """Of about a word's length, which is what most often passes the voice detector."""
    starts, lengths = random.integers(samples.size - RATE, size=BURSTS), random.uniform(0.3, 0.9, BURSTS) * RATE
    return [np.pad(samples[at : at + int(length)], RATE // 4) for at, length in zip(starts, lengths, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="*", help="with no speech, to add to the synthetic sounds")
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    sounds = {
        "silence": np.zeros(SECONDS * RATE, np.float32),
        "noise": noises(SECONDS, args.seed),
        "synthetic music": music(SECONDS, args.seed),
    }
    if args.recordings:
        sounds["recordings"] = np.concatenate([read_samples(path) for path in args.recordings])
    random = np.random.default_rng(args.seed)
    with transcribe.load(args.model) as model:
        for name, samples in sounds.items():
            whole = [f"{samples.size / RATE / 60:.0f} minutes", [samples]]
            for form, clips in (whole, [f"{BURSTS} bursts", bursts(samples, random)]):
                words = [word for job in model.transcribe_many(clips) for word in job.result().text.split()]
                print(f"{name}, {form}: {len(words)} words", *words[:30])


if __name__ == "__main__":
    main()
