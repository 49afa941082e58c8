"""What the backend has done in this process."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Counts:
    supported: Counter[str] = field(default_factory=Counter)  # nodes in QNN graphs, by op
    declined: Counter[str] = field(default_factory=Counter)  # nodes left to the CPU, by "op: reason"
    graphs: int = 0  # one for each split
    compiled: int = 0  # graphs that no cache had
    runs: int = 0
    seconds: float = 0  # in those runs


counts = Counts()
