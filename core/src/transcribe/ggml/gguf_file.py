"""A GGUF file, held open.

It is read and never mapped: a mapping changes with its file, and kills the process once the file is shorter.
"""

import os
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from transcribe.ggml import _native
from transcribe.ggml.dtypes import DType, RawTensor, Shape


@dataclass(frozen=True)
class StoredTensor:
    dtype: DType
    shape: Shape
    size: int  # bytes


class GgufFile:
    def __init__(self, path: Path) -> None:
        """Raises ValueError if the file is not a whole GGUF."""
        for _ in range(2):  # the header is read by name, so it may be that of a file which has just replaced this one
            self._file = path.open("rb", buffering=0)
            weakref.finalize(self, self._file.close)
            self.fields, entries = _native.read_gguf_header(os.fsencode(path))
            opened = os.fstat(self._file.fileno())
            if os.path.samestat(opened, path.stat()):
                break
        self._seeking = threading.Lock()
        self.tensors: dict[str, StoredTensor] = {}
        self.offsets: dict[str, int] = {}
        for name, type_number, extents, offset in entries:
            dtype, shape = DType(type_number), tuple(reversed(extents))
            while len(shape) > 1 and shape[0] == 1:
                shape = shape[1:]
            size = dtype.size_of(shape)
            if offset + size > opened.st_size:
                raise ValueError("it is cut short")
            self.tensors[name] = StoredTensor(dtype, shape, size)
            self.offsets[name] = offset

    def read(self, name: str, memory: NDArray[np.uint8] | None = None) -> RawTensor:
        """Reads into the start of `memory`, or into a new array."""
        stored = self.tensors[name]
        data = np.empty(stored.size, np.uint8) if memory is None else memory[: stored.size]
        self._fill(data.data, self.offsets[name])
        return RawTensor(stored.dtype, stored.shape, data)

    def read_row(self, name: str, row: int) -> bytearray:
        stored = self.tensors[name]
        data = bytearray(stored.dtype.size_of(stored.shape[-1:]))
        self._fill(memoryview(data), self.offsets[name] + row * len(data))
        return data

    def _fill(self, target: memoryview, offset: int) -> None:
        while target:
            if not (count := self._read_at(target, offset)):
                raise ValueError("it is cut short")
            target, offset = target[count:], offset + count

    def _read_at(self, target: memoryview, offset: int) -> int:
        if hasattr(os, "preadv"):
            return os.preadv(self._file.fileno(), [target], offset)
        with self._seeking:  # Windows
            self._file.seek(offset)
            return self._file.readinto(target)
