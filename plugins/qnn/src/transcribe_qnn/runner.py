"""Runs one backend's splits. Each is translated once, and reads and writes ggml's memory in place."""

import hashlib
import time
from dataclasses import replace
from typing import Any

import numpy as np

from transcribe_qnn import system
from transcribe_qnn.counts import counts
from transcribe_qnn.devices import Target
from transcribe_qnn.sessions import open_session
from transcribe_qnn.split import Node, Operand, external, parse
from transcribe_qnn.translate import translate

FP16_LIMIT = 0x7BFF  # the bits of the largest value, at which the NPU saturates


class Program:
    """A session, with the memory of one split."""

    def __init__(self, session: Any, nodes: list[Node], half: bool) -> None:
        self._session, self._half = session, half
        self._inputs = [operand.array() for operand in external(nodes, weights=False)]
        self._outputs = {f"out{number}": node.result.array() for number, node in enumerate(nodes) if node.is_output}

    def run(self) -> None:
        binding, outputs = self._session.io_binding(), self._outputs.values()
        # The allocator may have given an output the memory of an input, which it takes to be spent by then.
        inputs = [
            array.copy() if any(np.may_share_memory(array, out) for out in outputs) else np.ascontiguousarray(array)
            for array in self._inputs
        ]
        for number, array in enumerate(inputs):
            binding.bind_cpu_input(f"in{number}", array)
        for name, array in self._outputs.items():
            binding.bind_output(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
        start = time.perf_counter()
        self._session.run_with_iobinding(binding)
        counts.runs += 1
        counts.seconds += time.perf_counter() - start
        if self._half and any(map(_overflowed, outputs)):
            raise OverflowError("a value overflowed fp16 on QNN. Run this model on another device.")


def _overflowed(array: np.ndarray[Any, Any]) -> bool:
    if array.dtype == np.float16:  # NumPy is slow on halves, and their bits are in order within each sign
        return bool(array.view(np.int16).max() >= FP16_LIMIT or array.view(np.uint16).max() >= 0x8000 | FP16_LIMIT)
    return not max(array.max(), -array.min()) < np.finfo(np.float16).max


class Runner:
    def __init__(self, target: Target) -> None:
        system.open_library(target.library)
        self._target = target
        self._programs: dict[str, Program | None] = {}
        self._sessions: dict[str, Any] = {}

    def run(self, description: str) -> None:
        if description not in self._programs:
            self._programs[description] = self._prepare(parse(description))
        if program := self._programs[description]:
            program.run()

    def _prepare(self, nodes: list[Node]) -> Program | None:
        if not nodes:  # a split of views alone
            return None
        half = self._target.row.half
        if (graph := _identity(nodes)) not in self._sessions:
            precision = np.float16 if half else np.float32
            self._sessions[graph] = open_session(self._target, graph, lambda: translate(nodes, precision))
        counts.graphs += 1
        counts.supported.update(node.op for node in nodes)
        return Program(self._sessions[graph], nodes, half)


def _identity(nodes: list[Node]) -> str:
    """A digest of the split with its weights' values, that does not depend on where anything lies."""
    weights = external(nodes, weights=True)
    places = {operand: place for place, operand in enumerate([*external(nodes, weights=False), *weights])}

    def portable(source: Operand) -> Operand:
        place = places[source] if source.node is None else source.address - nodes[source.node].result.address
        return replace(source, address=place, weight=bool(source.weight))

    digest = hashlib.sha256()
    for node in nodes:
        moved = replace(node, result=replace(node.result, address=0), sources=tuple(map(portable, node.sources)))
        digest.update(repr(moved).encode())
    for weight in weights:
        digest.update(np.ascontiguousarray(weight.array()).data)
    return digest.hexdigest()
