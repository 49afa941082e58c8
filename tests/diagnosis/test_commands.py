import json
import shlex
import shutil

import pytest

from transcribe.diagnosis.doctor import unused_hardware
from transcribe.diagnosis.hardware import find_hardware
from transcribe.ggml import OPS

pytestmark = pytest.mark.slow


def problems(done):
    return {row["subject"]: row for row in json.loads(done.stdout) if row["fix"]}


@pytest.mark.parametrize(
    ("cards", "installed", "fixes"),
    [
        ([("0x030000", "0x10de")] * 2, ["cpu"], ['pip install ".[cuda]"']),
        ([("0x030200", "0x10de")], ["cpu", "vulkan"], []),
        (
            [("0x030000", "0x1002"), ("0x020000", "0x8086"), ("0x030000", "0x1234")],
            ["cpu"],
            ['pip install ".[vulkan]"'],
        ),
        ([("0x120000", "0x8086", "0x643e"), ("0x030000", "0x8086")], ["cpu", "vulkan"], ['pip install ".[openvino]"']),
        ([], [], ["pip install ."]),
    ],
)
def test_hardware_without_a_plugin_is_noticed(tmp_path, cards, installed, fixes):
    for slot, card in enumerate(cards):
        (folder := tmp_path / f"sys/bus/pci/devices/{slot}").mkdir(parents=True)
        for name, text in zip(("class", "vendor", "device"), (*card, "0x1"), strict=False):
            (folder / name).write_text(f"{text}\n")
    assert [found.fix.partition("  #")[0] for found in unused_hardware(find_hardware(tmp_path), installed)] == fixes


def test_doctors_commands_mend_the_cache(cli, empty_cache, tiny_file):
    (empty_cache / "models/a--b.work").mkdir(parents=True)
    with shutil.copy(tiny_file.path, empty_cache / "models/c--d.gguf").open("r+b") as file:
        file.seek(10**7)
        file.write(b"damage")
    done = cli("doctor", "--json")
    fixes = [row["fix"] for row in json.loads(done.stdout) if row["subject"] == "model"]
    assert (done.returncode, len(fixes)) == (1, 2)
    for fix in fixes:
        assert cli(*shlex.split(fix)[1:]).returncode == 0
    assert "model" not in problems(cli("doctor", "--json"))


def test_doctor_tells_a_broken_plugin_from_a_broken_driver(cli, installed, empty_cache):
    env = installed("good", "abi", "raises", fault="crash-listing") | {"TRANSCRIBE_DEVICE": "tpu"}
    found = problems(cli("doctor", "--json", env=env))
    assert all("--force-reinstall" in found[name]["fix"] for name in ("abi", "raises"))
    assert "its driver crashed" in found["good"]["text"]
    assert found["good"]["fix"].startswith("export TRANSCRIBE_DISABLE=good")
    assert found["TRANSCRIBE_DEVICE"]["fix"] == "unset TRANSCRIBE_DEVICE"
    assert "good" not in problems(cli("doctor", "--json", env=env | {"TRANSCRIBE_DISABLE": "good"}))


def test_bench_times_every_op_and_the_model(cli):
    rows = json.loads(cli("bench", "-d", "cpu", "-m", "tiny", "--json").stdout)
    assert {row["work"] for row in rows if row["milliseconds"] > 0} == {
        *OPS,
        "encoder",
        "decoder step",
        "transcription",
    }


def test_bench_covers_every_device_and_shows_what_is_declined(cli, installed):
    rows = [line.split()[:3] for line in cli("bench", "--op", "norm", env=installed("good")).stdout.splitlines()]
    assert rows[1] == ["good:0", "norm", "declined"]
    assert float({device: time for device, _, time in rows}["cpu"]) > 0
