"""Times each feature through the library and the command line, as ratios to the defaults in the same run."""

import argparse
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import transcribe
from corpus import read_corpus
from processes import measure, write_recording
from signals import RATE
from timing import fastest

FEATURES = {
    "defaults": {},
    "language detection": {"language": None},
    "word times": {"word_timestamps": True},
    "a prompt": {"initial_prompt": "A reading from a novel, with names and places."},
    "five beams": {"beam_size": 5},
}


def seconds_to_stop(command: list[str]) -> float:
    def listen() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=listen) as process:
        process.stdout.readline()
        return fastest(lambda: (process.send_signal(signal.SIGINT), process.communicate()), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="in one language")
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    clips = read_corpus(args.corpus)
    language, long = clips[0].language, np.concatenate([clip.samples for clip in clips])
    seconds = long.size / RATE

    print("| library | one recording | clips, a call each |")
    with transcribe.load(args.model) as model:
        baseline = None
        for name, feature in FEATURES.items():
            options = {"language": language} | feature
            times = np.array(
                [
                    fastest(lambda o=options: model.transcribe(long, **o), args.rounds),
                    fastest(lambda o=options: [model.transcribe(clip.samples, **o) for clip in clips], args.rounds),
                ]
            )
            baseline = times if baseline is None else baseline
            cells = (f"{seconds / t:.0f}x real time ({t / b:.2f})" for t, b in zip(times, baseline, strict=True))
            print(f"| {name} |", " | ".join(cells), "|", flush=True)

    print("\n| command line, whole process | seconds | peak MB |")
    with tempfile.TemporaryDirectory() as scratch:
        recording = write_recording(Path(scratch, "long.mp3"), long, seconds)
        command = [sys.executable, "-m", "transcribe", "-m", args.model, "-l", language]
        shortest = min(clips, key=lambda clip: abs(clip.samples.size - 10 * RATE))
        for name, arguments in {
            "--help": ["--help"],
            "a clip of about 10 s": [shortest.path],
            f"a folder of {len(clips)} clips": [args.corpus],
            f"an MP3 of {seconds:.0f} s": [recording],
            "the same, to every format": [recording, "-f", "all", "-o", scratch],
            **{f"the same, with {w} weights": [recording, "--weights", w] for w in ("float32", "int5", "int4")},
            "the same, int4, batch size 1": [recording, "--weights", "int4", "--batch-size", "1"],
        }.items():
            wall, megabytes = min(measure([*command, *arguments]) for _ in range(args.rounds))
            print(f"| {name} | {wall:.2f} | {megabytes:.0f} |", flush=True)
        print(f"| from Ctrl-C to exit | {seconds_to_stop([*command, str(recording)]):.2f} | |")


if __name__ == "__main__":
    main()
