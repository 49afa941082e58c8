"""Tensors that outlive graphs: weights and attention caches."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from transcribe.ggml import _native
from transcribe.ggml.dtypes import DType, Shape
from transcribe.ggml.teardown import Teardown
from transcribe.ggml.tensor import Tensor, extents

MOST_TENSORS = 4096


class Store:
    """Tensors that are declared one by one and then given memory together."""

    def __init__(self, teardown: Teardown) -> None:
        self._context = teardown.own(_native.Context(MOST_TENSORS), "a buffer")

    def new(self, shape: Shape, dtype: DType) -> Tensor:
        return Tensor(self._context.new_tensor(dtype, extents(shape)), len(shape))

    def allocate_weights(self, backend: _native.Backend, buffer_type: str | None = None) -> None:
        """`buffer_type` names one of the device's extra buffer types."""
        self._context.allocate(backend, buffer_type, True)

    def allocate_zeros(self, backend: _native.Backend) -> None:
        self._context.allocate(backend, None, False)

    def borrow(self, memory: NDArray[np.uint8], offsets: Iterable[tuple[Tensor, int]]) -> None:
        """Uses host memory in place, as read-only weights."""
        self._context.borrow(memory, [(tensor.node, offset) for tensor, offset in offsets])
