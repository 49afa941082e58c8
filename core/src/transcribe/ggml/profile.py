"""Records where graphs run and for how long. A backend is its position in the scheduler's list."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from transcribe.ggml import _native
from transcribe.ggml.routing import Support


@dataclass
class Cost:
    nodes: int = 0  # computed, over all runs
    seconds: float = 0.0


class Profile:
    def __init__(self, compiling: Collection[int]) -> None:
        """A graph is run node by node, except on the `compiling` backends, whose splits stay whole."""
        self._compiling = compiling
        self.costs: defaultdict[tuple[str, int], Cost] = defaultdict(Cost)  # by op and backend; a whole split is ""
        self.splits: Counter[int] = Counter()  # runs, by their number of splits
        self.declined: dict[tuple[str, int], str] = {}  # by op and backend: the first such operands

    def watch(self, scheduler: _native.Scheduler, support: Sequence[Support]) -> Callable[[], None]:
        """Returns what runs this graph."""
        for op, operands, backends in support:
            for backend in set(range(max(backends, default=0))) - backends:
                self.declined.setdefault((op, backend), operands)
        nodes = scheduler.placement()
        stops = [
            index
            for index, (backend, following) in enumerate(pairwise([*(backend for _, backend in nodes), None]))
            if backend != following or backend not in self._compiling
        ]
        timed = [("" if backend in self._compiling else op, backend) for op, backend in map(nodes.__getitem__, stops)]
        counts = Counter(nodes)

        def run() -> None:
            for key, seconds in zip(timed, scheduler.run_in_parts(stops), strict=True):
                self.costs[key].seconds += seconds
            for key, count in counts.items():
                self.costs[key].nodes += count
            self.splits[scheduler.splits()] += 1

        return run
