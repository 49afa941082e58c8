"""The plugin's Python side, against a compiled stand-in for NVIDIA's driver."""

import re
import subprocess

import pytest

import transcribe_cuda
import transcribe_vulkan
from speech_data import ROOT
from transcribe.plugin import Device
from transcribe_cuda import system
from transcribe_cuda.driver import NEEDED, Driver, runs_on

DRIVER = """
int cuDriverGetVersion(int * version) { *version = VERSION; return 0; }
int cuInit(unsigned flags) { return STATUS; }
int cuGetErrorString(int status, const char ** text) { *text = "system not yet initialized"; return 0; }
int cuDeviceGet(int * card, int index) { *card = index; return 0; }
int cuDeviceGetAttribute(int * value, int attribute, int card) {
    const int cards[][2] = {{8, 9}, {6, 1}, {7, 5}};
    *value = cards[card][attribute - 75];
    return 0;
}
"""


@pytest.fixture
def with_driver(tmp_path, monkeypatch):
    def with_driver(version=13000, status=0):
        flags = [f"-DVERSION={version}", f"-DSTATUS={status}", "-shared", "-fPIC", "-x", "c", "-"]
        subprocess.run(["cc", *flags, "-o", tmp_path / "driver.so"], input=DRIVER, text=True, check=True)
        return Driver.open()

    monkeypatch.setattr(system, "DRIVER", str(tmp_path / "driver.so"))
    return with_driver


def test_no_driver(with_driver):
    assert transcribe_cuda.transcribe_backends().reason.startswith("no driver")


def test_a_driver_that_is_too_old(with_driver):
    assert with_driver(version=12040).reason == "driver too old: it supports CUDA 12.4, and 13.0 is needed"


@pytest.mark.parametrize(("status", "cause"), [(100, "sees no GPU"), (802, "system not yet initialized (error 802)")])
def test_a_driver_that_does_not_start(with_driver, status, cause):
    assert cause in with_driver(status=status).start().reason


def test_a_missing_library(monkeypatch):
    monkeypatch.setattr(system, "RUNTIME", ["libcublas.so.0"])
    assert system.open_runtime().reason.startswith("library not found: libcublas.so.0")


def test_each_card_is_judged_by_its_own_architecture(with_driver, tmp_path, monkeypatch):
    (tmp_path / "architectures.txt").write_text("86")
    monkeypatch.setattr(transcribe_cuda, "compiled_files", lambda _, name: [tmp_path / name])
    driver = with_driver()
    ada, pascal, turing = (transcribe_cuda.adjust(Device(f"cuda:{n}", "cuda"), driver).reason for n in range(3))
    assert ada is None
    assert pascal.startswith("unsupported architecture: the card is 6.1")
    assert "transcribe-vulkan" in pascal
    assert "Build transcribe-cuda on this machine" in turing


@pytest.mark.parametrize(
    ("built", "cards"),
    [
        ("86", [86, 89, 90, 120, 121]),
        ("86-real", [86, 89]),
        ("120a-real", [120]),
        ("75-real;90-virtual", [75, 90, 120, 121]),
    ],
)
def test_which_cards_a_build_runs_on(built, cards):
    assert [card for card in (61, 75, 80, 86, 89, 90, 120, 121) if runs_on(built.split(";"), card)] == cards


def test_cuda_comes_before_vulkan_for_the_same_card():
    assert transcribe_cuda.PRIORITY > transcribe_vulkan.PRIORITY


def test_the_toolkit_the_least_libraries_and_the_least_driver_are_of_one_release():
    versions = re.findall(r"cuda-toolkit\[.*?\][=>]=(\d+)\.(\d+)", (ROOT / "plugins/cuda/pyproject.toml").read_text())
    assert [1000 * int(major) + 10 * int(minor) for major, minor in versions] == [NEEDED] * 2
