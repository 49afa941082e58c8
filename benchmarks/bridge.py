"""What core adds to each call of a Python backend: the time of a graph on a device that computes nothing."""

from collections.abc import Sequence

import transcribe
from timing import fastest
from transcribe.backends.python_device import as_device
from transcribe.ggml import Graph, Teardown, Tensor, graph_input
from transcribe.plugin import Node, Program, PythonDevice

CALLS = 200


class Idle(PythonDevice):
    def supports(self, node: Node) -> bool:
        return True

    def compile(self, nodes: Sequence[Node]) -> Program:
        return lambda inputs, outputs: None


def chain(nodes: int) -> list[Tensor]:
    x = graph_input("x", (8,))
    for _ in range(nodes):
        x = x + x
    return [x]


def main() -> None:
    (cpu,) = (device for device in transcribe.devices() if device.name == "cpu")
    with Teardown() as teardown:
        backends = [teardown.own(device.start(1), device.name) for device in (as_device(Idle(), "idle", 0, []), cpu)]
        for nodes in (1, 150, 1500):
            graph = Graph(lambda nodes=nodes: chain(nodes), backends, teardown)
            assert {backend for _, backend in graph.placement()} == {0}
            seconds = fastest(lambda graph=graph: [graph._compute() for _ in range(CALLS)], 5)
            print(f"a split of {nodes} nodes: {1e6 * seconds / CALLS:.0f} microseconds")


if __name__ == "__main__":
    main()
