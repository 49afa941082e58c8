"""Lists and tests a plugin's devices in a child process, because a bad driver can crash, hang or compute garbage.

This process opens the library only when it starts a device that has passed. The child is this module, run with a
plugin and the number of its first device. It reports the devices or why there are none, and then each one's problem.
"""

import hashlib
import json
import os
import sys
import time
from contextlib import suppress
from dataclasses import asdict, fields, replace
from functools import partial
from typing import Any

import numpy as np

from transcribe.backends.child import report, run_child
from transcribe.backends.device import BackendKind, BackendOffer, Device, DeviceType, Unavailable
from transcribe.backends.discovery import find_devices, open_devices, unprobed_devices
from transcribe.backends.plan import CPU
from transcribe.backends.plugins import Plugins, installed_plugins
from transcribe.errors import DeviceError
from transcribe.files import cache_folder, replacing
from transcribe.ggml import Backend, DType, Graph, Store, Teardown, graph_input

TOLERANCE = 0.02
TIME_LIMIT = 60.0  # seconds
KEPT_FOR = 24 * 3600  # seconds, in case hardware changes in a way that a plugin cannot see

type Record = dict[str, Any]
FIELDS = [field.name for field in fields(Device)]  # a record from a version with others would be misread


def to_record(device: Device) -> Record:
    stages = None if device.stages is None else sorted(device.stages)
    return asdict(replace(device, start=None)) | {"kind": device.kind.name, "stages": stages}


def from_record(record: Record) -> Device:
    stages = None if record["stages"] is None else frozenset(record["stages"])
    typed: Record = {"kind": BackendKind[record["kind"]], "type": DeviceType(record["type"]), "stages": stages}
    return Device(**record | typed)


def probed_devices(plugins: Plugins, plugin: str, offer: BackendOffer, retry: bool) -> list[Device] | Unavailable:
    """If the first device passes, the outcome is kept for as long as the plugin and its driver stay the same.

    With `retry`, it is not used if another device failed.
    """
    files = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in offer.libraries]
    key = hashlib.sha256(repr((plugin, files, offer.abi, offer.driver, FIELDS)).encode())
    kept = cache_folder() / "probes" / key.hexdigest()

    def start(records: list[Record], index: int, threads: int) -> Backend:
        opened = open_devices(plugins, plugin, offer)
        expected = [record["description"] for record in records]
        if isinstance(opened, Unavailable) or [device.description for device in opened] != expected:
            with suppress(OSError):
                kept.unlink()
            raise DeviceError(str(opened) if isinstance(opened, Unavailable) else "its devices have just changed")
        start_device = opened[index].start
        assert start_device
        return start_device(threads)

    def devices_of(records: list[Record]) -> list[Device]:
        return [replace(from_record(record), start=partial(start, records, at)) for at, record in enumerate(records)]

    with suppress(OSError, ValueError, KeyError, TypeError):
        if time.time() - kept.stat().st_mtime < KEPT_FOR:
            devices = devices_of(json.loads(kept.read_bytes()))
            if not retry or all(device.usable for device in devices):
                return devices
    if isinstance(outcome := _probe(plugin), Unavailable):
        return outcome
    records, passed = outcome
    if passed:
        with suppress(OSError):  # a read-only cache only costs time
            kept.parent.mkdir(parents=True, exist_ok=True)
            with replacing(kept) as draft:
                draft.write_text(json.dumps(records))
    return devices_of(records)


def _probe(plugin: str) -> tuple[list[Record], bool] | Unavailable:
    """After a device has taken the child down, a new child goes on with the next."""
    problems: list[str | None] = []
    limit = float(os.environ.get("TRANSCRIBE_PROBE_SECONDS") or TIME_LIMIT)
    while True:
        reports, ending = run_child(__name__, plugin, len(problems), limit=limit)
        ending = ending or "exited"
        if not reports:
            return Unavailable(f"its driver {ending} while it listed its devices", "Update or reinstall the driver.")
        records, *verdicts = reports
        if isinstance(records, str):
            return Unavailable(records)
        problems += verdicts
        if len(problems) < len(records):
            problems.append(f"its driver {ending} in a self-test. Update or reinstall the driver.")
        if len(problems) >= len(records):
            for record, problem in zip(records, problems, strict=False):
                record["reason"] = record["reason"] or problem
            return records, not problems[0]


def self_test(device: Device, plugins: Plugins) -> str | None:
    """A small layer, of which the device computes whatever it supports."""
    random = np.random.default_rng(0)
    x, matrix, gain = random.normal(size=(40, 64)), random.normal(size=(96, 64)) / 8, random.normal(size=96)
    scaled = np.einsum("ri,oi->ro", x, matrix) * gain + gain
    expected = np.exp(scaled) / np.exp(scaled).sum(axis=1, keepdims=True)
    with Teardown() as teardown:
        chain = [device, *find_devices(plugins, {CPU}, thorough=False)]
        backends = [teardown.own(member.start(1), member.name) for member in chain if member.start]
        store = Store(teardown)
        weight, row = store.new(matrix.shape, DType.F16), store.new(gain.shape, DType.F32)
        store.allocate_weights(backends[0])
        weight.write(matrix)
        row.write(gain)
        graph = Graph(lambda: [(graph_input("x", x.shape).linear(weight) * row + row).softmax()], backends, teardown)
        error = np.linalg.norm(graph.run({"x": x})[0].numpy() - expected) / np.linalg.norm(expected)
    return None if error < TOLERANCE else "it computed wrong numbers in a self-test. Update or reinstall the driver."


def main(plugin: str, first: int) -> None:
    plugins = installed_plugins()
    devices = unprobed_devices(plugins, plugin)
    if devices and devices[0].type is None:
        report(devices[0].reason)
        return
    report([to_record(device) for device in devices])
    for device in devices[first:]:
        try:
            report(self_test(device, plugins) if device.usable else None)
        except Exception as error:
            report(f"it failed to start ({error}).")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
