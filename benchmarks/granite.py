"""Granite beside transformers in float32: word errors and speed on clips, and the first clip's encoder output."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers

import transcribe
from corpus import Clip, error_rate, read_corpus
from parity import relative_error
from signals import RATE
from transcribe.models.families import repository_for


def report(name: str, clips: list[Clip], hear: Callable[[Clip], str]) -> None:
    start, texts = time.perf_counter(), list(map(hear, clips))
    speed = sum(clip.samples.size for clip in clips) / RATE / (time.perf_counter() - start)
    print(f"{name}: {error_rate(clips, texts):.1f}% word errors, {speed:.1f}x real time", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    clips, repository = read_corpus(parser.parse_args().corpus), repository_for("granite-turbo")
    processor = transformers.AutoProcessor.from_pretrained(repository)
    reference = transformers.AutoModelForCTC.from_pretrained(repository, dtype=torch.float32)

    def theirs(clip: Clip) -> str:
        tokens = reference.generate(**processor([clip.samples], sampling_rate=RATE))
        return processor.batch_decode(tokens, skip_special_tokens=True)[0]

    report("transformers, float32", clips, theirs)
    with torch.no_grad():
        expected: np.ndarray = reference.encoder(**processor([clips[0].samples], sampling_rate=RATE))[0][0].numpy()
    for weights in ("float32", "auto"):
        with transcribe.load("granite-turbo", weights=weights) as model:
            family = model._engine.family
            error = relative_error(family.encode(family.features(clips[0].samples))[0].numpy(), expected)
            name = f"transcribe, {weights} (encoder within {error:.0e})"
            report(name, clips, lambda clip, model=model: model.transcribe(clip.samples).text)


if __name__ == "__main__":
    main()
