"""Speech with reference text, and error rates.

A corpus is a folder with a manifest.tsv that has the columns file, language and text.
"""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import jiwer
import numpy as np
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

from signals import RATE, pink_noise, read_samples

ENGLISH, BASIC = EnglishTextNormalizer(), BasicTextNormalizer()


@dataclass(frozen=True)
class Clip:
    samples: np.ndarray
    language: str
    text: str
    path: Path | None = None


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as table:
        return list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))


def read_corpus(folder: Path) -> list[Clip]:
    rows = read_table(folder / "manifest.tsv")
    return [Clip(read_samples(folder / r["file"]), r["language"], r["text"], folder / r["file"]) for r in rows]


def joined(clips: Sequence[Clip]) -> list[Clip]:
    """One recording for each language."""
    groups = [list(group) for _, group in groupby(sorted(clips, key=lambda c: c.language), lambda c: c.language)]
    return [Clip(np.concatenate([c.samples for c in g]), g[0].language, " ".join(c.text for c in g)) for g in groups]


def roughened(clips: Sequence[Clip], seed: int = 0) -> list[Clip]:
    """Each clip gets 2 to 12 s of pause after it, and pink noise 15 dB under its speech throughout."""
    random, rough = np.random.default_rng(seed), []
    for clip in clips:
        paused = np.pad(clip.samples, (0, int(random.uniform(2, 12) * RATE)))
        noise = pink_noise(paused.size, random) * clip.samples.std() * 10 ** (-15 / 20)
        rough.append(Clip((paused + noise).astype(np.float32), clip.language, clip.text))
    return rough


def noisy(clips: list[Clip], decibels: float) -> list[Clip]:
    random = np.random.default_rng(0)
    noises = (pink_noise(c.samples.size, random) * c.samples.std() * 10 ** (-decibels / 20) for c in clips)
    return [
        replace(clip, samples=(clip.samples + noise).astype(np.float32))
        for clip, noise in zip(clips, noises, strict=True)
    ]


def words(text: str, language: str) -> str:
    """Chinese and Japanese are scored by character."""
    text = (ENGLISH if language == "en" else BASIC)(text)
    return " ".join("".join(text.split())) if language in ("ja", "zh") else text


def error_rate(clips: Sequence[Clip], texts: Sequence[str]) -> float:
    heard = [words(text, clip.language) for clip, text in zip(clips, texts, strict=True)]
    return 100 * jiwer.wer([words(clip.text, clip.language) for clip in clips], heard)
