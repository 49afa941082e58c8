"""What pooled padding changes, beside the whole window: errors, languages, word times and speed."""

import argparse
import time
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

import transcribe
from corpus import Clip, error_rate, noisy, read_corpus, read_table, words
from signals import RATE

NEAR = 0.1  # seconds


def excerpts(folder: Path, count: int) -> list[Clip]:
    """Runs of so many words, from recordings that have word times."""
    found = []
    for clip in read_corpus(folder):
        rows = read_table(clip.path.with_suffix(".words.tsv"))
        for run in (rows[at : at + count] for at in range(0, len(rows), count)):
            start, end = float(run[0]["start"]), float(run[-1]["end"])
            if end - start >= 0.3:
                samples = np.pad(clip.samples[int(start * RATE) : int(end * RATE)], RATE // 4)
                found.append(Clip(samples, clip.language, " ".join(row["word"] for row in run)))
    return found


def share_of_times_kept(first: list[transcribe.Result], second: list[transcribe.Result]) -> float:
    shifts = []
    for pair in zip(first, second, strict=True):
        a, b = ([word for segment in result.segments for word in segment.words] for result in pair)
        blocks = SequenceMatcher(None, [w.text for w in a], [w.text for w in b], autojunk=False).get_matching_blocks()
        shifts += [a[i + n].start - b[j + n].start for i, j, size in blocks for n in range(size)]
    return float(np.mean(np.abs(shifts) <= NEAR))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, nargs="+")
    parser.add_argument("--words", type=Path, help="English with word times, to cut clips of one and four words from")
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--every", type=int, default=1, help="take every Nth clip")
    args = parser.parse_args()
    sets = {folder.name: read_corpus(folder) for folder in args.corpora}
    sets |= {f"{name}, noisy": noisy(clips, 10) for name, clips in sets.items()}
    if args.words:
        sets |= {"one word": excerpts(args.words, 1), "four words": excerpts(args.words, 4)}
    languages = {"one word": "en", "four words": "en"}  # they are too short to tell it from
    sets = {name: clips[:: args.every] for name, clips in sets.items()}
    everything, results, seconds = [clip for clips in sets.values() for clip in clips], [], []
    for pooled in (False, True):
        with transcribe.load(args.model, pool_padding=pooled) as model:
            start = time.perf_counter()
            heard = (
                job
                for name, clips in sets.items()
                for job in model.transcribe_many(
                    [c.samples for c in clips], word_timestamps=True, language=languages.get(name)
                )
            )
            results.append(dict(zip(map(id, everything), (job.result() for job in heard), strict=True)))
            seconds.append(time.perf_counter() - start)

    print(f"| {args.model}: whole, pooled | words | word errors, % | wrong languages | word starts within {NEAR} s |")
    for name, clips in (*sets.items(), ("all", everything)):
        both = [[result[id(clip)] for clip in clips] for result in results]
        errors = ", ".join(f"{error_rate(clips, [r.text for r in side]):.1f}" for side in both)
        wrong = ", ".join(
            str(sum(r.language not in (None, c.language) for r, c in zip(side, clips, strict=True))) for side in both
        )
        count = sum(len(words(clip.text, clip.language).split()) for clip in clips)
        print(f"| {name} | {count} | {errors} | {wrong} | {share_of_times_kept(*both):.0%} |")
    print(f"pooled is {seconds[0] / seconds[1]:.1f} times as fast")


if __name__ == "__main__":
    main()
