"""Times single ops, a model's stages and a whole transcription on a device."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from transcribe.backends.device import Device
from transcribe.backends.discovery import find_devices
from transcribe.backends.plan import AUTO, CPU, find_named
from transcribe.backends.plugins import installed_plugins
from transcribe.backends.stages import Runtime
from transcribe.conformance.cases import Case
from transcribe.conformance.examiner import start_with_cpu
from transcribe.conformance.operands import Layout, Operand, Values
from transcribe.conformance.trial import Trial
from transcribe.ggml import DType, Teardown
from transcribe.model import load
from transcribe.models.cache import open_model
from transcribe.models.families import load_family, offer_for
from transcribe.models.family import SAMPLE_RATE, Request
from transcribe.models.whisper import STAGES
from transcribe.options import Options
from transcribe.pipeline.audio import Recording
from transcribe.pipeline.channels import mix_down

SPEECH = Path(__file__).with_name("speech.opus")  # synthetic: Piper's LJ Speech voice
SECONDS, MOST_ROUNDS = 0.25, 200  # for each timing, after a first run that is not counted
ROWS, WIDTH, HEADS, TOKENS = 1500, 512, 8, 51865  # whisper-base's


@dataclass(frozen=True)
class Timing:
    device: str
    work: str  # an op, "encoder", "decoder step" or "transcription"
    detail: str
    milliseconds: float | None  # the fastest run; None if the device declines it
    rate: float | None = None
    unit: str | None = None


def devices_to_time(name: str | None) -> list[Device]:
    plugins, name = installed_plugins(), (name or "all").strip().lower()
    if name not in ("all", AUTO):
        return [find_named(name, find_devices(plugins, {name.partition(":")[0]}, thorough=False), plugins.names)]
    devices = find_devices(plugins, None, thorough=False)
    return [d for d in devices if d.usable and d.automatic] or [find_named(CPU, devices, plugins.names)]


def time_ops(device: Device, ops: Collection[str], threads: int) -> Iterator[Timing]:
    with Teardown() as teardown:
        backends = start_with_cpu(device, threads, teardown)
        for case in (case for case in _cases(device) if case.op in ops):
            with teardown.scope() as scope:
                graph = Trial(case, backends, np.random.default_rng(0), scope).graph
                seconds = _fastest(graph.run) if graph.supported else None
            timing = Timing(device.name, case.op, str(case).removeprefix(case.op), seconds and 1000 * seconds)
            if seconds and case.op == "mul_mat":
                weight, x = (operand.shape for operand in case.operands)
                timing = replace(timing, rate=2e-9 * math.prod(x) * weight[0] / seconds, unit="GOPS")
            yield timing


def time_model(device: Device, model: str, threads: int, audio: str | Path = SPEECH) -> Iterator[Timing]:
    recording = Recording(audio, Options())
    blocks = [mix_down(block) for block in recording.blocks()]
    if recording.error:
        raise recording.error
    samples = np.concatenate(blocks)
    file, runtime = open_model(model), Runtime(installed_plugins(), device.name, threads, "auto", {})
    with runtime.teardown:
        family = load_family(file, runtime)
        window = np.resize(samples, int(family.window_seconds * SAMPLE_RATE))
        features, decoder = family.features(window), family.decoder
        encoding = 1000 * _fastest(lambda: family.encode(features))
        decoder.admit(family.encode(features), Request(Options(), family.window_seconds))
        steps: list[float] = []
        finished: object = None
        while not finished and len(steps) < 30:
            start, finished = time.perf_counter(), decoder.step()
            steps.append(1000 * (time.perf_counter() - start))
        used = [runtime.stages[name].owner("mul_mat") for name in offer_for(file.family, file.path).stages]
    yield Timing(device.name, "encoder", f"{model}, {family.window_seconds:g} s, on {used[0]}", encoding)
    yield Timing(device.name, "decoder step", f"{model}, one window, on {used[-1]}", min(steps))
    with load(model, device=device.name, threads=threads) as loaded:
        seconds, duration = _fastest(lambda: loaded.transcribe(samples)), samples.size / SAMPLE_RATE
    yield Timing(
        device.name, "transcription", f"{model}, {duration:.0f} s", 1000 * seconds, duration / seconds, "x real time"
    )


def _fastest(work: Callable[[], object]) -> float:
    work()
    times: list[float] = []
    while sum(times) < SECONDS and len(times) < MOST_ROUNDS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _cases(device: Device) -> Iterator[Case]:
    """Each op at a size that a real model has, and in the types that the device's policy would give it."""
    policy = installed_plugins().ask("transcribe_graph_policy", stage=STAGES[0], primary=device, weights="auto")
    x, row, scores = Operand((ROWS, WIDTH)), Operand((WIDTH,), is_weight=True), Operand((1, TOKENS))
    weight = Operand((4 * WIDTH, WIDTH), policy.weight_type or DType.F16, is_weight=True, packing=policy.packing)
    yield from (Case("mul_mat", [weight, Operand((rows, WIDTH))]) for rows in (ROWS, 1))
    for queries, dtype in ((ROWS, policy.key_type), (1, policy.cross_cache_type)):
        pairs = Operand((HEADS, ROWS, 64), dtype)
        yield Case("flash_attn_ext", [Operand((HEADS, queries, 64)), pairs, pairs], {"exact": policy.exact_attention})
    yield from (Case(op, [x, row]) for op in ("add", "mul"))
    yield from (Case(op, [x]) for op in ("gelu_erf", "relu", "sigmoid", "silu", "tanh"))
    yield Case("sqrt", [replace(x, values=Values.POSITIVE)])
    yield Case("norm", [x], {"epsilon": 1e-5})
    yield Case("soft_max", [scores])
    yield from (Case(op, [scores], {"count": count}) for op, count in (("argmax", 1), ("top_k", 5)))
    yield Case("cont", [Operand((HEADS, ROWS, 64), layout=Layout.PERMUTED)])
    yield Case("cpy", [x], {"dtype": policy.cross_cache_type})
    yield Case("pad", [x], {"before": 1, "after": 1})
    yield Case("conv_2d_dw", [replace(row, shape=(9, WIDTH)), x], {"stride": 1, "padding": (0, 4)})
    rows = Operand((8,), DType.I32, values=Values.ROWS, limit=ROWS)
    yield Case("get_rows", [replace(x, dtype=DType.F16, is_weight=True), rows])
    yield Case("set_rows", [replace(x, dtype=policy.self_cache_type), Operand((8, WIDTH)), rows])
