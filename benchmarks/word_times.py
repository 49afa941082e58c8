"""The share of recognised words that start within 100 and 200 ms of a reference, beside faster-whisper's.

Each recording in the corpus has a .words.tsv beside it, with the columns start, end and word.
"""

import argparse
import re
from collections.abc import Callable
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

import transcribe
from corpus import Clip, read_corpus, read_table

TOLERANCES = (0.1, 0.2)


def start_errors(clips: list[Clip], hear: Callable[[Clip], list[tuple[str, float]]]) -> np.ndarray:
    errors = []
    for clip in clips:
        reference, heard = read_table(clip.path.with_suffix(".words.tsv")), hear(clip)
        spelled = [re.sub(r"[^\w']", "", text.lower()) for text, _ in heard]
        matcher = SequenceMatcher(None, [row["word"] for row in reference], spelled, autojunk=False)
        for theirs, ours, count in matcher.get_matching_blocks():
            errors += [heard[ours + n][1] - float(reference[theirs + n]["start"]) for n in range(count)]
    return np.array(errors)


def report(name: str, errors: np.ndarray) -> None:
    near = " and ".join(f"{np.mean(np.abs(errors) <= tolerance + 1e-9):.1%}" for tolerance in TOLERANCES)
    print(f"{name}: {near} of {errors.size} words; median error {1000 * np.median(np.abs(errors)):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--peer", help="the same model for faster-whisper, as a size or a folder")
    args = parser.parse_args()
    clips = read_corpus(args.corpus)

    with transcribe.load(args.model) as model:

        def ours(clip: Clip) -> list[tuple[str, float]]:
            result = model.transcribe(clip.samples, language=clip.language, word_timestamps=True)
            return [(word.text, word.start) for segment in result.segments for word in segment.words]

        report("transcribe", start_errors(clips, ours))

    if args.peer:
        from faster_whisper import WhisperModel

        peer = WhisperModel(args.peer, "cpu", compute_type="int8")
        for vad in (False, True):

            def theirs(clip: Clip, vad: bool = vad) -> list[tuple[str, float]]:
                segments, _ = peer.transcribe(
                    clip.samples, language=clip.language, word_timestamps=True, vad_filter=vad
                )
                return [(word.word, word.start) for segment in segments for word in segment.words]

            report(f"faster-whisper, vad_filter={vad}", start_errors(clips, theirs))


if __name__ == "__main__":
    main()
