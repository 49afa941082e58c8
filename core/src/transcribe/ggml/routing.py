"""Holds a graph's ops to some of its backends. A backend is its position in the scheduler's list."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from transcribe.ggml import _native
from transcribe.ggml.tensor import RANK, Tensor


class Support(NamedTuple):
    """One node, and the backends that can compute it."""

    op: str
    operands: str
    backends: frozenset[int]


def read_support(scheduler: _native.Scheduler) -> list[Support]:
    def describe(node: _native.Node) -> str:
        rank = max((axis + 1 for axis in range(RANK) if node.extents[axis] > 1), default=1)
        return repr(Tensor(node, rank)) + ("" if node.contiguous else " view")

    return [
        Support(op, ", ".join(map(describe, nodes)), frozenset(n for n in range(bits.bit_length()) if bits >> n & 1))
        for op, nodes, bits in scheduler.support()
    ]


@dataclass(frozen=True)
class Routing:
    permitted: Mapping[str, Collection[int]]  # by op; one that is not listed may run anywhere
    refusal: Callable[[str, str], Exception]  # makes the error for an op and its operands

    def allocate(self, scheduler: _native.Scheduler, support: Sequence[Support]) -> None:
        for op, operands, backends in support:
            if op in self.permitted and backends.isdisjoint(self.permitted[op]):
                raise self.refusal(op, operands)
        scheduler.allocate({op: sum(1 << at for at in backends) for op, backends in self.permitted.items()})
        for op, backend in scheduler.placement():
            if backend not in self.permitted.get(op, [backend]):
                raise RuntimeError(f"ggml's scheduler put {op} on a backend that may not run it")
