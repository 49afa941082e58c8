"""The installed plugin, on Qualcomm's emulator."""

import json
import shutil

import pytest
from safetensors.numpy import load_file, save_file

from speech_data import SAMPLE, error_rate
from transcribe.bridge.onnx_ops import OPS
from transcribe_qnn import system

pytestmark = [pytest.mark.packaging, pytest.mark.skipif(system.IS_ARM, reason="the emulator is for x86-64")]


@pytest.fixture(scope="module")
def with_qnn(wheelhouse, build_wheel, new_environment):
    environment = new_environment()
    environment.install_with_dependencies(build_wheel("plugins/qnn"), wheelhouse)
    return environment


def test_it_prints_the_cpus_words_and_nothing_else(with_qnn, tiny):
    done = with_qnn.run("transcribe", "-m", "whisper-tiny", "-d", "qnn:emulator", SAMPLE)
    assert "Using qnn:emulator" in done.stderr
    assert error_rate(tiny.transcribe(SAMPLE).text, done.stdout) == 0


def test_the_emulator_conforms(with_qnn):
    outcomes = with_qnn.check("qnn:emulator")
    assert {name for name, outcome in outcomes.items() if outcome["passed"]} == {*OPS, "lifecycle", "model"}


REPORT = """
import json, sys, transcribe, transcribe_qnn
from transcribe_qnn import sessions
made, make = [], sessions._session
sessions._session = lambda *arguments: made.append(make(*arguments)) or made[-1]
with transcribe.load(sys.argv[1], device="qnn:emulator", weights="int8") as model:
    model.transcribe(sys.argv[2], language="en")
    (graph,) = model._runtime.stages["encoder"].graphs.graphs()
    options = [session.get_session_options() for session in made]
    print(json.dumps(vars(transcribe_qnn.counts) | {
        "backends": sorted({at for _, at in graph.placement()}),
        "fallback off": [o.get_session_config_entry("session.disable_cpu_ep_fallback") for o in options],
    }))"""


def test_the_encoder_is_one_graph_and_a_second_process_compiles_nothing(with_qnn, tiny_folder, tmp_path):
    """With windows of two seconds, since the emulator is slow."""
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    tensors = load_file(folder / "model.safetensors")
    positions = "model.encoder.embed_positions.weight"
    save_file(tensors | {positions: tensors[positions][:100]}, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_source_positions": 100}))
    cache = {"TRANSCRIBE_CACHE": str(tmp_path / "cache")}
    for compiled in (1, 0):
        done = with_qnn.run("python", "-c", REPORT, folder, SAMPLE, **cache)
        report = json.loads(done.stdout or pytest.fail(done.stderr))
        assert (report["graphs"], report["compiled"], report["declined"]) == (1, compiled, {})
        assert (report["backends"], report["fallback off"]) == ([0], ["1"])
        assert report["runs"] > 3
        assert report["supported"]["flash_attn_ext"] == 4


def test_onnx_runtime_is_not_imported_on_a_machine_that_cannot_use_it(with_qnn):
    program = "import sys, transcribe; print(transcribe.load('tiny').plan.primary, 'onnxruntime' in sys.modules)"
    assert with_qnn.run("python", "-c", program).stdout == "cpu False\n"


def test_a_library_that_fails_to_load_costs_only_its_device(with_qnn, tmp_path):
    (tmp_path / "libQnnCpu.so").write_text("not a library")
    listed = json.loads(with_qnn.run("transcribe", "devices", "--json", TRANSCRIBE_QNN_LIBRARIES=str(tmp_path)).stdout)
    assert [(row["name"], row["usable"]) for row in listed] == [
        ("qnn:emulator", True),
        ("qnn:cpu", False),
        ("cpu", True),
    ]
    assert "libQnnCpu.so" in listed[1]["reason"]


@pytest.mark.parametrize("kind", ["tdt", "granite"])
def test_a_conformers_encoder_runs_padded_and_gives_the_cpus_frames(with_qnn, conformers, kind):
    error, declined, graphs = with_qnn.compare_encoders(conformers[kind][0], "qnn:emulator", [2, 3.3])
    assert (error < 0.02, declined, graphs) == (True, {}, 2 if kind == "tdt" else 1)


def test_it_needs_no_compiler(build_wheel):
    assert build_wheel("plugins/qnn").name.endswith("-py3-none-any.whl")
