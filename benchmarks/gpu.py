"""Checks and times the installed GPU plugins. It exits with 1 if one is wrong or does not start.

    conformance  the suite behind `transcribe check`
    words        a real model's text beside the CPU's in float32, and its speed from a file to a result
    profile      the time of each op, on the same model
    race         random weights and a fixed number of tokens, from samples to tokens, beside transformers

gpu_pack.py prepares a machine that has no network.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import wave
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import jiwer
import numpy as np

import transcribe
from signals import RATE, read_samples
from timing import fastest
from transcribe.backends.plugins import installed_plugins
from transcribe.backends.stages import Runtime
from transcribe.backends.threads import choose_threads
from transcribe.conformance import LIFECYCLE, all_checks, find_device, run_check
from transcribe.models.cache import open_model
from transcribe.models.family import Request, decode_alone
from transcribe.models.model_file import ModelFile
from transcribe.models.whisper.family import Whisper
from transcribe.pipeline.worker import Workers

HERE = Path(__file__).resolve().parent
REQUEST = Request(transcribe.Options(language="en"), 30)
VARIANTS = {"defaults": {}, "word times": {"word_timestamps": True}, "five beams": {"beam_size": 5}}
MAX_ENCODER_ERROR, MIN_SAME_TOKENS, MAX_WORD_CHANGES = 0.02, 0.9, 0.02


def conformance(args: argparse.Namespace) -> bool:
    outcomes = []
    for device in args.devices:
        check = partial(run_check, device, seed=args.seed)
        with ThreadPoolExecutor(choose_threads(None)) as pool:
            found = list(pool.map(check, [name for name in all_checks() if name != LIFECYCLE]))
        found.append(check(LIFECYCLE))  # alone, since it watches the device's free memory
        wrong = [str(outcome) for outcome in found if outcome.wrong]
        passed, declined = sum(o.passed for o in found), sum(o.declined for o in found)
        print(f"{device}: {passed} cases passed, {declined} declined, {len(wrong)} checks wrong", *wrong, sep="\n")
        outcomes += found
    return not any(outcome.wrong for outcome in outcomes)


def words(args: argparse.Namespace) -> bool:
    def texts(model: transcribe.Model, options: dict[str, object]) -> list[str]:
        return [each.result().text for each in model.transcribe_many(args.speech, **options)]

    with transcribe.load(args.model, device="cpu", weights="float32") as model:
        expected = {name: texts(model, options) for name, options in VARIANTS.items()}
    speech = np.concatenate([read_samples(path) for path in args.speech])
    with wave.open(str(long := args.scratch / "long.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((np.resize(speech, int(args.minutes * 60 * RATE)).clip(-1, 1) * 32767).astype("<i2"))
    changes = []
    for device in args.devices:
        with transcribe.load(args.model, device=device) as model:
            for name, options in VARIANTS.items():
                changes.append(jiwer.wer(expected[name], texts(model, options)))
                speed = 60 * args.minutes / fastest(partial(model.transcribe, long, **options), 1)
                print(f"{device}, {name}: {changes[-1]:.1%} of words differ from the CPU's, {speed:.1f}x real time")
    return max(changes) <= MAX_WORD_CHANGES


def profile(args: argparse.Namespace) -> bool:
    for device in args.devices:
        with transcribe.load(args.model, device=device, explain=True) as model:
            list(model.transcribe_many(args.speech * args.copies))
            print(model.explain())
    return True


@contextmanager
def started(file: ModelFile, device: str, weights: str, slots: int) -> Iterator[tuple[Whisper, Runtime]]:
    runtime = Runtime(installed_plugins(), device, choose_threads(None), weights, {"batch_size": slots})
    with runtime.teardown:
        yield Whisper(file, runtime), runtime


def hear(family: Whisper, window: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """The last layer's keys and values, and the tokens."""
    encoding = family.encode(family.features(window))
    pairs = encoding[-1].numpy()[:, : family.config.encoder_positions].astype(np.float32)
    return pairs, decode_alone(family.decoder, encoding, REQUEST).tokens


def time_windows(family: Whisper, runtime: Runtime, windows: np.ndarray, args: argparse.Namespace) -> float:
    worker = Workers([(family, runtime)])

    def work() -> None:
        futures = [worker.submit(family.features(window), REQUEST) for window in windows]
        if (counts := {len(future.result().tokens) for future in futures}) != {args.tokens}:
            sys.exit(f"windows ended after {counts} tokens, so the race would not be fair")

    try:
        return fastest(work, args.rounds)
    finally:
        worker.stop()


def race(args: argparse.Namespace) -> bool:
    def peer(*arguments: object) -> bytes:
        return subprocess.check_output([args.peer, HERE / "gpu_peer.py", args.scratch, *map(str, arguments)])

    peer("--write", args.shape, args.tokens)
    windows = np.random.default_rng(0).normal(0, 0.1, (args.windows, 30 * RATE)).astype(np.float32)
    np.save(args.scratch / "windows.npy", windows)
    os.environ["TRANSCRIBE_CACHE"] = str(args.scratch)  # the random model is not worth keeping
    file = open_model(args.scratch)
    with started(file, "cpu", "float32", 1) as (family, _):
        exact_pairs, exact_tokens = hear(family, windows[0])
    times, right = {}, True
    for device in args.devices:
        with started(file, device, "auto", args.batch_size) as (family, runtime):
            pairs, tokens = hear(family, windows[0])
            error = np.linalg.norm(pairs - exact_pairs) / np.linalg.norm(exact_pairs)
            same = np.equal(tokens, exact_tokens).mean()
            right &= error < MAX_ENCODER_ERROR and same > MIN_SAME_TOKENS
            print(f"{device}: encoder within {error:.1e} of the CPU's, {same:.0%} of tokens the same")
            times[device] = time_windows(family, runtime, windows, args)
    times["transformers"] = float(peer("--time", args.batch_size, args.rounds).split()[-1])
    for name, seconds in times.items():
        print(f"{name}: {30 * len(windows) / seconds:.1f}x real time, {times['transformers'] / seconds:.2f}x its speed")
    return right


STEPS = {step.__name__: step for step in (conformance, words, profile, race)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--devices", nargs="+", default=["cuda", "vulkan"])
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--speech", nargs="+", type=Path, default=sorted(HERE.parent.glob("tests/speech/*.opus")))
    parser.add_argument("--minutes", type=float, default=30, help="of that speech, over and over, for the timing")
    parser.add_argument("--peer", default=sys.executable, help="a Python that has PyTorch and transformers")
    parser.add_argument("--shape", choices=["turbo", "tiny"], default="turbo")
    parser.add_argument("--rounds", type=int, default=3, help="the best counts, since the first builds the graphs")
    for name, default in {"seed": 0, "copies": 16, "windows": 256, "tokens": 100, "batch-size": 64}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    args.devices = [find_device(device) for device in args.devices]
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        args.scratch = Path(scratch)
        for name in args.steps:
            start = time.perf_counter()
            if not STEPS[name](args):
                failed.append(name)
            print(f"{name} took {time.perf_counter() - start:.0f} s\n")
    sys.exit(f"Wrong: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
