"""A graph for testing a backend, in which every byte around the tensors can be seen."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from transcribe.ggml import _native
from transcribe.ggml.dtypes import RawTensor
from transcribe.ggml.routing import read_support
from transcribe.ggml.teardown import Teardown
from transcribe.ggml.tensor import Tensor, tracing

GAP = 4096  # bytes
POISON = 0xFF  # bytes that make a NaN of every real type, and of a block's scale


class FencedGraph:
    def __init__(self, build: Callable[[], Tensor], backends: Sequence[_native.Backend], teardown: Teardown) -> None:
        """All of it is for the first backend. The last is the CPU, which a scheduler insists on."""
        with tracing(teardown.own(_native.Context(64), "a graph")) as trace:
            self.output = build()
        self._inputs = trace.inputs
        self._scheduler = teardown.own(_native.Scheduler(backends, trace.context, [self.output.node]), "a scheduler")
        support = read_support(self._scheduler)
        self.ops = [node.op for node in support]
        self.supported = all(0 in node.backends for node in support)
        if self.supported:
            self._memory = Tensor(trace.context.allocate_apart(backends[0], GAP), 1)
            self._scheduler.allocate(dict.fromkeys(self.ops, 1))

    def fill(self, inputs: Mapping[str, RawTensor]) -> None:
        self._memory.write(np.full(self._memory.shape, POISON, np.uint8).view(np.int8))
        for name, values in inputs.items():
            self._inputs[name].write(values)

    def run(self) -> None:
        self._scheduler.run()

    def run_and_find_strays(self) -> list[int]:
        """The bytes that changed outside the output, counted from its start."""
        before = self._memory.numpy()
        self.run()
        changed = np.flatnonzero(before != self._memory.numpy()) + self._memory.node.address - self.output.node.address
        strays: list[int] = changed[(changed < 0) | (changed >= self.output.dtype.size_of(self.output.shape))].tolist()
        return strays
