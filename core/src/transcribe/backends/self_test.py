"""The probe's child. Usage: self_test PLUGIN FIRST_DEVICE

It reports the plugin's devices or why it has none, and then each device's problem or null.
"""

import sys

import numpy as np

from transcribe.backends.child import report
from transcribe.backends.device import Device
from transcribe.backends.discovery import find_devices, unprobed_devices
from transcribe.backends.plan import CPU
from transcribe.backends.plugins import Plugins, installed_plugins
from transcribe.backends.probe import to_record
from transcribe.ggml import DType, Graph, Store, Teardown, graph_input

TOLERANCE = 0.02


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
