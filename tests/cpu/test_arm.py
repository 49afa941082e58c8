"""The Arm kernels under qemu-user, against float64."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from transcribe.conformance.cases import PACKED
from transcribe.conformance.references import DEFINITIONS
from transcribe.conformance.trial import difference
from wheels import build_for_arm

TOOLS = ("aarch64-linux-gnu-g++", "qemu-aarch64")
pytestmark = [pytest.mark.packaging, pytest.mark.skipif(not all(map(shutil.which, TOOLS)), reason=f"needs {TOOLS}")]

normal = np.random.default_rng(0).standard_normal
reference = {op: definition.reference for op, definition in DEFINITIONS.items()}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    build_for_arm(Path(__file__).with_name("arm"), folder := tmp_path_factory.mktemp("arm"))
    return folder


@pytest.fixture(
    params=[("cortex-a72", "portable"), ("cortex-a76", "dotprod")], ids=["Raspberry Pi 4", "Raspberry Pi 5"]
)
def check(built, request):
    processor, variant = request.param

    def check(graph, storage, operands, expected, tolerance):
        shapes = [",".join(map(str, operand.shape[::-1])) for operand in operands]
        qemu = ["qemu-aarch64", "-cpu", processor, "-L", "/usr/aarch64-linux-gnu"]
        command = [*qemu, built / "harness", graph, storage, *shapes, "--", *built.glob("cpu/backend-*.so")]
        data = b"".join(operand.astype(np.float32).tobytes() for operand in operands)
        done = subprocess.run(command, input=data, capture_output=True, check=True)
        assert done.stderr.decode().endswith(f"({variant})")
        assert difference(np.frombuffer(done.stdout, np.float32).reshape(expected.shape), expected, tolerance) is None

    return check


@pytest.mark.parametrize("weights", PACKED)
@pytest.mark.parametrize("rows", [1, 23])
def test_a_fused_block(check, weights, rows):
    x, w, gain = normal((rows, 200)), normal((131, 200)) / 14, normal(200)
    expected = reference["gelu_erf"]((reference["norm"](x, 1e-5) * gain + gain) @ w.T)
    check("block", f"packed-{weights}", [x, w, gain], expected, PACKED[weights])


def test_a_vocabulary(check):
    x, w = normal((3, 128)), normal((32801, 128)) / 2
    check("product", "packed-int8", [x, w], x @ w.T, 0.015)
    w[:3], w[-3:] = (logit * x / (x * x).sum(1, keepdims=True) for logit in (40, 39.5))  # two tokens that stand out
    check("softmax", "packed-int8", [x, w], reference["soft_max"](x @ w.T), 0.1)


@pytest.mark.parametrize("storage", ["f32", "f16"])
def test_a_float_product(check, storage):
    x, w = normal((2, 21, 67)), normal((2, 45, 67))
    check("product", storage, [x, w], reference["mul_mat"](w, x), 1e-3)


@pytest.mark.parametrize(
    ("storage", "queries", "size", "tolerance"),
    [
        ("f32", 70, 64, 0.025),
        ("f32", 21, 128, 0.025),
        ("f32", 3, 64, 1e-3),
        ("f16", 3, 64, 1e-3),
        ("q8_0", 1, 64, 0.015),
    ],
)
def test_attention(check, storage, queries, size, tolerance):
    q, k, v, mask = normal((2, queries, size)), normal((2, 77, size)), normal((2, 77, size)), normal((2, queries, 77))
    mask[..., 5::7] = -np.inf
    expected = (reference["soft_max"](reference["mul_mat"](k, q), mask, 0.1) @ v).swapaxes(0, 1)
    check("attention", storage, [q, k, v, mask], expected, tolerance)
