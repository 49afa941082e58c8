"""The one table of ops for devices that compile ONNX: what is accepted, and what each becomes.

Sources and results are f32 or f16, and a weight may also be quantised. Every value has four axes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from transcribe.bridge.compiler import Declined
from transcribe.bridge.nodes import FLOATS, Node
from transcribe.bridge.onnx_builder import Builder

SWAP_LAST = (0, 1, 3, 2)
HIDDEN = -30000  # in place of a mask's -inf, which an NPU cannot add


@dataclass(frozen=True)
class Op:
    translate: Callable[..., str]  # takes the builder, the node and its sources
    sources: int = 1  # at most
    broadcast_axes: int = 0  # on this many outer axes, each source's length must be 1 or the longest
    zero_parameters: tuple[int, ...] = ()


def _same(kind: str) -> Callable[..., str]:
    return lambda builder, _, *sources: builder.op(kind, *sources)


def _copy(builder: Builder, node: Node, x: str) -> str:
    return builder.reshape(x, node.result.shape)


def _product(builder: Builder, node: Node, transposed_weight: str, x: str) -> str:
    return builder.op("MatMul", x, transposed_weight)


def _norm(builder: Builder, node: Node, x: str) -> str:
    return builder.op("LayerNormalization", x, builder.constant(np.ones(node.result.shape[-1])), epsilon=node.real(0))


def _silu(builder: Builder, node: Node, x: str) -> str:
    return builder.op("Mul", x, builder.op("Sigmoid", x))


def _scaled(builder: Builder, node: Node, x: str) -> str:
    return x if node.real(0) == 1 else builder.op("Mul", x, builder.constant([node.real(0)]))


def _masked_softmax(builder: Builder, x: str, mask: str | None) -> str:
    if mask:
        x = builder.op("Add", x, builder.op("Max", mask, builder.constant([HIDDEN])))
    return builder.op("Softmax", x)


def _softmax(builder: Builder, node: Node, x: str, mask: str | None = None) -> str:
    return _masked_softmax(builder, _scaled(builder, node, x), mask)


def _attention(builder: Builder, node: Node, queries: str, keys: str, values: str, mask: str | None = None) -> str:
    """The queries are scaled first, so that the scores stay inside fp16's range."""
    scores = builder.op("MatMul", _scaled(builder, node, queries), builder.op("Transpose", keys, perm=SWAP_LAST))
    mixed = builder.op("MatMul", _masked_softmax(builder, scores, mask), values)
    return builder.op("Transpose", mixed, perm=(0, 2, 1, 3))


def _pad(builder: Builder, node: Node, x: str) -> str:
    return builder.op("Pad", x, builder.integers([*node.parameters[6::-2], *node.parameters[7::-2]]))


def _depthwise(builder: Builder, node: Node, kernel: str, x: str) -> str:
    strides, pads, dilations = (node.parameters[at : at + 2][::-1] for at in (0, 2, 4))
    channels = node.result.shape[1]
    return builder.op("Conv", x, kernel, group=channels, strides=strides, pads=pads * 2, dilations=dilations)


OPS = {
    "add": Op(_same("Add"), sources=2, broadcast_axes=4),
    "mul": Op(_same("Mul"), sources=2, broadcast_axes=4),
    "mul_mat": Op(_product, sources=2, broadcast_axes=2),
    "norm": Op(_norm),
    "gelu_erf": Op(_same("Gelu")),
    "relu": Op(_same("Relu")),
    "sigmoid": Op(_same("Sigmoid")),
    "silu": Op(_silu),
    "tanh": Op(_same("Tanh")),
    "soft_max": Op(_softmax, sources=2, zero_parameters=(1,)),
    "flash_attn_ext": Op(_attention, sources=4, broadcast_axes=2, zero_parameters=(1, 2)),
    "conv_2d_dw": Op(_depthwise, sources=2),
    "pad": Op(_pad),
    "cont": Op(_copy),
    "cpy": Op(_copy),
}


def onnx_supports(node: Node) -> bool | Declined:
    """Whether `onnx_model` can translate a node."""
    if not (op := OPS.get(node.op)):
        return Declined("op")
    if len(node.sources) > op.sources or any(node.parameters[index] for index in op.zero_parameters):
        return Declined("parameter")
    if not all(operand.dtype in FLOATS or operand.is_constant for operand in (node.result, *node.sources)):
        return Declined("type")
    for axis in range(op.broadcast_axes):
        if len({source.shape[axis] for source in node.sources} - {1}) > 1:
            return Declined("broadcast")
    return True
