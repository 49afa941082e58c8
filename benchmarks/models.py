"""Speed, error rate and memory of each model, with default settings."""

import argparse
import sys
import tempfile
from pathlib import Path

import transcribe
from corpus import error_rate, joined, read_corpus
from processes import measure, write_recording
from signals import RATE
from timing import fastest

MODELS = ("whisper-tiny", "whisper-base", "whisper-small", "whisper-large-v3-turbo", "parakeet-v3", "granite-turbo")
EUROPEAN = ("de", "es", "fr", "pt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("english", type=Path)
    parser.add_argument("multilingual", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS)
    args = parser.parse_args()
    (english,) = joined(read_corpus(args.english))
    others = joined([clip for clip in read_corpus(args.multilingual) if clip.language in EUROPEAN])
    seconds = english.samples.size / RATE
    print(f"| model | times real time | English errors, % | {', '.join(EUROPEAN)} errors, % | peak MB |")
    with tempfile.TemporaryDirectory() as scratch:
        recording = write_recording(Path(scratch, "english.mp3"), english.samples, seconds)
        for name in args.models:
            texts: list[str] = []
            with transcribe.load(name, threads=2) as model:
                abroad = error_rate(others, [model.transcribe(c.samples, language=c.language).text for c in others])
                time = fastest(lambda t=texts: t.append(model.transcribe(english.samples, language="en").text), 1)
            _, megabytes = measure([sys.executable, "-m", "transcribe", "-m", name, "-l", "en", recording])
            errors = f"{error_rate([english], texts):.1f} | {abroad:.1f}"
            print(f"| {name} | {seconds / time:.0f} | {errors} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
