"""The OpenVINO plugin: installed and run on its CPU device, and its choices without the hardware."""

import json
from types import SimpleNamespace

import pytest

import transcribe_cpu
import transcribe_openvino
from speech_data import SAMPLE, STORY, error_rate
from transcribe.backends.discovery import open_devices
from transcribe.backends.plan import Planner
from transcribe.backends.plugins import Plugins
from transcribe.bridge.onnx_ops import OPS
from transcribe.errors import DeviceError
from transcribe.plugin import BackendKind, Device, DeviceType, python_backend
from transcribe_openvino import devices, system


def planner(monkeypatch, requested, names):
    def get_property(target, name):
        kind = "DISCRETE" if "Arc" in names[target] or "NVIDIA" in names[target] else "INTEGRATED"
        return names[target] if name == "FULL_DEVICE_NAME" else f"Type.{kind}"

    core = SimpleNamespace(available_devices=list(names), get_property=get_property)
    monkeypatch.setattr(devices, "_core", lambda: core)
    plugins = Plugins({"openvino": lambda: transcribe_openvino, "cpu": lambda: transcribe_cpu})
    found = open_devices(plugins, "openvino", python_backend("transcribe_openvino", devices.list_devices))
    return Planner(requested, [*found, Device("cpu", "cpu", BackendKind.CPU, DeviceType.CPU)], plugins, lambda _: None)


@pytest.mark.parametrize(
    ("names", "encoder"),
    [
        ({}, ["cpu"]),
        ({"GPU": "Intel Graphics", "NPU": "Intel AI Boost"}, ["openvino:npu", "cpu"]),
        ({"GPU.0": "Intel Graphics", "GPU.1": "Intel Arc B580"}, ["openvino:gpu.1", "cpu"]),
        ({"GPU": "NVIDIA GeForce"}, ["cpu"]),
    ],
)
def test_auto_takes_an_intel_npu_or_gpu_for_the_encoder_and_never_its_cpu(monkeypatch, names, encoder):
    planning = planner(monkeypatch, "auto", {"CPU": "Intel Core", **names})
    lists = [[device.name for device in planning.plan(stage).scheduler_list] for stage in ("encoder", "decoder")]
    assert lists == [encoder, ["cpu"]]


def test_its_cpu_must_be_named_in_full(monkeypatch):
    with pytest.raises(DeviceError, match="name one of openvino:cpu"):
        planner(monkeypatch, "openvino", {"CPU": "Intel Core"})


@pytest.mark.parametrize(("vendor", "is_absent"), [("0x8086", False), ("0x1002", True)])
def test_only_intels_hardware_is_worth_a_probe(tmp_path, vendor, is_absent):
    (card := tmp_path / "sys/class/accel/accel0/device").mkdir(parents=True)
    (card / "vendor").write_text(f"{vendor}\n")
    assert bool(system.sign_of_absence(tmp_path)) is is_absent


@pytest.fixture(scope="module")
def with_openvino(wheelhouse, build_wheel, new_environment):
    environment = new_environment()
    environment.install_with_dependencies(build_wheel("plugins/openvino"), wheelhouse)
    return environment


@pytest.mark.packaging
def test_it_conforms(with_openvino):
    outcomes = with_openvino.check("openvino:cpu")
    assert {name for name, outcome in outcomes.items() if outcome["passed"]} == {*OPS, "lifecycle", "model"}


REPORT = """
import json, sys, transcribe
from transcribe.plugin import counts_of
from transcribe_openvino.devices import OpenVinoDevice
OpenVinoDevice.cache_key = "as on an NPU"
with transcribe.load("tiny") as model:
    automatic = [str(model.plan.primary), "openvino" in sys.modules]
with transcribe.load("tiny", device="openvino:cpu") as model:
    text = " ".join(model.transcribe(path).text for path in sys.argv[1:])
telemetry = [name for name in sys.modules if name.startswith("openvino_telemetry")]
print(json.dumps(vars(counts_of("openvino")) | {"text": text, "automatic": automatic, "telemetry": telemetry}))"""


@pytest.mark.packaging
def test_one_saved_graph_gives_the_cpus_words_with_no_telemetry(with_openvino, tiny, tiny_file, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / tiny_file.path.name).symlink_to(tiny_file.path)
    for compiled in (1, 0):
        done = with_openvino.run("python", "-c", REPORT, SAMPLE, STORY, TRANSCRIBE_CACHE=str(tmp_path))
        report = json.loads(done.stdout or pytest.fail(done.stderr))
        assert error_rate(" ".join(tiny.transcribe(path).text for path in (SAMPLE, STORY)), report["text"]) < 0.01
        assert (report["graphs"], report["compiled"], report["declined"]) == (1, compiled, {})
        assert (report["automatic"], report["telemetry"]) == (["cpu", False], [])


@pytest.mark.packaging
@pytest.mark.parametrize("kind", ["tdt", "granite"])
def test_a_conformers_encoder_is_two_graphs(with_openvino, conformers, kind):
    error, declined, graphs = with_openvino.compare_encoders(conformers[kind][0], "openvino:cpu", [2, 7, 12.3, 30])
    assert (error < 5e-3, declined, graphs) == (True, {}, 3 if kind == "tdt" else 2)


SELF_CONDITIONING = """
import numpy as np, transcribe
from transcribe.ggml import DType, Graph, Store, Teardown, graph_input
devices, random = {device.name: device for device in transcribe.devices()}, np.random.default_rng(0)
with Teardown() as teardown:
    backends, store = [teardown.own(devices[name].start(2), name) for name in ("openvino:cpu", "cpu")], Store(teardown)
    up, down, row = weights = [store.new(shape, DType.F32) for shape in ((4096, 1024), (1024, 4096), (1024,))]
    store.allocate_weights(backends[0])
    for weight in weights:
        weight.write(random.random(weight.shape))
    def build():
        x = graph_input("x", (375, 1024)).normalize(1e-5) * row + row
        return [(x + (x.linear(up).softmax().linear(down) + row)).normalize(1e-5)]
    print(Graph(build, backends, teardown).run({"x": random.random((375, 1024))})[0].numpy().std().round(2))"""


@pytest.mark.packaging
def test_a_large_softmax_between_two_layers_compiles(with_openvino):
    assert with_openvino.run("python", "-c", SELF_CONDITIONING).stdout == "1.0\n"
