"""What core does for a backend that is written in Python."""

import gc
import weakref

import numpy as np
import pytest

from transcribe.backends.python_device import as_device
from transcribe.errors import DeviceError
from transcribe.ggml import DType, Graph, RawTensor, Store, Teardown, graph_input
from transcribe.plugin import Declined, PythonDevice, counts_of

X = np.random.default_rng(0).normal(size=(5, 32)).astype(np.float32)
OPS = {"mul_mat": lambda weight, x: x @ weight.mT, "add": np.add, "tanh": np.tanh}


class Plain(PythonDevice):
    def supports(self, node):
        return node.op in OPS or Declined("not mine")

    def compile(self, nodes):
        def run(inputs, outputs):
            assert all(x.flags.c_contiguous and not np.shares_memory(x, y) for x in inputs for y in outputs)
            results = []
            for node in nodes:
                results.append(OPS[node.op](*(source.read(inputs, results) for source in node.sources)))
            for output, result in zip(
                outputs, (r for n, r in zip(nodes, results, strict=True) if n.is_output), strict=True
            ):
                output[...] = result

        self.last = run
        return run


@pytest.fixture
def start(cpu, teardown, request):
    """Gives a function that builds graphs of one input and one weight, the weight, and the device's counts."""

    def start(device, dtype=DType.F32, owner=teardown):
        backend = owner.own(as_device(device, request.node.name, 0, []).start(1), "a device")
        weight = (store := Store(owner)).new((32, 32), dtype)
        store.allocate_weights(backend)
        weight.write(RawTensor.of(np.eye(32, dtype=np.float32)))

        def graph_of(function):
            graph = Graph(lambda: [function(graph_input("x", X.shape), weight)], [backend, cpu], owner)
            return lambda: graph.run({"x": X})[0].numpy()

        return graph_of, weight, counts_of(request.node.name)

    return start


@pytest.mark.parametrize("dtype", [DType.F32, DType.F16, DType.BF16, DType.Q8_0])
def test_splits_take_views_and_weights_of_any_type_and_the_cpu_does_the_rest(start, dtype):
    graph_of, _, counts = start(Plain(), dtype)
    run = graph_of(lambda x, w: (x.linear(w).relu().linear(w)[1:, 3:9] + x[:4, :6]).tanh())
    np.testing.assert_allclose(run(), np.tanh(X.clip(0)[1:, 3:9] + X[:4, :6]), atol=2e-3)
    assert (counts.graphs, counts.declined) == (2, {"relu: not mine": 1})


def test_a_split_is_compiled_once_until_its_weights_change(start):
    graph_of, weight, counts = start(Plain())
    first, second = graph_of(lambda x, w: x.linear(w)), graph_of(lambda x, w: x.linear(w))
    assert [np.allclose(run(), X) for run in (first, first, second)] == [True] * 3
    assert (counts.compiled, counts.runs) == (1, 3)
    weight.write(2 * np.eye(32))
    assert (np.allclose(first(), 2 * X), counts.compiled) == (True, 2)


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ({"supports": lambda *_: 1 / 0}, "failed to judge a node: ZeroDivisionError"),
        ({"compile": lambda *_: 1 / 0}, "failed to compile a graph: ZeroDivisionError"),
        ({"compile": lambda *_: lambda *_: 1 / 0}, "failed to run a graph: ZeroDivisionError"),
    ],
)
def test_an_exception_names_the_device_and_the_step(start, broken, cause):
    graph_of, _, _ = start(type("Broken", (Plain,), broken)())
    with pytest.raises(DeviceError, match=f":0 {cause}"):
        graph_of(lambda x, w: x.linear(w))()


def test_teardown_frees_the_programs_without_the_garbage_collector(start):
    gc.disable()
    try:
        with Teardown() as owner:
            start(device := Plain(), owner=owner)[0](lambda x, w: x.linear(w))()
            program = weakref.ref(vars(device).pop("last"))
            assert program()
        assert not program()
    finally:
        gc.enable()
