"""How the CPU's speed grows with its threads, on one long recording and on clips that get a call each."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

import transcribe
from signals import RATE, read_samples
from timing import fastest
from transcribe.backends.threads import choose_threads


def speed(model: transcribe.Model, recordings: list[np.ndarray], rounds: int) -> float:
    seconds = fastest(lambda: list(map(partial(model.transcribe, language="en"), recordings)), rounds)
    return sum(map(len, recordings)) / RATE / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+", help="of English")
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    clips = [read_samples(path) for path in args.clips]
    for threads in sorted({choose_threads(2**power) for power in range(1, 8)}):
        with transcribe.load(args.model, device="cpu", threads=threads) as model:
            long, short = (speed(model, work, args.rounds) for work in ([np.concatenate(clips)], clips))
        print(f"{threads} threads: {long:.0f}x real time joined, {short:.0f}x as clips", flush=True)


if __name__ == "__main__":
    main()
