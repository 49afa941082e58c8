"""A whole process on one clip, with the model on disk, beside transcribe-cpp and whisper.cpp."""

import argparse
import sys
import tempfile
import wave
from pathlib import Path

from huggingface_hub import snapshot_download

from processes import measure
from signals import RATE, read_samples
from transcribe.models.cache import open_model
from transcribe.models.vocabulary import Vocabulary
from whisper_cpp import TYPES, write_bin

MODEL = "openai/whisper-base"
TRANSCRIBE_CPP = """
import array, sys, wave, transcribe_cpp
samples = array.array("f", [value / 32768 for value in array.array("h", wave.open(sys.argv[2]).readframes(1 << 30))])
with transcribe_cpp.Model(sys.argv[1]) as model, model.session(n_threads=2) as session:
    assert session.run(samples, language="en").text
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="in English; its first 10 s are used")
    parser.add_argument("--whisper-cli", help="the path of whisper.cpp's command")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    folder = Path(snapshot_download(MODEL, allow_patterns=["config.json", "model.safetensors"]))
    with tempfile.TemporaryDirectory() as scratch:
        with wave.open(clip := f"{scratch}/clip.wav", "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes((read_samples(args.recording)[: 10 * RATE] * 32767).astype("<i2").tobytes())
        commands = {"transcribe": [sys.executable, "-m", "transcribe", "-m", MODEL, "-l", "en", "--threads", 2, clip]}
        for kind in (TYPES.F16, TYPES.Q8_0):
            model = write_bin(Path(scratch, f"{kind.name}.bin"), folder, Vocabulary(open_model(MODEL)), kind)
            greedy = ["-bs", 1, "-bo", 1]
            commands[f"transcribe-cpp, {kind.name.lower()}"] = [sys.executable, "-c", TRANSCRIBE_CPP, model, clip]
            if args.whisper_cli:
                commands[f"whisper.cpp, {kind.name.lower()}"] = [
                    args.whisper_cli,
                    "-m",
                    model,
                    "-t",
                    2,
                    *greedy,
                    "-np",
                    clip,
                ]
        rounds = [[measure(command) for command in commands.values()] for _ in range(args.rounds)]
    best = [min(runs) for runs in zip(*rounds, strict=True)]
    for name, (seconds, megabytes) in zip(commands, best, strict=True):
        print(f"| {name} | {seconds:.2f} s ({seconds / best[0][0]:.1f}) | {megabytes:.0f} MB |")


if __name__ == "__main__":
    main()
