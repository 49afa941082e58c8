"""Feeds speech in real time, and measures the delay to each word's being final and the error rate beside offline."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import transcribe
from corpus import error_rate, joined, read_corpus
from signals import RATE
from transcribe.results import join_text

CHUNK = RATE // 50


def paced(samples: np.ndarray, start: float, speed: float) -> Iterator[np.ndarray]:
    for at in range(0, samples.size, CHUNK):
        time.sleep(max(0, start + (at + CHUNK) / RATE / speed - time.perf_counter()))
        yield samples[at : at + CHUNK]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--speed", type=float, default=1, help="above 1, it shows catching up")
    parser.add_argument("--hours", type=float, default=0, help="also feed this much at full speed, and watch memory")
    args = parser.parse_args()
    recordings, delays, texts = joined(read_corpus(args.corpus)), [], []
    with transcribe.load(args.model, threads=2) as model:
        offline = [model.transcribe(clip.samples, language=clip.language).text for clip in recordings]
        busy, began = time.process_time(), time.perf_counter()
        for clip in recordings:
            start, finals = time.perf_counter(), []
            for update in model.stream(paced(clip.samples, start, args.speed), language=clip.language):
                if update.final:
                    finals.append(update.text)
                    delays += [time.perf_counter() - start - word.end / args.speed for word in update.words]
            texts.append(join_text(finals))
        print(f"cores in use: {(time.process_time() - busy) / (time.perf_counter() - began):.2f}")
        print(
            "from a word's end to its being final: median {:.2f} s, 90% {:.2f} s".format(
                *np.quantile(delays, [0.5, 0.9])
            )
        )
        print(f"word errors: {error_rate(recordings, texts):.1f}% live, {error_rate(recordings, offline):.1f}% offline")
        if args.hours:
            samples, language = recordings[0].samples, recordings[0].language
            stream = model.stream([samples] * round(args.hours * 3600 * RATE / samples.size), language=language)
            memory = [psutil.Process().memory_info().rss / 1e6 for _ in stream]
            print("median MB in each quarter:", *(f"{np.median(part):.0f}" for part in np.array_split(memory, 4)))


if __name__ == "__main__":
    main()
