import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from transcribe.ggml import DType, Graph, RawTensor, Store, attention, graph_input

random = np.random.default_rng(0)


@pytest.fixture
def compute(cpu, teardown):
    def compute(function, *arrays):
        def build():
            inputs = [graph_input(str(n), a.shape, RawTensor.of(a).dtype) for n, a in enumerate(arrays)]
            return [function(*inputs).contiguous()]

        return Graph(build, [cpu], teardown).run({str(n): array for n, array in enumerate(arrays)})[0].numpy()

    return compute


def normal(*shape):
    return random.standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda x: x.gelu(), np.vectorize(lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2)),
        (lambda x: x.sigmoid(), lambda x: 1 / (1 + np.exp(-x))),
        (lambda x: x.tanh(), np.tanh),
        (lambda x: x.relu().sqrt(), lambda x: np.sqrt(np.maximum(x, 0))),
        (lambda x: x * x + x[:1], lambda x: x * x + x[:1]),
        (lambda x: x.softmax(), lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True)),
        (lambda x: x.normalize(0), lambda x: (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)),
        (lambda x: x.linear(x[2:5]), lambda x: x @ x[2:5].T),
        (lambda x: x.swapaxes(0, 1), lambda x: x.T),
        (lambda x: x[..., 3:27].split_last(-1, 8).swapaxes(0, 1), lambda x: x[:, 3:27].reshape(7, 3, 8).swapaxes(0, 1)),
        (lambda x: x.pad_rows(1, 2), lambda x: np.pad(x, ((1, 2), (0, 0)))),
        (lambda x: x.unfold_rows(3, 2), lambda x: np.array([x[n : n + 3].ravel() for n in (0, 2, 4)])),
        (lambda x: x.top(1), lambda x: x.argmax(-1)[:, None]),
    ],
)
def test_ops_agree_with_numpy(compute, ours, theirs):
    x = 4 * normal(7, 37)
    np.testing.assert_allclose(compute(ours, x), theirs(x.astype(np.float64)), rtol=2e-5, atol=2e-5)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_slice_agrees_with_numpy(compute, data):
    shape = data.draw(st.lists(st.integers(1, 6), min_size=1, max_size=4))
    starts = [data.draw(st.integers(0, length - 1)) for length in shape]
    index = tuple(slice(start, data.draw(st.integers(start + 1, 8))) for start in starts)
    x = normal(*shape)
    np.testing.assert_array_equal(compute(lambda t: t[index], x), x[index])


def attend_with_one_row_mask(x):
    heads = x.reshape(1, 1, 4, 64)
    return attention(heads, heads, heads, graph_input("mask", (1, 1, 1, 4), DType.F16), exact=True)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda x: x + x[:, :5], "broadcast"),
        (lambda x: x.linear(x[:, :5]), "last axes differ"),
        (lambda x: x.linear(x.swapaxes(0, 1)), "contiguous"),
        (lambda x: x.astype(DType.F16).gelu(), "expected f32"),
        (lambda x: x.astype(DType.Q4_K), "cannot cast"),
        (lambda x: x.reshape(3, 5), "same elements"),
        (lambda x: x.reshape(1, 1, 1, 4, 64), "1 to 4 axes"),
        (lambda x: x[2:2], "empty"),
        (lambda x: x[::2], "cannot take"),
        (lambda x: x.take(x), "must be i32"),
        (lambda x: x.take(x.top(1).reshape(-1)), "outside its table"),
        (lambda x: x.take(graph_input("rows", (3, 2), DType.I32)), "ggml refused"),
        (lambda x: x.top(65), "columns"),
        (attend_with_one_row_mask, "mask must have the shape"),
    ],
)
def test_wrong_shapes_and_types_raise(compute, wrong, message):
    with pytest.raises(ValueError, match=message):
        compute(wrong, normal(4, 64))


@pytest.mark.parametrize("row", [-1, 4])
def test_a_row_number_outside_its_table_raises(compute, row):
    with pytest.raises(IndexError):
        compute(lambda table, rows: table.take(rows), normal(4, 8), np.array([0, row], np.int32))


def test_writes_must_fit(cpu, teardown):
    store = Store(teardown)
    tensor = store.new((2, 3), DType.I32)
    with pytest.raises(ValueError, match="no memory"):
        tensor.write(np.zeros((2, 3), np.int32))
    store.allocate_zeros(cpu)
    with pytest.raises(ValueError, match="cannot write shape"):
        tensor.write(np.zeros((3, 2), np.int32))
    with pytest.raises(TypeError):
        tensor.write(np.zeros((2, 3), np.float32))
