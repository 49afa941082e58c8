"""Runs one case on a device, and judges it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transcribe.conformance.cases import Case
from transcribe.conformance.references import DEFINITIONS
from transcribe.ggml import Backend, DType, Store, Teardown, Tensor, graph_input
from transcribe.ggml.fenced import FencedGraph

WORST_VALUE = 6  # times the tolerance


class Trial:
    def __init__(
        self, case: Case, backends: Sequence[Backend], random: np.random.Generator, teardown: Teardown
    ) -> None:
        self._case = case
        self._values = [operand.draw(random) for operand in case.operands]
        embedded = [operand.embed(values) for operand, values in zip(case.operands, self._values, strict=True)]
        weights: dict[int, Tensor] = {}
        for at, (operand, (whole, _)) in enumerate(zip(case.operands, embedded, strict=True)):
            if operand.is_weight:
                weights[at] = (store := Store(teardown)).new(whole.shape, whole.dtype)
                store.allocate_weights(backends[0], operand.packing)
                weights[at].write(whole)

        def build() -> Tensor:
            operands = (
                view(weights.get(at) or graph_input(str(at), whole.shape, whole.dtype))
                for at, (whole, view) in enumerate(embedded)
            )
            return DEFINITIONS[case.op].build(*operands, **case.parameters)

        self.graph = FencedGraph(build, backends, teardown)
        assert self.graph.ops == [case.op], f"{case} builds {self.graph.ops}"
        if self.graph.supported:
            self.graph.fill({str(at): whole for at, (whole, _) in enumerate(embedded) if at not in weights})

    def fault(self) -> str | None:
        if strays := self.graph.run_and_find_strays():
            return f"it wrote {len(strays)} bytes outside its output, the first at offset {strays[0]}"
        operands = (v.numpy() if v.dtype is DType.I32 else v.numpy().astype(np.float64) for v in self._values)
        expected = DEFINITIONS[self._case.op].reference(*operands, **self._case.parameters)
        if (got := self.graph.output.numpy()).dtype.kind == "i":
            return None if (np.sort(got) == np.sort(expected)).all() else "it chose the wrong positions"
        return difference(got, expected, self._case.tolerance)


def difference(got: NDArray[Any], expected: NDArray[Any], tolerance: float) -> str | None:
    """Judges the error as a whole, and the worst value too, since one wrong value hardly moves the whole."""
    assert got.shape == expected.shape, f"the result is {got.shape}, and the reference {expected.shape}"
    if broken := int((~np.isfinite(got)).sum()):
        return f"{broken} of {got.size} values are not finite: it read padding, or left output unwritten"
    errors, typical = np.abs(got - expected), np.sqrt(np.mean(expected**2))
    if (overall := np.sqrt(np.mean(errors**2)) / typical) > tolerance:
        return f"its relative error is {overall:.2g}, and the limit is {tolerance}"
    if (shares := errors / (typical + np.abs(expected))).max() > WORST_VALUE * tolerance:
        at = np.unravel_index(shares.argmax(), got.shape)
        return f"it gave {got[at]:.4g} for {expected[at]:.4g} at {list(map(int, at))}"
    return None
