"""The child process that runs one check. Usage: examiner DEVICE [CHECK SEED]

With a device alone it reports [its full name, None] or [None, why there is none]. In a check it reports each case
as it begins, and then "passed", "declined" or the fault.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from transcribe.backends.child import report
from transcribe.backends.device import BackendKind, Device, DeviceType
from transcribe.backends.discovery import unprobed_devices
from transcribe.backends.plan import CPU, find_named
from transcribe.backends.plugins import installed_plugins
from transcribe.backends.threads import choose_threads
from transcribe.conformance import DECLINED, LIFECYCLE, MODEL, PASSED
from transcribe.conformance.cases import CASES, PACKED, Case, Sizes
from transcribe.conformance.operands import Operand
from transcribe.conformance.trial import Trial
from transcribe.errors import DeviceError, describe
from transcribe.ggml import OPS, Backend, DType, Teardown
from transcribe.models.whisper import STAGES

type Step = tuple[object, Callable[[], str | None]]


def open_device(name: str) -> Device:
    """Without the probe, since a device that fails it is the one that most needs checking."""
    plugins = installed_plugins()
    return find_named(name, unprobed_devices(plugins, name.partition(":")[0]), plugins.names)


def start_with_cpu(device: Device, threads: int, teardown: Teardown) -> list[Backend]:
    chain = [device] if device.kind is BackendKind.CPU else [device, open_device(CPU)]
    return [teardown.own(member.start(threads), member.name) for member in chain if member.start]


def packings(device: Device) -> dict[str, str]:
    """The device's own layouts of weights, by the choice of weights that gives each."""
    ask = partial(installed_plugins().ask, "transcribe_graph_policy", stage=STAGES[0], primary=device)
    return {weights: packing for weights in PACKED if (packing := ask(weights=weights).packing)}


def _try(case: Case, backends: Sequence[Backend], random: np.random.Generator) -> str | None:
    with Teardown() as teardown:
        trial = Trial(case, backends, random, teardown)
        return trial.fault() if trial.graph.supported else DECLINED


def _leak(device: Device, threads: int) -> str | None:
    from transcribe.conformance.lifecycle import find_leak

    x = Operand((64, 512))
    cases = [Case("mul_mat", [Operand((512, 512), DType.F16, is_weight=True), x]), Case("mul", [x, Operand((512,))])]
    in_use = [0]

    def cycle() -> None:
        with Teardown() as teardown:
            backends = start_with_cpu(device, threads, teardown)
            if device.type is DeviceType.GPU and device.automatic:  # any other shares the system's memory
                in_use[0] = -backends[0].free_memory()
            for case in cases:
                _try(replace(case, tolerance=np.inf), backends, np.random.default_rng(0))

    return find_leak(cycle, lambda: in_use[0])


def _model(device: Device, threads: int) -> str | None:
    from transcribe.conformance.small_model import model_fault

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return model_fault(device.name, threads, Path(folder))


def _steps(device: Device, check: str, seed: int) -> Iterator[Step]:
    threads = choose_threads(None)
    if check == LIFECYCLE:
        yield "repeated start and teardown", partial(_leak, device, threads)
    elif check == MODEL:
        yield "a small Whisper", partial(_model, device, threads)
    else:
        random = np.random.default_rng([seed, OPS.index(check)])
        with Teardown() as teardown:
            backends = start_with_cpu(device, threads, teardown)
            for case in list(CASES[check](check, Sizes(random, packings(device)))):
                yield case, partial(_try, case, backends, random)


def main(name: str, check: str = "", seed: str = "0") -> None:
    if not check:
        try:
            with Teardown() as teardown:
                start_with_cpu(device := open_device(name), 1, teardown)
            report([device.name, None])
        except Exception as error:
            cause = f'device "{name}" failed to start: {error}'
            report([None, str(error) if isinstance(error, DeviceError) else cause])
        return
    for label, step in _steps(open_device(name), check, int(seed)):
        report(str(label))
        try:
            report(step() or PASSED)
        except Exception as error:
            report(f"it raised {describe(error)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
