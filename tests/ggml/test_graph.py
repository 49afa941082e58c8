import re
import sys
import threading

import numpy as np
import pytest

from speech_data import ROOT
from transcribe.ggml import DType, Graph, GraphCache, Store, Teardown, graph_input


def square(size):
    x = graph_input("x", (size,))
    return [x * x]


def test_graphs_keep_their_own_results_when_interleaved(cpu, teardown):
    small, large = (Graph(lambda size=size: square(size), [cpu], teardown) for size in (2, 3))
    assert small.run({"x": [1, 2]})[0].numpy().tolist() == [1, 4]
    assert large.run({"x": [3, 4, 5]})[0].numpy().tolist() == [9, 16, 25]
    assert small.run({"x": [6, 7]})[0].numpy().tolist() == [36, 49]


def test_the_cache_drops_the_least_recently_used_graph_past_its_limit(cpu, teardown):
    size = 1 << 18  # a megabyte of floats
    cache = GraphCache([cpu], teardown, limit=int(2.5 * Graph(lambda: square(size), [cpu], teardown).memory))
    first, second = cache.get(square, size), cache.get(square, size + 1)
    assert cache.get(square, size) is first
    third = cache.get(square, size + 2)
    assert cache.graphs() == [first, third]
    with pytest.raises(ValueError, match="freed"):
        second.run({"x": np.zeros(size + 1)})


def test_a_graph_whose_weights_were_freed_raises(cpu, teardown):
    store = Store(scope := teardown.scope())
    weight = store.new((4,), DType.F32)
    store.allocate_weights(cpu)
    graph = Graph(lambda: [graph_input("x", (4,)) + weight], [cpu], teardown)
    scope.close()
    with pytest.raises(ValueError, match="freed"):
        graph.run({"x": np.zeros(4)})


def test_another_thread_can_interrupt_a_running_graph(cpu, teardown):
    """The other thread only gets to run if the GIL is released, since the interpreter is told never to switch."""

    def build():
        x = weight = graph_input("x", (200, 200))
        for _ in range(2000):
            x = x.linear(weight)
        return [x]

    graph, go = Graph(build, [cpu], teardown), threading.Event()
    thread = threading.Thread(target=lambda: (go.wait(), cpu.interrupt()))
    thread.start()
    zeros, interval = np.zeros((200, 200), np.float32), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        go.set()
        with pytest.raises(RuntimeError, match="aborted"):
            graph.run({"x": zeros})
    finally:
        sys.setswitchinterval(interval)
        thread.join()


class Recorder:
    def __init__(self, log, name):
        self.log, self.name = log, name

    def free(self):
        self.log.append(self.name)
        if self.name == "faulty":
            raise RuntimeError("it would not go")


def test_teardown_runs_in_reverse_once_and_past_a_failure(caplog):
    log, owner = [], Teardown()
    owner.own(Recorder(log, "first"), "first")
    owner.scope().own(Recorder(log, "nested"), "nested")
    early = owner.scope()
    early.own(Recorder(log, "early"), "early")
    owner.own(Recorder(log, "faulty"), "the faulty one")
    owner.own(Recorder(log, "last"), "last")
    early.close()
    owner.close()
    owner.close()
    assert log == ["early", "last", "faulty", "nested", "first"]
    assert caplog.messages == ["could not free the faulty one: it would not go"]


def files_with(pattern, folder, glob):
    return {path.name for path in (ROOT / folder).rglob(glob) if re.search(pattern, path.read_text())}


def test_one_module_owns_the_raw_free_calls():
    assert files_with(r"\b(ggml|gguf)\w*_free\w*\(", "core/native", "*.*") == {"teardown.cpp"}
    assert files_with(r"\.free\b", "core/src", "*.py") == {"teardown.py"}


def test_one_package_imports_the_extension():
    assert files_with(r"\b_native\b", "core/src", "*.py") == files_with(
        r"\b_native\b", "core/src/transcribe/ggml", "*.py"
    )
