"""Races Parakeet against other engines, and compares its error rate with that of transformers in float32.

The others get the long recording already cut at the ends of its clips, into pieces of up to 30 s.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers

import transcribe
from corpus import Clip, error_rate, joined, read_corpus
from parakeet_peers import Engine, in_onnx_asr, in_transformers
from signals import RATE
from timing import fastest
from transcribe.models.cache import open_model
from transcribe.models.families import repository_for

THREADS = 2


def pieces(clips: list[Clip], language: str) -> list[np.ndarray]:
    groups: list[list[np.ndarray]] = [[]]
    for clip in (clip for clip in clips if clip.language == language):
        if groups[-1] and sum(map(len, groups[-1])) + len(clip.samples) > 30 * RATE:
            groups.append([])
        groups[-1].append(clip.samples)
    return list(map(np.concatenate, groups))


def measure(engine: Engine, clips: list[Clip], *, long: bool, whole: bool, rounds: int) -> str:
    recordings, texts = joined(clips) if long else clips, []
    parts = [pieces(clips, each.language) if long and not whole else [each.samples] for each in recordings]
    seconds = fastest(lambda: texts.append([" ".join(map(engine, part)) for part in parts]), rounds)
    return f"{sum(len(clip.samples) for clip in clips) / RATE / seconds:.1f}x, {error_rate(recordings, texts[0]):.1f}%"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, nargs="+")
    parser.add_argument("--model", default="parakeet-v3")
    parser.add_argument("--engines", nargs="+", default=["transcribe", "onnx-asr", "transformers-int8", "transformers"])
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    repository, languages = repository_for(args.model) or args.model, open_model(args.model).config["languages"]
    corpora = {folder.name: [c for c in read_corpus(folder) if c.language in languages] for folder in args.corpora}
    torch.set_num_threads(THREADS)
    transformers.logging.set_verbosity_error()
    warnings.simplefilter("ignore")

    def ours(weights: str) -> Engine:
        model = transcribe.load(args.model, threads=THREADS, weights=weights)
        return lambda samples: model.transcribe(samples).text

    engines = {
        "transcribe": partial(ours, "auto"),
        "transcribe-float32": partial(ours, "float32"),
        "onnx-asr": partial(in_onnx_asr, repository, THREADS),
        "transformers-int8": partial(in_transformers, repository, int8=True),
        "transformers": partial(in_transformers, repository, int8=False),
    }
    print("| times real time, word errors |", " | ".join(f"{name}, clips | {name}, joined" for name in corpora), "|")
    for name in args.engines:
        (engine := engines[name]())(np.random.default_rng(0).normal(0, 0.1, 3 * RATE).astype(np.float32))
        settings = {"whole": name.startswith("transcribe"), "rounds": args.rounds}
        cells = [measure(engine, clips, long=long, **settings) for clips in corpora.values() for long in (False, True)]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
