"""Every variant that this machine can run, against float64."""

import math

import numpy as np
import pytest

from transcribe import ggml
from transcribe.files import compiled_files
from transcribe.ggml import DType, Graph, RawTensor, Store, graph_input

LIBRARIES = {path.stem.removeprefix("backend-"): str(path) for path in compiled_files("transcribe_cpu", "backend-*")}
erf = np.vectorize(math.erf)


@pytest.fixture(params=LIBRARIES)
def backend(request, teardown):
    if not ggml.score(LIBRARIES[request.param]):
        pytest.skip(f"this processor cannot run {request.param}")
    (device,) = ggml.list_devices(LIBRARIES[request.param])
    return teardown.own(device.start(3), "the backend")


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.fixture
def weight(backend, teardown):
    def weight(values, packing=None, dtype=DType.F32):
        store = Store(teardown)
        tensor = store.new(values.shape, dtype)
        store.allocate_weights(backend, packing)
        tensor.write(RawTensor.of(values.astype(np.float32)))
        return tensor

    return weight


@pytest.fixture
def run(backend, teardown):
    def run(function, **inputs):
        def build():
            outputs = function(**{name: graph_input(name, values.shape) for name, values in inputs.items()})
            return outputs if isinstance(outputs, list) else [outputs]

        return Graph(build, [backend], teardown).run(inputs)[-1].numpy()

    return run


def error(ours, exact):
    return np.linalg.norm(ours - exact) / np.linalg.norm(exact)


def layer_norm(x, gain, shift):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + shift


@pytest.mark.parametrize(("packing", "limit"), [("float32", 2e-6), ("int8", 0.018), ("int5", 0.065), ("int4", 0.12)])
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 384, 384), (7, 240, 131), (101, 512, 200), (50, 33, 65)])
def test_packed_products(weight, run, random, packing, limit, rows, inputs, outputs):
    w, x = random.standard_normal((outputs, inputs)), random.standard_normal((rows, inputs))
    packed = weight(w, f"packed-{packing}")
    assert error(run(lambda x: x.linear(packed), x=x), x @ w.T) < limit


@pytest.mark.parametrize("dtype", [DType.F16, DType.Q8_0, DType.Q5_1])
def test_weights_are_packed_from_any_type(weight, run, random, dtype):
    w, x = random.standard_normal((70, 128)), random.standard_normal((3, 128))
    stored = RawTensor.of(w.astype(np.float32)).astype(dtype).numpy()
    packed = weight(w, "packed-float32", dtype)
    assert error(run(lambda x: x.linear(packed), x=x), x @ stored.T) < 2e-6


def test_a_vocabulary_is_exact_alone_and_in_a_softmax_for_the_likeliest_tokens(weight, run, random):
    w, x, bias = random.standard_normal((33001, 128)) / 3, random.standard_normal((7, 128)), np.zeros(33001)
    bias[::5] = -np.inf
    packed, hidden = weight(w, "packed-int8"), weight(bias)
    logits = run(lambda x: x.linear(packed), x=x)
    assert error(logits, x @ w.T) < 0.018
    ours, exact = run(lambda x: (x.linear(packed) + hidden).softmax(), x=x), np.exp(logits + bias)
    best = np.argsort(-exact)[:, :5]
    ratios = np.take_along_axis(ours, best, 1) / np.take_along_axis(exact / exact.sum(1, keepdims=True), best, 1)
    np.testing.assert_allclose(ratios / ratios[:, :1], 1, atol=1e-4)
    np.testing.assert_allclose(ratios, 1, atol=0.08)  # the sum also has the unlikely tokens, which are rough
    assert not ours[:, ::5].any()
    np.testing.assert_array_equal(run(lambda x: (x.linear(packed) + hidden).softmax(), x=x[3:4]), ours[3:4])


@pytest.mark.parametrize(
    ("packing", "outputs", "limit"),
    [("float32", 131, 1e-7), ("int8", 131, 0.018), ("int5", 131, 0.065), ("int4", 131, 0.12), ("int4", 33001, 0.018)],
)
def test_rows_are_looked_up_in_a_packed_matrix(weight, backend, teardown, random, packing, outputs, limit):
    w, rows = random.standard_normal((outputs, 200)), [0, outputs - 1, 70, 17, 70]
    packed = weight(w + 3, f"packed-{packing}")
    graph = Graph(lambda: [packed.take(graph_input("rows", (5,), DType.I32))], [backend], teardown)
    assert error(graph.run({"rows": rows})[0].numpy() - 3, w[rows]) < 2e-7 + limit


@pytest.mark.parametrize("count", [2, 9, 70, 200])
def test_a_skewed_product(run, random, count):
    x, w = random.standard_normal((2, count, 64)), random.standard_normal((2, 2 * count - 1, 64))
    rows = np.arange(count)[:, None]
    exact = (x @ w.swapaxes(1, 2))[:, rows, count - 1 - rows + rows.T]
    assert error(run(lambda x, w: x.linear(w).skew().astype(DType.F16), x=x, w=w), exact) < 1e-3


def test_many_more_threads_than_cores_give_the_same_result(teardown, random):
    (device,) = ggml.list_devices(max(LIBRARIES.values(), key=ggml.score))
    inputs, results = {"x": random.standard_normal((3, 200, 64))}, []

    def build():
        x = graph_input("x", (3, 200, 64))
        for _ in range(30):
            x = (x + ggml.attention(x, x, x, None, exact=False).swapaxes(0, 1)).normalize(1e-5)
        return [x]

    for threads in (1, 2, 7, 64):
        graph = Graph(build, [teardown.own(device.start(threads), "the backend")], teardown)
        results += [graph.run(inputs)[0].numpy() for _ in range(10)]
    assert all(np.array_equal(result, results[0]) for result in results)


@pytest.mark.parametrize(("packing", "limit"), [("int8", 0.02), ("int5", 0.07), ("int4", 0.12)])
def test_the_largest_levels_all_agreeing_in_sign_do_not_overflow(weight, run, random, packing, limit):
    """Rotation turns a lone value into a whole block of the largest level."""
    w, x = np.zeros((64, 256)), np.zeros((12, 256))
    w[:, 5], x[:, 5] = random.standard_normal(64), random.standard_normal(12)
    packed = weight(w, f"packed-{packing}")
    assert error(run(lambda x: x.linear(packed), x=x), x @ w.T) < limit


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_weight_that_is_not_finite_shows_in_the_result(weight, run, random, bad):
    w = random.standard_normal((64, 256))
    w[3, 5] = bad
    packed = weight(w, "packed-int8")
    assert not np.isfinite(run(lambda x: x.linear(packed), x=np.ones((4, 256)))[:, 3]).any()


def test_an_outlier_channel_does_not_swamp_the_others(weight, run, random):
    w, x = random.standard_normal((64, 1280)), random.standard_normal((20, 1280))
    w[:, 5], x[:, 5] = 0.01 * w[:, 5], 100
    packed = weight(w, "packed-int8")
    assert error(run(lambda x: x.linear(packed), x=x), x @ w.T) < 0.08  # plain rounding by row gives 0.23


def test_what_all_rows_share_costs_no_precision(weight, run, random):
    own, x = random.standard_normal((500, 256)), random.standard_normal((4, 256))
    w = own + 10 * random.standard_normal(256)
    packed = weight(w, "packed-int8")
    assert np.linalg.norm(run(lambda x: x.linear(packed), x=x) - x @ w.T) < 0.02 * np.linalg.norm(x @ own.T)


def test_a_rows_result_does_not_depend_on_its_batch(weight, run, random):
    packed, x = weight(random.standard_normal((100, 256)), "packed-int8"), random.standard_normal((53, 256))
    together = run(lambda x: x.linear(packed), x=x)
    np.testing.assert_array_equal(run(lambda x: x.linear(packed), x=x[50:51]), together[50:51])


def test_a_view_whose_padding_is_nan(weight, run, random):
    w, x = random.standard_normal((20, 100)), random.standard_normal((3, 4, 100))
    padded, packed = np.full((3, 6, 120), np.nan), weight(w, "packed-int8")
    padded[:, 1:5, 7:107] = x
    assert error(run(lambda x: x[:, 1:5, 7:107].linear(packed), x=padded), x @ w.T) < 0.018


@pytest.mark.parametrize("kept", [None, 0, 1, 2])
def test_a_fused_block_and_any_value_inside_it_that_is_an_output(weight, run, random, kept):
    x, up, down = random.standard_normal((70, 64)), random.standard_normal((100, 64)), random.standard_normal((64, 100))
    gain, shift, bias = random.standard_normal(64), random.standard_normal(64), random.standard_normal(100)
    tensors = [weight(gain), weight(shift), weight(up, "packed-float32"), weight(bias), weight(down, "packed-float32")]

    def block(x):
        normed = x.normalize(1e-5) * tensors[0] + tensors[1]
        hidden = normed.linear(tensors[2]) + tensors[3]
        out = x + (active := hidden.gelu()).linear(tensors[4])
        return out if kept is None else [out, [normed, hidden, active][kept]]

    hidden = (normed := layer_norm(x, gain, shift)) @ up.T + bias
    active = hidden * (1 + erf(hidden / math.sqrt(2))) / 2
    assert error(run(block, x=x), x + active @ down.T if kept is None else [normed, hidden, active][kept]) < 3e-6


def test_a_long_chain_in_which_the_allocator_reuses_each_input(weight, run, random):
    x, w = random.standard_normal((200, 128)), random.standard_normal((128, 128)) / 11
    gain, shift, packed = weight(np.ones(128)), weight(np.zeros(128)), weight(w, "packed-float32")

    def chain(x):
        for _ in range(6):
            x = (x.normalize(1e-5) * gain + shift).linear(packed) + shift
        return x

    exact = x
    for _ in range(6):
        exact = layer_norm(exact, 1, 0) @ w.T
    assert error(run(chain, x=x), exact) < 1e-5


def test_a_packed_weight_is_refused_by_any_other_op(weight, run):
    packed = weight(np.ones((4, 128)), "packed-int8")
    with pytest.raises(ValueError, match=r"packed|ggml refused"):
        run(lambda x: x + packed, x=np.ones((4, 128)))


def exact_attention(q, k, v, mask=0):
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1]) + mask
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ v).swapaxes(-2, -3)


@pytest.mark.parametrize(("queries", "keys"), [(64, 64), (131, 77), (70, 1500), (65, 1)])
def test_int8_attention(run, random, queries, keys):
    q, k, v = (random.standard_normal((2, 3, length, 64)) for length in (queries, keys, keys))
    q[..., 3] += 10  # real keys and queries have large offsets
    k[..., 9] += 40
    exact = exact_attention(q, k, v)
    assert error(run(lambda q, k, v: ggml.attention(q, k, v, None, exact=False), q=q, k=k, v=v), exact) < 0.025
    assert error(run(lambda q, k, v: ggml.attention(q, k, v, None, exact=True), q=q, k=k, v=v), exact) < 2e-5


def test_int8_attention_keeps_weight_that_is_spread_thinly_beside_a_sink(run):
    q, k, v = np.zeros((3, 1, 1, 1500, 64))
    q[..., 0], k[..., 0, 0], v[..., 1:, :] = 8, math.log(1500), 1
    out = run(lambda q, k, v: ggml.attention(q, k, v, None, exact=False), q=q, k=k, v=v)
    np.testing.assert_allclose(out, 0.5, atol=0.02)


@pytest.mark.parametrize("dtype", [DType.F32, DType.F16, DType.Q8_0])
@pytest.mark.parametrize(("queries", "keys"), [(1, 1500), (5, 37), (8, 16), (2, 3)])
def test_attention_on_a_cache_with_a_mask(weight, run, random, dtype, queries, keys):
    q, k, v = (random.standard_normal((2, 3, length, 64)) for length in (queries, keys, keys))
    mask = np.where(random.random((2, 1, queries, keys)) < 0.3, -np.inf, random.integers(0, 3, (2, 1, queries, keys)))
    mask[..., 0] = 0
    hidden_tail = ((0, 0), (0, 0), (0, 9), (0, 0))
    cached = [weight(np.pad(x, hidden_tail, constant_values=1e4), dtype=dtype) for x in (k, v)]
    padded_mask = weight(np.pad(mask, ((0, 0), (0, 0), (0, 0), (0, 9)), constant_values=-np.inf), dtype=DType.F16)
    stored = [tensor.numpy()[:, :, :keys].astype(np.float64) for tensor in cached]
    out = run(lambda q: ggml.attention(q, *cached, padded_mask, exact=False), q=q)
    assert error(out, exact_attention(q, *stored, mask)) < 2e-6


@pytest.mark.parametrize("count", [1, 5])
def test_the_largest_values_are_found(run, random, count):
    x = random.standard_normal((4, 5003)).astype(np.float32)
    x[0, -1] = x[1, 0] = 9
    np.testing.assert_array_equal(np.sort(run(lambda x: x.top(count), x=x)), np.sort(np.argsort(-x)[:, :count]))
