"""What the author of a Python backend writes, and the counts that core keeps for it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from transcribe.bridge.nodes import Array, Node

type Program = Callable[[Sequence[Array], Sequence[Array]], None]  # takes the inputs, and fills the outputs


@dataclass(frozen=True)
class Declined:
    """As false as `False`, with a reason for the counts."""

    reason: str

    def __bool__(self) -> bool:
        return False


@dataclass
class Counts:
    supported: Counter[str] = field(default_factory=Counter)  # nodes in splits, by op
    declined: Counter[str] = field(default_factory=Counter)  # nodes left to other devices, by "op: reason"
    graphs: int = 0  # one for each split
    compiled: int = 0  # graphs that no cache had
    runs: int = 0
    seconds: float = 0  # in those runs


_counts: dict[str, Counts] = {}


def counts_of(plugin: str) -> Counts:
    """What a Python backend has done in this process."""
    return _counts.setdefault(plugin, Counts())


class Compiler(ABC):
    in_fp16 = False  # if so, an output that reaches the limit of fp16 is an error
    cache_key: str | None = None  # with `save` and `restore`: all that a saved program depends on, besides its nodes

    @abstractmethod
    def supports(self, node: Node) -> bool | Declined:
        """Whether `compile` takes this node, with these very types and strides."""

    @abstractmethod
    def compile(self, nodes: Sequence[Node]) -> Program:
        """Runs once for each distinct split. Inputs and outputs are contiguous, and do not overlap."""

    def save(self, program: Program) -> bytes:
        raise NotImplementedError

    def restore(self, saved: bytes) -> Program:
        raise NotImplementedError
