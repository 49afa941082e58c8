"""The one table of ops: what the backend accepts, and what each becomes in ONNX.

Sources and results are f32 or f16, and a weight may also be quantised. Every value has four axes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from transcribe_qnn.builder import Builder
from transcribe_qnn.split import Node

SWAP_LAST = (0, 1, 3, 2)


@dataclass(frozen=True)
class Op:
    translate: Callable[..., str]  # takes the builder, the node and its sources
    sources: int = 1
    rank: int = 4
    takes_views: bool = False
    broadcasts_from: int = 4  # counting axes from the innermost
    zero_params: tuple[int, ...] = ()
    elements: int = 1 << 26  # keeps a tensor under 128 MB in fp16


def _same(kind: str) -> Callable[..., str]:
    return lambda builder, _, *sources: builder.op(kind, *sources)


def _copy(builder: Builder, node: Node, x: str) -> str:
    return builder.reshape(x, node.result.shape)


def _product(builder: Builder, node: Node, transposed_weight: str, x: str) -> str:
    return builder.op("MatMul", x, transposed_weight)


def _norm(builder: Builder, node: Node, x: str) -> str:
    return builder.op("LayerNormalization", x, builder.constant(np.ones(node.result.shape[-1])), epsilon=node.real(0))


def _softmax(builder: Builder, node: Node, x: str) -> str:
    return builder.op("Softmax", builder.op("Mul", x, builder.constant([node.real(0)])))


def _attention(builder: Builder, node: Node, queries: str, keys: str, values: str) -> str:
    """The queries are scaled first, so that the scores stay inside fp16's range."""
    scaled = builder.op("Mul", queries, builder.constant([node.real(0)]))
    weights = builder.op("Softmax", builder.op("MatMul", scaled, builder.op("Transpose", keys, perm=SWAP_LAST)))
    return builder.op("Transpose", builder.op("MatMul", weights, values), perm=(0, 2, 1, 3))


def _pad(builder: Builder, node: Node, x: str) -> str:
    return builder.op("Pad", x, builder.integers([*node.params[6::-2], *node.params[7::-2]]))


OPS = {
    "ADD": Op(_same("Add"), sources=2, broadcasts_from=0),
    "MUL": Op(_same("Mul"), sources=2, broadcasts_from=0),
    "MUL_MAT": Op(_product, sources=2, takes_views=True, broadcasts_from=2),
    "NORM": Op(_norm, rank=3),
    "GELU_ERF": Op(_same("Gelu")),
    "RELU": Op(_same("Relu")),
    "SIGMOID": Op(_same("Sigmoid")),
    "TANH": Op(_same("Tanh")),
    "SOFT_MAX": Op(_softmax, zero_params=(1,)),
    "FLASH_ATTN_EXT": Op(_attention, sources=3, takes_views=True, broadcasts_from=2, zero_params=(1, 2)),
    "PAD": Op(_pad, zero_params=(8,)),
    "CONT": Op(_copy, takes_views=True),
    "CPY": Op(_copy, takes_views=True),
}
