"""How fast the host could feed a device that took no time. This is a ceiling, and not the speed of any GPU.

The real pipeline runs from a file to its result, with a GPU's policy. The encoder, the decoder and the graph for word
times compute nothing: their outputs are replayed from a real run. All else is real, and the text must be the same.
"""

import argparse
import sys
import tempfile
import threading
import time
import wave
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import transcribe
from signals import RATE, read_samples
from transcribe.backends.policy import GPU_POLICY
from transcribe.ggml import Graph
from transcribe.models.whisper.alignment import Aligner
from transcribe.models.whisper.caches import Caches
from transcribe.models.whisper.decoder import StepShape, WhisperDecoder
from transcribe.models.whisper.family import Whisper
from transcribe.pipeline import flow, job, speech, windows, worker
from transcribe.pipeline.audio import Recording

SPEECH = Path(__file__).resolve().parent.parent / "tests/speech/story.opus"
SHAPING = (
    "batch_size",
    "encoder_batch",
    "graph_bytes",
    "key_multiple",
    "pool_padding",
    "reuse_graphs",
    "feeding_threads",
    "group_threads",
)


class Replay:
    """Records each row's outputs by its window and its inputs, so that they can be given back in any batch."""

    def __init__(self, patches: ExitStack) -> None:
        self.is_recording = True
        self._encoded: list[int] = []  # windows that have no slot yet
        self._windows = np.zeros(GPU_POLICY.batch_size, np.int64)  # in each slot
        self._rows: dict[int, int] = {}
        self._recorded: list[list[np.ndarray]] = []
        self._tables: list[np.ndarray] = []
        self._attention: dict[object, np.ndarray] = {}
        self._skips = threading.local()
        for owner, name, wrapper in (
            (Graph, "run", self._run),
            (Whisper, "encode_many", self._encode),
            (Caches, "store", self._store),
            (WhisperDecoder, "_run", self._step),
            (Aligner, "token_spans", self._align),
        ):
            wrap(patches, owner, name, wrapper)

    def start(self) -> None:
        self.is_recording = False
        self._tables = [np.concatenate(outputs) for outputs in zip(*self._recorded, strict=True)]

    def _on_device(self, call: Callable[[], Any], after: Callable[[Any], None]) -> Any:
        self._skips.after = after
        try:
            return call()
        finally:
            self._skips.after = None

    def _run(self, real: Callable[..., Any], graph: Graph, inputs: Any) -> Any:
        """Inputs are really written."""
        if not (after := getattr(self._skips, "after", None)):
            return real(graph, inputs)
        compute = graph._compute
        graph._compute = compute if self.is_recording else lambda: None
        outputs, graph._compute = real(graph, inputs), compute
        after(outputs)
        return outputs

    def _encode(self, real: Callable[..., Any], family: Whisper, batch: list[np.ndarray]) -> Any:
        self._encoded += [hash(features[::50].tobytes()) for features in batch]
        return self._on_device(lambda: real(family, batch), lambda _: None)

    def _store(self, real: Callable[..., Any], caches: Caches, slot: int, encoding: Any) -> None:
        """The copy is the device's work."""
        self._windows[slot] = self._encoded.pop(0)
        if self.is_recording:
            real(caches, slot, encoding)

    def _step(self, real: Callable[..., Any], decoder: Any, shape: StepShape, grid: np.ndarray, special: Any) -> Any:
        weights = np.array([1, 1 << 20, 1 << 32, 1 << 48])
        keys = (self._windows[shape.slots, None] + (grid * weights).sum(axis=2)).ravel().tolist()

        def record(outputs: Any) -> None:
            first = sum(len(step[0]) for step in self._recorded)
            self._rows |= {key: first + row for row, key in enumerate(keys)}
            self._recorded.append([output.numpy().reshape(len(keys), -1) for output in outputs])

        def replay(outputs: Any) -> None:
            rows = np.array([self._rows.get(key, 0) for key in keys])  # one that fills out a batch can be new
            for output, table in zip(outputs, self._tables, strict=True):
                output.write(table[rows].reshape(output.shape))

        return self._on_device(lambda: real(decoder, shape, grid, special), record if self.is_recording else replay)

    def _align(self, real: Callable[..., Any], aligner: Aligner, slot: int, *arguments: Any) -> Any:
        def keep(outputs: Any) -> None:
            if self.is_recording:
                self._attention[self._windows[slot]] = outputs[0].numpy()
            else:
                outputs[0].write(self._attention[self._windows[slot]])

        return self._on_device(lambda: real(aligner, slot, *arguments), keep)


def wrap(patches: ExitStack, owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    real = getattr(owner, name)
    patches.enter_context(patch.object(owner, name, lambda *args, **kwargs: wrapper(real, *args, **kwargs)))


def time_stages(patches: ExitStack) -> Counter[str]:
    """Processor time, on whichever thread. That of a stage inside another counts for the inner one."""
    spent, inner = Counter[str](), threading.local()

    def timed(stage: str, call: Callable[[], Any]) -> Any:
        outer, inner.seconds, start = getattr(inner, "seconds", 0), 0, time.thread_time()
        try:
            return call()
        finally:
            seconds = time.thread_time() - start
            spent[stage] += seconds - inner.seconds
            inner.seconds = outer + seconds

    def generating(stage: str, items: Any) -> Any:
        while (item := timed(stage, lambda: next(items, None))) is not None:
            yield item

    for stage, owner, name in (("read", Recording, "blocks"), ("pack", windows.WindowPacker, "push")):
        wrap(patches, owner, name, lambda real, *args, stage=stage: generating(stage, real(*args)))
    for stage, owner, name in (
        ("detect, in parallel", flow, "measure"),
        ("detect, in order", speech.SpeechFinder, "push"),
        ("features", job.Job, "features"),
        ("decode", worker.Worker, "_advance"),
        ("word times", WhisperDecoder, "_conclude"),
        ("account", flow, "_hear"),
    ):
        wrap(patches, owner, name, lambda real, *args, stage=stage: timed(stage, lambda: real(*args)))
    return spent


def write_speech(path: Path, minutes: float) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((np.resize(read_samples(SPEECH), int(minutes * 60 * RATE)) * 32767).astype("<i2"))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, help="in English; by default the tests' story, repeated in a WAV")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--model", default="whisper-tiny", help="it hardly matters to the host, and this one is quick")
    parser.add_argument("--rounds", type=int, default=5, help="the best counts")
    parser.add_argument("--need", type=float, default=0, help="exit with 1 under this many times real time")
    args = parser.parse_args()
    with ExitStack() as stack:
        file = args.file or write_speech(
            Path(stack.enter_context(tempfile.TemporaryDirectory()), "a.wav"), args.minutes
        )
        policy = {name: getattr(GPU_POLICY, name) for name in SHAPING}
        model = stack.enter_context(transcribe.load(args.model, device="cpu", **policy))
        replay = Replay(stack)
        expected = model.transcribe(file, language="en", word_timestamps=True)
        replay.start()

        def run() -> float:
            start = time.perf_counter()
            if model.transcribe(file, language="en", word_timestamps=True) != expected:
                sys.exit("The result is not that of the real run.")
            return time.perf_counter() - start

        speed = expected.duration / min(run() for _ in range(args.rounds))
        spent, start = time_stages(stack), time.process_time()
        run()
        total = time.process_time() - start
    spent["the rest"] = total - spent.total()
    for stage, seconds in spent.most_common():
        print(f"{stage:22}{seconds / total:5.0%}{30_000 * seconds / expected.duration:7.1f} ms for each 30 s")
    print(f"The ceiling on {model.threads} threads is {speed:.0f} times real time.")
    sys.exit(speed < args.need)


if __name__ == "__main__":
    main()
