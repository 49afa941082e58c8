"""Times every feature through the library, the command line and the server, on a clip and on a long recording.

Each figure is a multiple of real time, and then its time relative to the library's defaults on the same input.
The command line's includes starting the process and loading the model.
"""

import argparse
import shutil
import signal
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import transcribe
from corpus import read_corpus
from processes import measure, write_recording
from serving import serve
from signals import RATE, pink_noise
from timing import fastest

CLIP, LONG, VIDEO = 10, 600, 3 * 3600  # seconds
FILES, CLIENTS = 500, 8
PROMPT = "A conversation, with names and places."


@dataclass(frozen=True)
class Feature:
    options: dict = field(default_factory=dict)  # of a transcription
    loading: dict = field(default_factory=dict)
    fields: dict | None = field(default_factory=dict)  # of a request; None if the server does not offer it


FEATURES = {
    "defaults": Feature(),
    "language detection": Feature({"language": None}, fields={"language": ""}),
    "word times": Feature(
        {"word_timestamps": True}, fields={"response_format": "verbose_json", "timestamp_granularities": ["word"]}
    ),
    "a prompt": Feature({"initial_prompt": PROMPT}, fields={"prompt": PROMPT}),
    "translation": Feature({"task": "translate"}),
    "five beams": Feature({"beam_size": 5}, fields=None),
    "exact": Feature(loading={"exact": True}),
    "low memory": Feature(loading={"low_memory": True}),
    "4-bit weights": Feature(loading={"weights": "int4"}),
    "Parakeet": Feature(loading={"model": "parakeet-v3"}),
}


def flags(settings: dict) -> list[str]:
    return [
        f"--{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in settings.items() if value
    ]


def time_feature(feature: Feature, inputs: dict[Path, int], loading: dict, language: str) -> tuple[list, float]:
    """Seconds for each input through each interface, and the command line's peak memory on the last input."""
    loading, options = loading | feature.loading, {"language": language} | feature.options
    with transcribe.load(**loading) as model:
        times = [fastest(lambda p=path: model.transcribe(p, **options), rounds) for path, rounds in inputs.items()]
    command = [sys.executable, "-m", "transcribe", *flags(loading | options)]
    processes = [min(measure([*command, path]) for _ in range(rounds)) for path, rounds in inputs.items()]
    times += [seconds for seconds, _ in processes]
    if feature.fields is not None:
        with serve(*flags(loading)) as server:
            translates = options.get("task") == "translate"
            create = (server.client().audio.translations if translates else server.client().audio.transcriptions).create
            fields = {"model": "whisper-1", "extra_body": {"language": language}} | feature.fields
            fields["extra_body"]["language"] = fields.pop("language", language)
            times += [fastest(lambda p=path: create(file=p, **fields), rounds) for path, rounds in inputs.items()]
    return times, processes[-1][1]


def time_workloads(speech: np.ndarray, clip: Path, long: Path, loading: dict, language: str) -> None:
    def show(name: str, audio: float, seconds: float, megabytes: float | None = None) -> None:
        print(f"| {name} | {audio / seconds:.0f}x | {'' if megabytes is None else round(megabytes)} |", flush=True)

    print("\n| work | times real time | peak MB |")
    command, scratch = [sys.executable, "-m", "transcribe", *flags(loading), "-l", language], clip.parent
    (folder := scratch / "folder").mkdir()
    for number in range(FILES):
        if number < 20:
            write_recording(folder / f"{number}.mp3", np.roll(speech, -number * 5 * RATE), 5)
        else:
            shutil.copy(folder / f"{number % 20}.mp3", folder / f"{number}.mp3")
    show(f"a folder of {FILES} files of 5 s", 5 * FILES, *measure([*command, folder, "-o", scratch / "text"]))
    video = write_recording(scratch / "video.mkv", speech, VIDEO)
    show("a video of 3 hours, to subtitles", VIDEO, *measure([*command, video, "-o", scratch / "video.srt"]))
    quiet = np.pad(speech[: CLIP * RATE], (0, 290 * RATE)) + 0.002 * pink_noise(300 * RATE, np.random.default_rng(0))
    quiet = write_recording(scratch / "quiet.mp3", quiet.astype(np.float32), 3600)
    show("an hour that is 97% silent", 3600, *measure([*command, quiet]))
    with transcribe.load(**loading) as model:
        samples = np.resize(speech, LONG * RATE)
        show("live, working off a backlog", LONG, fastest(lambda: list(model.stream([samples], language=language)), 1))
    with serve(*flags(loading)) as server:
        create = server.client().audio.transcriptions.create

        def ask(number: int) -> object:
            return create(file=folder / f"{number}.mp3", model="whisper-1", language=language)

        for clients in (1, CLIENTS):
            with ThreadPoolExecutor(clients) as pool:
                show(
                    f"the server, clips from {clients} at once",
                    5 * 80,
                    fastest(lambda: list(pool.map(ask, range(80))), 2),
                )
    with ThreadPoolExecutor() as pool:
        show(
            "four processes at once, in all",
            4 * LONG,
            fastest(lambda: list(pool.map(measure, [[*command, long]] * 4)), 1),
        )
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        show("beside a program that keeps one core busy", LONG, *measure([*command, long]))
        rival.kill()
    for name, arguments in (
        ("import transcribe", ["-c", "import transcribe"]),
        ("--help", ["-m", "transcribe", "--help"]),
    ):
        print(f"{name}: {1000 * min(measure([sys.executable, *arguments])[0] for _ in range(5)):.0f} ms")
    print(f"from Ctrl-C to exit: {1000 * seconds_to_stop([*command, str(long)]):.0f} ms")


def seconds_to_stop(command: list[str]) -> float:
    def listen() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=listen) as process:
        process.stdout.readline()
        return fastest(lambda: (process.send_signal(signal.SIGINT), process.communicate()), 1)


def main() -> None:
    warnings.simplefilter("ignore", DeprecationWarning)  # the client's, about translations
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--language", default="es", help="of the clips to use; for translation, not English")
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--features", nargs="*", default=list(FEATURES), choices=FEATURES)
    args = parser.parse_args()
    speech = np.concatenate([clip.samples for clip in read_corpus(args.corpus) if clip.language == args.language])
    loading = {"model": args.model, "threads": 2}
    with tempfile.TemporaryDirectory() as scratch:
        clip, long = (write_recording(Path(scratch, f"{seconds}.mp3"), speech, seconds) for seconds in (CLIP, LONG))
        columns = (f"{face}, {size}" for face in ("library", "command", "server") for size in ("10 s", "10 min"))
        print(f"| {args.model} |", " | ".join(columns), "| peak MB |")
        baseline = None
        for name in args.features:
            times, megabytes = time_feature(FEATURES[name], {clip: 4, long: 1}, loading, args.language)
            baseline = baseline or times[:2]
            cells = [f"{(CLIP, LONG)[at % 2] / t:.0f}x ({t / baseline[at % 2]:.2f})" for at, t in enumerate(times)]
            print(f"| {name} |", " | ".join([*cells, "", ""][:6]), f"| {megabytes:.0f} |", flush=True)
        time_workloads(speech, clip, long, loading, args.language)


if __name__ == "__main__":
    main()
