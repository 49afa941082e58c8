"""Which devices a machine gets, without the machine."""

import pytest

import transcribe_cpu
import transcribe_qnn
from transcribe.backends.discovery import unprobed_devices
from transcribe.backends.plan import Planner
from transcribe.backends.plugins import Plugins
from transcribe.plugin import BackendKind, Device, DeviceType
from transcribe_qnn import system
from transcribe_qnn.devices import find_targets


@pytest.fixture
def on_chip(monkeypatch):
    def on_chip(name):
        monkeypatch.setattr(system, "IS_ARM", True)
        monkeypatch.setattr(system, "qualcomm_chip", lambda: name)
        return unprobed_devices(Plugins({"qnn": lambda: transcribe_qnn}), "qnn")

    return on_chip


def primaries(devices):
    plugins = Plugins({"qnn": lambda: transcribe_qnn, "cpu": lambda: transcribe_cpu})
    planner = Planner(
        "auto", [*devices, Device("cpu", "cpu", BackendKind.CPU, DeviceType.CPU)], plugins, lambda _: None
    )
    return [planner.plan(stage, is_helper=stage == "vad").primary.name for stage in ("vad", "encoder", "decoder")]


@pytest.mark.parametrize(
    ("chip", "htp"),
    [("qcom,x1e78100 qcom,x1e80100", "v73"), ("Snapdragon(R) X Plus - X1P64100", "v73"), ("qcom,sm8650", "v75")],
)
def test_on_a_snapdragon_auto_gives_the_encoder_to_the_npu(on_chip, chip, htp):
    devices = on_chip(chip)
    assert [device.name for device in devices] == ["qnn:npu", "qnn:gpu"]
    assert htp in devices[0].description
    assert primaries(devices) == ["cpu", "qnn:npu", "cpu"]


def test_a_chip_without_float_is_reported_and_passed_over(on_chip, caplog):
    assert primaries(on_chip("qcom,qcs6490-rb3gen2 qcom,qcm6490"))[1] == "qnn:gpu"
    assert "has no float support" in caplog.text


def test_a_users_libraries_come_first_and_can_add_the_cpu_library(on_chip, tmp_path, monkeypatch):
    for stem in ("QnnHtp", "QnnCpu"):
        (tmp_path / system.library_name(stem)).touch()
    monkeypatch.setenv("TRANSCRIBE_QNN_LIBRARIES", str(tmp_path))
    assert on_chip("qcom,unheard-of")[2].kind is BackendKind.ACCEL
    assert [target.library.parent == tmp_path for target in find_targets()] == [True, False, True]


@pytest.mark.parametrize("variable", ["TRANSCRIBE_QNN_LIBRARIES", "TRANSCRIBE_QNN_SOC"])
def test_a_wrong_setting_is_named(variable, monkeypatch):
    monkeypatch.setenv(variable, "nonsense")
    assert find_targets().reason.startswith(f"{variable} names nonsense")
