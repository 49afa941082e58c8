"""What each op is tried on: every rank, type and layout that the binding lets through to a backend."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

import numpy as np

from transcribe.conformance.operands import Layout, Operand, Values
from transcribe.ggml import DType
from transcribe.ggml.dtypes import Shape

# Relative errors. They let a device compute in f16, and round the input of a product to 8 bits.
HALF, ROUNDED = 0.005, 0.03
PACKED = {"float32": HALF, "int8": ROUNDED, "int5": 0.09, "int4": 0.17}  # by the user's choice of weights

REAL_TYPES = [dtype for dtype in DType if not dtype.name.startswith("I")]
CACHE_TYPES = (DType.F32, DType.F16, DType.Q8_0)
CONTIGUOUS = (Layout.DENSE, Layout.OFFSET)
STRIDED = (*CONTIGUOUS, Layout.PADDED, Layout.PERMUTED)
LEAST_RANK = {Layout.PERMUTED: 3, Layout.TRANSPOSED: 2}


@dataclass(frozen=True)
class Case:
    op: str
    operands: Sequence[Operand]
    parameters: Mapping[str, object] = field(default_factory=dict)
    tolerance: float = HALF

    def __str__(self) -> str:
        named = (f"{name}={getattr(value, 'name', value)}".lower() for name, value in self.parameters.items())
        return f"{self.op}({', '.join([*map(str, self.operands), *named])})"


class Sizes:
    """Odd lengths, drawn from the seed."""

    def __init__(self, random: np.random.Generator, packings: Mapping[str, str]) -> None:
        self._random, self.packings = random, packings

    def odd(self, least: int, most: int) -> int:
        return int(self._random.integers(least, most)) | 1

    def shape(self, rank: int, block: int = 1) -> Shape:
        width = self.odd(33, 99) if block == 1 else block * self.odd(1, 4)
        return (2, 3, self.odd(5, 20), width)[-rank:]

    def operands(self, layouts: Sequence[Layout], ranks: range = range(1, 5), block: int = 1) -> Iterator[Operand]:
        for rank, layout in product(ranks, layouts):
            if rank >= LEAST_RANK.get(layout, 1):
                yield Operand(self.shape(rank, block), layout=layout)


def _unary(op: str, sizes: Sizes) -> Iterator[Case]:
    values = Values.POSITIVE if op == "sqrt" else Values.NORMAL
    return (Case(op, [replace(x, values=values)]) for x in sizes.operands(CONTIGUOUS))


def _binary(op: str, sizes: Sizes) -> Iterator[Case]:
    for x in sizes.operands(STRIDED):
        yield Case(op, [x, x])
        yield Case(op, [x, Operand(x.shape[-1:], is_weight=True)])
        if len(x.shape) > 1:
            yield Case(op, [x, replace(x, shape=(*x.shape[:-2], 1, x.shape[-1]))])
            yield Case(op, [x, Operand((x.shape[0], *[1] * (len(x.shape) - 1)))])


def _products(op: str, sizes: Sizes) -> Iterator[Case]:
    def case(x: Operand, dtype: DType, tolerance: float = ROUNDED, packing: str | None = None) -> Case:
        weight = Operand((sizes.odd(33, 140), x.shape[-1]), dtype, is_weight=True, packing=packing)
        return Case(op, [weight, x], tolerance=tolerance)

    plain = (*CONTIGUOUS, Layout.PADDED)
    for dtype, rows in product(REAL_TYPES, (1, sizes.odd(3, 8), sizes.odd(65, 130))):  # each has kernels of its own
        yield case(Operand((rows, sizes.shape(1, dtype.block)[0])), dtype)
    for dtype, rows in product(CACHE_TYPES, (1, 5, 13, sizes.odd(17, 130))):  # GPUs have others for round sizes
        yield Case(op, [Operand((192, 256), dtype, is_weight=True), Operand((rows, 256))], tolerance=ROUNDED)
    for dtype in CACHE_TYPES:
        yield from (case(x, dtype) for x in sizes.operands(plain, block=dtype.block))
    for (weights, packing), x in product(sizes.packings.items(), sizes.operands(plain)):
        yield case(x, DType.F16, PACKED[weights], packing)
    for dtype in CACHE_TYPES:  # keys, of which there is a matrix for each head
        for x in sizes.operands(STRIDED, range(3, 5), dtype.block):
            *batch, _, width = x.shape
            layout = Layout.PADDED if x.layout is Layout.PERMUTED else x.layout
            yield Case(op, [Operand((*batch, sizes.odd(33, 70), width), dtype, layout), x], tolerance=ROUNDED)
    x = Operand((2, 6, 37, 64))
    yield from (Case(op, [Operand(s, DType.F16), x], tolerance=ROUNDED) for s in ((1, 3, 41, 64), (2, 1, 41, 64)))


def _attention(op: str, sizes: Sizes) -> Iterator[Case]:
    kinds = product(CACHE_TYPES, STRIDED, (1, sizes.odd(3, 8), sizes.odd(65, 100)))
    for number, (dtype, layout, queries) in enumerate(kinds):
        batch, size, keys = ((), (2,))[number % 2], (64, 64, 64, 64, 128)[number % 5], sizes.odd(17, 200)
        q = Operand((*batch, 3, queries, size), layout=layout)
        pairs = Operand((*batch, 3, keys, size), dtype, layout)
        for heads, exact in ((0, number % 4 < 2), (1, number % 4 >= 2), (3, False))[: 2 + (queries > 1)]:
            mask = [Operand((*batch, heads, queries, keys), DType.F16, values=Values.MASK)] * bool(heads)
            yield Case(op, [q, pairs, pairs, *mask], {"exact": exact}, ROUNDED)
    for dtype, queries in product(CACHE_TYPES, (1, 5)):  # a decoder's padded cache
        q, pairs = Operand((3, 2, queries, 64)), Operand((3, 2, 512, 64), dtype)
        mask = [Operand((3, 1, queries, 512), DType.F16, values=Values.MASK)]
        yield Case(op, [q, pairs, pairs, *mask], {"exact": True}, ROUNDED)
    for windows, queries, keys in ((1, 128, 64), (2, sizes.odd(130, 300), sizes.odd(130, 300))):  # an encoder's tiles
        q, pairs = Operand((windows, 3, queries, 64)), Operand((windows, 3, keys, 64), DType.F16)
        yield Case(op, [q, pairs, pairs], {"exact": True})


def _softmax(op: str, sizes: Sizes) -> Iterator[Case]:
    for x in sizes.operands(CONTIGUOUS):
        yield Case(op, [x], {"scale": 0.7})
        yield Case(op, [x, Operand(x.shape, DType.F16, values=Values.MASK)], {"scale": 0.7})
        if len(x.shape) > 2:
            yield Case(op, [x, Operand((*x.shape[:-3], 1, *x.shape[-2:]), DType.F16, values=Values.MASK)])
    yield Case(op, [Operand((2, sizes.odd(9000, 12000)))])


def _top(op: str, sizes: Sizes) -> Iterator[Case]:
    for layout, rows, width in product(CONTIGUOUS, (1, 5), (sizes.odd(17, 99), sizes.odd(1100, 2000))):
        x = Operand((rows, width), layout=layout, values=Values.DISTINCT)
        yield Case(op, [x], {"count": 1 if op == "argmax" else sizes.odd(3, 16)})


def _copies(op: str, sizes: Sizes) -> Iterator[Case]:
    views = (Layout.PADDED, Layout.PERMUTED, Layout.TRANSPOSED)
    for dtype in CACHE_TYPES:
        layouts = views if dtype.block == 1 else views[:2]
        yield from (Case(op, [replace(x, dtype=dtype)]) for x in sizes.operands(layouts, range(2, 5), dtype.block))


def _casts(op: str, sizes: Sizes) -> Iterator[Case]:
    for source, target, layouts in (
        (DType.F32, DType.F16, list(Layout)),
        (DType.F16, DType.F32, list(Layout)),
        (DType.F32, DType.Q8_0, list(STRIDED)),
        (DType.Q8_0, DType.F32, list(CONTIGUOUS)),
    ):
        for x in sizes.operands(layouts, block=max(source.block, target.block)):
            yield Case(op, [replace(x, dtype=source)], {"dtype": target}, HALF if target.block == 1 else ROUNDED)


def _rows(shape: Shape, limit: int) -> Operand:
    return Operand(shape, DType.I32, values=Values.ROWS, limit=limit)


def _takes(op: str, sizes: Sizes) -> Iterator[Case]:
    tables = [Operand(sizes.shape(2, dtype.block), dtype, is_weight=True) for dtype in REAL_TYPES]
    tables += [*sizes.operands(STRIDED, range(2, 5)), Operand((3, 101, 1))]
    return (Case(op, [table, _rows((*table.shape[:-2], 3), table.shape[-2])]) for table in tables)


def _puts(op: str, sizes: Sizes) -> Iterator[Case]:
    for dtype in CACHE_TYPES:
        for x in sizes.operands(STRIDED, range(2, 5), dtype.block):
            *batch, count, width = x.shape
            layout = Layout.DENSE if x.layout is Layout.DENSE else Layout.OFFSET
            table = Operand((*batch, count + 4, width), dtype, layout)
            rows = _rows((*batch[:-1], *[1] * bool(batch), count), count + 4)  # heads share their row numbers
            yield Case(op, [table, x, rows], tolerance=HALF if dtype.block == 1 else ROUNDED)


def _convolutions(op: str, sizes: Sizes) -> Iterator[Case]:
    shapes = (((9,), 1, (0, 4)), ((3, 3), 2, (0, 1)), ((3, 3), 1, (1, 1)))
    kinds = product((DType.F32, DType.F16), CONTIGUOUS, (sizes.odd(17, 70), 128), shapes)
    for dtype, layout, channels, (size, stride, padding) in kinds:
        x = Operand((*(sizes.odd(3, 30) for _ in size), channels), layout=layout)
        yield Case(op, [Operand((*size, channels), dtype, is_weight=True), x], {"stride": stride, "padding": padding})


def _with(
    parameters: Mapping[str, object], layouts: Sequence[Layout], ranks: range, op: str, sizes: Sizes
) -> Iterator[Case]:
    return (Case(op, [x], parameters) for x in sizes.operands(layouts, ranks))


CASES: dict[str, Callable[[str, Sizes], Iterator[Case]]] = {
    **dict.fromkeys(("gelu_erf", "relu", "sigmoid", "silu", "sqrt", "tanh"), _unary),
    **dict.fromkeys(("add", "mul"), _binary),
    **dict.fromkeys(("argmax", "top_k"), _top),
    "cont": _copies,
    "conv_2d_dw": _convolutions,
    "cpy": _casts,
    "flash_attn_ext": _attention,
    "get_rows": _takes,
    "mul_mat": _products,
    "norm": partial(_with, {"epsilon": 1e-5}, STRIDED, range(1, 5)),
    "pad": partial(_with, {"before": 1, "after": 2}, CONTIGUOUS, range(2, 5)),
    "set_rows": _puts,
    "soft_max": _softmax,
}
