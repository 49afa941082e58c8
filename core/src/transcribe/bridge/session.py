"""Answers ggml's scheduler for one started device. Each split is compiled once, and runs on ggml's own memory."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from transcribe.bridge.compiler import Compiler, Declined, Program, counts_of
from transcribe.bridge.nodes import Array, Node, constants_of, inputs_of, memory_of, outputs_of, parse
from transcribe.errors import DeviceError, TranscribeError, describe
from transcribe.files import cache_folder, replacing
from transcribe.ggml.dtypes import NUMPY_TYPES

MAX_SPLITS = 2048  # that are kept; a device that takes single ops has about a hundred in each graph
FP16_LIMIT = 0x7BFF  # the bits of the largest value, at which an NPU saturates
DIGEST_BYTES = 32  # a saved program starts with the SHA-256 of its key and its content


@dataclass(frozen=True)
class Split:
    """Equal to another if it computes the same, wherever its inputs and outputs lie."""

    structure: str
    versions: tuple[int, ...]
    nodes: Sequence[Node] = field(compare=False)

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> Split:
        constants = [source for node in nodes for source in node.sources if source.is_constant]
        return cls(repr(nodes), tuple(n for source in constants for n in (source.version, source.address)), nodes)


@dataclass(frozen=True)
class Binding:
    """A program, and the memory of one split."""

    program: Program
    inputs: list[Array]
    copied: list[bool]
    outputs: list[Array]


class Session:
    def __init__(self, device: Compiler, name: str, sources: Sequence[Path]) -> None:
        """`sources` are the plugin's files, on which a saved program depends."""
        self._device, self._name, self._sources = device, name, sources
        self._plugin = name.partition(":")[0]
        self._counts = counts_of(self._plugin)
        self._verdicts: dict[tuple[int, str], bool] = {}  # the scheduler asks about a node several times
        self._bound: dict[str, Binding | None] = {}
        self._programs: dict[Split, Program] = {}

    def supports(self, description: str, identity: int, is_in_place: bool) -> bool:
        if (identity, description) not in self._verdicts:
            (node,) = parse(f"[{description}]")
            with self._explained("judge a node"):
                verdict = _can_cross(node, is_in_place) and self._device.supports(node)
            if not verdict:
                self._counts.declined[f"{node.op}: {getattr(verdict, 'reason', 'unsupported')}"] += 1
            self._verdicts[identity, description] = bool(verdict)
        return self._verdicts[identity, description]

    def run(self, description: str) -> None:
        self._verdicts.clear()
        if not (binding := _recent(self._bound, description, self._bind)):
            return
        inputs = [x.copy() if must_copy else x for x, must_copy in zip(binding.inputs, binding.copied, strict=True)]
        start = time.perf_counter()
        with self._explained("run a graph"):
            binding.program(inputs, binding.outputs)
        self._counts.runs += 1
        self._counts.seconds += time.perf_counter() - start
        if self._device.in_fp16 and any(map(_overflowed, binding.outputs)):
            raise DeviceError(f"a value overflowed fp16 on {self._name}. Run this model on another device.")

    def _bind(self, description: str) -> Binding | None:
        if not (nodes := parse(description)):  # a split of views alone
            return None
        program = _recent(self._programs, Split.of(nodes), self._program)
        self._counts.graphs += 1
        self._counts.supported.update(node.op for node in nodes)
        outputs = [_in_memory_order(memory_of(operand)) for operand in outputs_of(nodes)]
        inputs = [memory_of(operand) for operand in inputs_of(nodes)]
        # The allocator may have given an output the memory of an input, which it takes to be spent by then.
        copied = [not x.flags.c_contiguous or any(np.may_share_memory(x, y) for y in outputs) for x in inputs]
        return Binding(program, inputs, copied, outputs)

    def _program(self, split: Split) -> Program:
        if self._device.cache_key is None:
            return self._compile(split)
        key = self._key(split)
        path = cache_folder() / "compiled" / self._plugin / key.hex()
        with suppress(Exception), path.open("rb") as file:  # a stale or damaged one is compiled again
            if file.read(DIGEST_BYTES) == _digest(key, saved := file.read()):
                return self._device.restore(saved)
        program = self._compile(split)
        with self._explained("save a graph"), suppress(OSError):  # a read-only cache only costs time
            saved = self._device.save(program)
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft, draft.open("wb") as out:
                out.writelines([_digest(key, saved), saved])
        return program

    def _compile(self, split: Split) -> Program:
        self._counts.compiled += 1
        with self._explained("compile a graph"):
            return self._device.compile(split.nodes)

    def _key(self, split: Split) -> bytes:
        code = [path.read_bytes() for path in (*self._sources, *sorted(Path(__file__).parent.glob("*.py")))]
        constants = constants_of(split.nodes)
        uses = [constants.index(source) for node in split.nodes for source in node.sources if source.is_constant]
        key = hashlib.sha256(repr((self._name, self._device.cache_key, code, split.structure, uses)).encode())
        for constant in constants:
            key.update(np.ascontiguousarray(memory_of(constant)).data)
        return key.digest()

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except MemoryError, TranscribeError:
            raise
        except Exception as error:
            raise DeviceError(f"{self._name} failed to {action}: {describe(error)}") from error


def _can_cross(node: Node, is_in_place: bool) -> bool | Declined:
    if is_in_place:
        return Declined("in place")
    variables = [operand for operand in (node.result, *node.sources) if not operand.is_constant]
    return all(operand.dtype in NUMPY_TYPES for operand in variables) or Declined("type")


def _in_memory_order(output: Array) -> Array:
    """Only a convolution's differs from its shape: it has the channels last."""
    return output if output.flags.c_contiguous else output.transpose(0, 2, 3, 1)


def _recent[Key, Value](kept: dict[Key, Value], key: Key, make: Callable[[Key], Value]) -> Value:
    value = kept[key] = kept.pop(key) if key in kept else make(key)
    if len(kept) > MAX_SPLITS:
        del kept[next(iter(kept))]
    return value


def _digest(key: bytes, content: bytes) -> bytes:
    digest = hashlib.sha256(key)
    digest.update(content)
    return digest.digest()


def _overflowed(array: Array) -> bool:
    if array.dtype == np.float16:  # NumPy is slow on halves, and their bits are in order within each sign
        return bool(array.view(np.int16).max() >= FP16_LIMIT or array.view(np.uint16).max() >= 0x8000 | FP16_LIMIT)
    return array.dtype.kind == "f" and not max(array.max(), -array.min()) < np.finfo(np.float16).max
