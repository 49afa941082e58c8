"""How many words that are spoken alone come out right, and how many are lost, clean and in noise.

The words are the one-word prompts of Debian's packages asterisk-core-sounds-LANGUAGE and its -g722.
"""

import argparse
import gzip
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

import transcribe
from corpus import Clip, noisy, words
from signals import RATE, read_samples


def prompts(share: Path, language: str) -> list[Clip]:
    (voice,) = (share / "asterisk/sounds").glob(f"{language}_*_*_*")
    with gzip.open(share / f"doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz", "rt") as script:
        lines = re.findall(r"^(?!letters/)([\w/-]+): *([\w']+)\.? *$", script.read(), re.MULTILINE)
    paths = {voice / f"{name}.g722": text for name, text in lines}
    return [Clip(read_samples(path), language, text) for path, text in paths.items() if path.exists()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("languages", nargs="+")
    parser.add_argument("--share", type=Path, default=Path("/usr/share"), help="where the packages' files are")
    parser.add_argument("--model", default="whisper-base")
    args = parser.parse_args()
    with transcribe.load(args.model) as model:
        for language in args.languages:
            clean = prompts(args.share, language)
            rough = [replace(clip, samples=np.pad(clip.samples, RATE)) for clip in clean]
            for name, clips in (("clean", clean), ("noisy", noisy(rough, 10))):
                texts = [
                    job.result().text for job in model.transcribe_many([c.samples for c in clips], language=language)
                ]
                right = sum(
                    words(clip.text, language).split() == words(text, language).split()
                    for clip, text in zip(clips, texts, strict=True)
                )
                print(f"{language}, {name}: of {len(clips)}, {right} right and {texts.count('')} lost")


if __name__ == "__main__":
    main()
