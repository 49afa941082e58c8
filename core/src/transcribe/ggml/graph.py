"""Graphs that are built once and replayed."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from functools import partial

from numpy.typing import ArrayLike

from transcribe.ggml import _native
from transcribe.ggml.profile import Profile
from transcribe.ggml.routing import Routing, read_support
from transcribe.ggml.teardown import Teardown
from transcribe.ggml.tensor import Tensor, tracing

MOST_NODES = 1 << 14

type Build = Callable[..., Sequence[Tensor]]


def bucket(count: int) -> int:
    """Rounds up to 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on, so that few graphs are built."""
    unit = 1 << max(0, count.bit_length() - 2)
    return -(-count // unit) * unit


class Graph:
    """A graph with a scheduler of its own, because a scheduler remembers only the last graph that it allocated."""

    def __init__(
        self,
        build: Build,
        backends: Sequence[_native.Backend],
        teardown: Teardown,
        routing: Routing | None = None,
        profile: Profile | None = None,
    ) -> None:
        """Calls `build`, which declares its inputs with `graph_input` and returns the outputs."""
        self._teardown = teardown.scope()
        try:
            with tracing(self._teardown.own(_native.Context(MOST_NODES), "a graph")) as trace:
                self._outputs = tuple(build())
            scheduler = _native.Scheduler(backends, trace.context, [output.node for output in self._outputs])
            self._scheduler = self._teardown.own(scheduler, "a scheduler")
            support = read_support(scheduler) if routing or profile else []
            if routing:
                routing.allocate(scheduler, support)
            else:
                scheduler.allocate({})
        except BaseException:
            self.close()
            raise
        self._inputs = trace.inputs
        self._compute = profile.watch(scheduler, support) if profile else scheduler.run
        self.memory = self._scheduler.memory()

    def run(self, inputs: Mapping[str, ArrayLike | Tensor]) -> tuple[Tensor, ...]:
        """The outputs hold their values until the next run."""
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"the graph takes {sorted(self._inputs)}, not {sorted(inputs)}")
        for name, values in inputs.items():
            self._inputs[name].write(values)
        self._compute()
        return self._outputs

    def placement(self) -> list[tuple[str, int]]:
        """Each computed node's op, and the position in the list of the backend that runs it."""
        return self._scheduler.placement()

    def close(self) -> None:
        self._teardown.close()


class GraphCache:
    """Keeps the most recently used graphs, up to a number of bytes. The newest stays whatever its size."""

    def __init__(
        self,
        backends: Sequence[_native.Backend],
        teardown: Teardown,
        limit: int,
        routing: Routing | None = None,
        profile: Profile | None = None,
    ) -> None:
        self._new = partial(Graph, backends=backends, teardown=teardown, routing=routing, profile=profile)
        self._limit = limit
        self._graphs: dict[Hashable, Graph] = {}

    def get(self, build: Build, *shape: Hashable) -> Graph:
        """The graph that `build(*shape)` makes."""
        key = (build, shape)
        if graph := self._graphs.pop(key, None):
            self._graphs[key] = graph
            return graph
        self._trim(0)  # first, so that the old and the new are not in memory together
        graph = self._graphs[key] = self._new(lambda: build(*shape))
        self._trim(1)
        return graph

    def once(self, build: Build) -> AbstractContextManager[Graph]:
        """A graph whose shape will not come again, and so is not kept."""
        return closing(self._new(build))

    def graphs(self) -> list[Graph]:
        return list(self._graphs.values())

    def clear(self) -> None:
        while self._graphs:
            self._graphs.popitem()[1].close()

    def _trim(self, least: int) -> None:
        while len(self._graphs) > least and sum(kept.memory for kept in self._graphs.values()) > self._limit:
            self._graphs.pop(next(iter(self._graphs))).close()
