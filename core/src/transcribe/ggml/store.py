"""Tensors that outlive graphs: weights and attention caches."""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from transcribe.ggml import _native
from transcribe.ggml.dtypes import DType, Shape
from transcribe.ggml.teardown import Teardown
from transcribe.ggml.tensor import Tensor, extents

MOST_TENSORS = 4096
ALIGNMENT = 64  # bytes, of a tensor in host memory


def host_memory(size: int, *, huge: bool = True) -> NDArray[np.uint8]:
    """Whole pages, which unlike the heap's are aligned, and go back to the system as soon as they are dropped.

    Without `huge`, only the small pages that are written take memory.
    """
    try:
        pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError from error
    with suppress(AttributeError, OSError):  # only some systems have huge pages, which take fewer faults to fill
        pages.madvise(mmap.MADV_HUGEPAGE if huge else mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, np.uint8)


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

    def allocate_on_host(self, tensors: Sequence[Tensor]) -> list[NDArray[np.uint8]]:
        """Returns each weight's memory, which the caller fills."""
        sizes = [-(-tensor.dtype.size_of(tensor.shape) // ALIGNMENT) * ALIGNMENT for tensor in tensors]
        *offsets, total = accumulate(sizes, initial=0)
        memory = host_memory(total)
        self._context.borrow(memory, [(tensor.node, offset) for tensor, offset in zip(tensors, offsets, strict=True)])
        return np.split(memory, offsets[1:])
