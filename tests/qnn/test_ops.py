"""Each op of the table on Qualcomm's emulator, against the CPU."""

from collections import Counter

import numpy as np
import pytest

import transcribe_cpu
import transcribe_qnn
from transcribe.backends.discovery import open_devices
from transcribe.backends.plugins import Plugins
from transcribe.bridge.onnx_ops import OPS
from transcribe.errors import DeviceError
from transcribe.ggml import DType, Graph, RawTensor, Store, Teardown, attention, graph_input
from transcribe_qnn import counts, system

pytestmark = [pytest.mark.slow, pytest.mark.skipif(system.IS_ARM, reason="the emulator is for x86-64")]
random = np.random.default_rng(0)


@pytest.fixture(scope="module")
def emulator():
    plugins = Plugins({"qnn": lambda: transcribe_qnn, "cpu": lambda: transcribe_cpu})
    (device,) = open_devices(plugins, "qnn", plugins.offer("qnn"))
    return device


@pytest.fixture
def compute(emulator, cpu, empty_cache):
    """Gives the outputs and the ops that ran on QNN, having checked the outputs against the CPU's."""

    def on(backends, function, arrays, weights, teardown):
        store = Store(teardown)
        tensors = [store.new(raw.shape, raw.dtype) for raw in weights]
        if weights:
            store.allocate_weights(backends[0])
        for tensor, raw in zip(tensors, weights, strict=True):
            tensor.write(raw)

        def build():
            outputs = function(*(graph_input(str(n), array.shape) for n, array in enumerate(arrays)), *tensors)
            return outputs if isinstance(outputs, list) else [outputs]

        graph = Graph(build, backends, teardown)
        outputs = graph.run({str(n): array for n, array in enumerate(arrays)})
        return [output.numpy().astype(np.float32) for output in outputs], {op for op, at in graph.placement() if not at}

    def compute(function, *arrays, weights=()):
        with Teardown() as teardown:
            ours, ops = on([teardown.own(emulator.start(1), "the emulator"), cpu], function, arrays, weights, teardown)
            for mine, exact in zip(ours, on([cpu], function, arrays, weights, teardown)[0], strict=True):
                assert np.linalg.norm(mine - exact) < 0.01 * np.linalg.norm(exact)
        return ops

    return compute


def normal(*shape):
    return random.standard_normal(shape).astype(np.float32)


def with_nan_around(x):
    return np.pad(x, [(1, 2)] * x.ndim, constant_values=np.nan)


CASES = {
    "add": lambda x: x + x[:1, :1],
    "mul": lambda x: x * x,
    "mul_mat": lambda x: x.linear(x[:1]),
    "norm": lambda x: x.normalize(1e-5),
    "gelu_erf": lambda x: x.contiguous().gelu(),
    "relu": lambda x: x.contiguous().relu(),
    "sigmoid": lambda x: x.contiguous().sigmoid(),
    "silu": lambda x: x.contiguous().silu(),
    "conv_2d_dw": lambda x: x.depthwise(x[:3, :3].contiguous(), 1, (1, 1)),
    "tanh": lambda x: x.contiguous().tanh(),
    "soft_max": lambda x: x.contiguous().softmax(scale=0.5),
    "flash_attn_ext": lambda x: attention(x, x[:, 1:], x[:, :-1], None, exact=True),
    "pad": lambda x: x.contiguous().pad_rows(1, 2),
    "cont": lambda x: x.swapaxes(1, 2).contiguous(),
    "cpy": lambda x: x.astype(DType.F16).astype(DType.F32),
}


def ops_on_qnn(compute, case, x):
    """The scheduler leaves a cast on the CPU unless a weight draws it, so every case ends with one."""
    before = Counter(counts.supported)
    compute(lambda t, zero: case(t) + zero, x, weights=[RawTensor.of(np.zeros(1, np.float32))])
    return counts.supported - before - Counter(["add"])


@pytest.mark.parametrize("op", OPS)
def test_dense_operands(compute, op):
    assert op in ops_on_qnn(compute, CASES[op], normal(3, 5, 64))


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("layout", ["padded input", "padded result", "permuted result"])
def test_a_view_is_computed_rightly(compute, op, layout):
    x, view = {
        "padded input": (with_nan_around(normal(3, 5, 64)), lambda t: t[1:4, 1:6, 1:65]),
        "padded result": (
            1e3 * np.pad(1e-3 * normal(3, 5, 64), 1, constant_values=0.1),
            lambda t: (t + t)[1:4, 1:6, 1:65],
        ),
        "permuted result": (normal(5, 3, 64), lambda t: (t + t).swapaxes(0, 1)),
    }[layout]
    case = CASES[op]
    if (op, layout) == ("mul_mat", "permuted result"):
        case = lambda t: t.linear(t.contiguous())  # noqa: E731
    before = Counter(counts.declined)
    ran, declined = ops_on_qnn(compute, lambda t: case(view(t)), x), counts.declined - before
    assert (declined, op in ran) == ({}, True)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.unfold_rows(3, 2),
        lambda x: x.unfold_rows(3, 1),
        lambda x: x.reshape(-1)[:90].reshape(2, 5, 9).skew(),
        lambda x: x.reshape(-1)[5:145].reshape(20, 7)[:, 1:4],
    ],
)
def test_overlapping_and_irregular_views(compute, view):
    assert compute(lambda x: view(x + x).contiguous(), normal(9, 24)) == {"add", "cont"}


@pytest.mark.parametrize("dtype", [DType.F32, DType.F16, DType.Q8_0, DType.Q5_1, DType.Q4_0])
def test_weights_of_any_type_become_constants(compute, dtype):
    weights = [RawTensor.of(normal(48, 64)).astype(dtype), RawTensor.of(normal(48))]
    assert compute(lambda x, w, b: x.linear(w) + b, normal(7, 64), weights=weights) == {"mul_mat", "add"}


@pytest.mark.parametrize(
    ("function", "shape", "reason"),
    [
        (lambda x: x.normalize(1e-5), (2, 2, 3, 8), "norm: rank"),
        (lambda x: x + x[:2], (4, 8), "add: broadcast"),
        (lambda x: (x * x).sqrt(), (4, 8), "sqrt: op"),
        (lambda x: x.astype(DType.Q8_0), (4, 32), "cpy: type"),
        (lambda x: x.linear(x)[:2, :2].contiguous(), (8200, 1), "mul_mat: size"),
    ],
)
def test_what_the_table_declines_goes_to_the_cpu_and_is_counted(compute, function, shape, reason):
    before = counts.declined[reason]
    ran = compute(function, normal(*shape))
    assert reason.partition(":")[0] not in ran
    assert counts.declined[reason] == before + 1


def test_values_cross_between_splits_in_both_directions(compute):
    def zigzag(x):
        hidden = (early := x * x).sqrt().tanh() + early
        return [hidden.sigmoid().sqrt() * hidden, early]

    before = counts.graphs
    assert compute(zigzag, normal(6, 32)) == {"mul", "tanh", "add", "sigmoid"}
    assert counts.graphs == before + 3


def test_large_values_survive_the_norm_and_attention_and_an_overflow_is_an_error(compute):
    x = normal(2, 6, 64)
    x[..., 3] = 30000
    compute(CASES["norm"], x)
    x[..., 3] = 300  # unscaled, the scores would be 90000
    compute(lambda t: attention(t[:, :1], t[:, :1], t[:, :1], None, exact=True), x)
    with pytest.raises(DeviceError, match="overflowed fp16"):
        compute(lambda t: t * t, x)


def test_the_cache_is_keyed_on_weights_shapes_and_parameters_and_distrusts_damage(compute, empty_cache):
    x, first, second = normal(4, 32), RawTensor.of(normal(8, 32)), RawTensor.of(normal(8, 32))

    def compiles(weight=first, rows=4, scale=1.0):
        before = counts.compiled
        compute(lambda x, w: x.linear(w).softmax(scale=scale / 9), x[:rows], weights=[weight])
        return counts.compiled - before

    assert [compiles(), compiles(), compiles(second), compiles(rows=3), compiles(scale=0.5), compiles()] == [
        1,
        0,
        1,
        1,
        1,
        0,
    ]
    files = sorted(empty_cache.glob("compiled/qnn/*"))
    contents = [file.read_bytes() for file in files]
    for file, other in zip(files, [*contents[1:], contents[0]], strict=True):
        file.write_bytes(other)
    assert [compiles(), compiles()] == [1, 0]
    for file in files:
        file.write_bytes(file.read_bytes()[:-100] + bytes(100))
    assert compiles() == 1


def test_qnns_own_profile(compute, tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSCRIBE_QNN_PROFILE", str(tmp_path / "profile.csv"))
    compute(CASES["tanh"], normal(2, 8))
    assert "QNN (execute) time" in (tmp_path / "profile.csv").read_text()
