"""Counts what passes between the host and a device, with a GPU's policy, once its graphs have been built.

Prints JSON: for each batch size, the counts of one batch for the encoder and of the decoder's dearest step.
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from ceiling import SHAPING, wrap
from signals import RATE
from transcribe import Options
from transcribe.backends.plugins import installed_plugins
from transcribe.backends.policy import GPU_POLICY
from transcribe.backends.stages import Runtime
from transcribe.ggml import Graph, Tensor
from transcribe.models.cache import open_model
from transcribe.models.families import load_family
from transcribe.models.family import Family, Request

STEPS = 4


def count_traffic(patches: ExitStack) -> Counter[str]:
    counts = Counter[str]()

    def launch(real: Callable[..., Any], graph: Graph, inputs: Any) -> Any:
        counts.update(launches=1, splits=graph._scheduler.splits())
        return real(graph, inputs)

    def transfer(real: Callable[..., Any], tensor: Tensor, *values: Any, direction: str) -> Any:
        counts.update({"transfers": 1, direction: tensor.dtype.size_of(tensor.shape)})
        return real(tensor, *values)

    wrap(patches, Graph, "run", launch)
    wrap(patches, Graph, "__init__", lambda real, *args, **kwargs: counts.update(built=1) or real(*args, **kwargs))
    wrap(patches, Tensor, "write", lambda *args: transfer(*args, direction="bytes up"))
    wrap(patches, Tensor, "numpy", lambda *args: transfer(*args, direction="bytes down"))
    return counts


def one_batch(family: Family, size: int, seconds: float, counts: Counter[str]) -> dict[str, object]:
    seconds = min(seconds, family.window_seconds)
    features = family.features(np.sin(9000 * np.linspace(0, seconds, int(seconds * RATE)) ** 2).astype(np.float32))
    request, slots = Request(Options("en"), seconds), set()
    while len(slots) < size:
        counts.clear()
        encodings = family.encode_many([features] * family.encoder_batch)
        slots |= {family.decoder.admit(encoding, request) for encoding in encodings}
    encoding, step = dict(counts), Counter[str]()
    family.decoder.step()  # the first can guess some tokens ahead
    for _ in range(STEPS):
        counts.clear()
        family.decoder.step()
        step |= counts
    while slots:
        counts.clear()
        for slot in family.decoder.step():
            counts["windows"] += 1
            family.decoder.retire(slot)
            slots.remove(slot)
    return {"encoder": encoding | {"windows": family.encoder_batch}, "step": step, "last step": dict(counts)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[4, 12])
    parser.add_argument("--seconds", type=float, default=2)
    args = parser.parse_args()
    runtime = Runtime(
        installed_plugins(), args.device, 2, "auto", {name: getattr(GPU_POLICY, name) for name in SHAPING}
    )
    with runtime.teardown, ExitStack() as patches:
        family, counts = load_family(open_model(args.model), runtime), count_traffic(patches)
        for size in sorted(args.batch_sizes, reverse=True):  # the caches grow first
            one_batch(family, size, args.seconds, counts)
        print(json.dumps({size: one_batch(family, size, args.seconds, counts) for size in args.batch_sizes}))


if __name__ == "__main__":
    main()
