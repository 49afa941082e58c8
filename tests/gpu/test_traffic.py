"""What passes between the host and a device must not grow with the batch. Lavapipe stands in for a GPU."""

import json

import pytest

from speech_data import ROOT
from transcribe.conformance.small_model import CONFIG, write_small_model


@pytest.fixture(params=["cpu", pytest.param("vulkan:software", marks=pytest.mark.packaging)])
def traffic(request, python):
    run = python if request.param == "cpu" else lambda *a: request.getfixturevalue("with_vulkan").run("python", *a)

    def traffic(model):
        done = run(ROOT / "benchmarks/traffic.py", model, "--device", request.param)
        return json.loads(done.stdout or pytest.fail(done.stderr)).values()

    return traffic


def test_whisper(traffic, tmp_path):
    special, queries = CONFIG.vocabulary_size - CONFIG.end, CONFIG.width
    for size, counts in zip((4, 12), traffic(write_small_model(tmp_path / "model.gguf").path), strict=True):
        mel = 4 * 2 * CONFIG.encoder_positions * CONFIG.mel_bands
        assert counts["encoder"] == {"windows": 4, "launches": 1, "splits": 1, "transfers": 1, "bytes up": 4 * mel}
        up, down = 4 * 5 * size, 4 * (2 + special + queries) * size
        assert counts["step"] == {"launches": 1, "splits": 1, "transfers": 9, "bytes up": up, "bytes down": down}
        last = counts["last step"]  # which times the words of each window that it ends
        assert (last["launches"], "built" in last) == (1 + last["windows"], False)


def test_parakeet(traffic, conformers):
    for size, counts in zip((4, 12), traffic(conformers["tdt"][0]), strict=True):
        up, down = 4 * 5 * size, 4 * 4 * size
        assert counts["step"] == {"launches": 1, "splits": 1, "transfers": 9, "bytes up": up, "bytes down": down}
