"""A GGUF file, mapped into memory."""

import mmap
import os
from pathlib import Path

import numpy as np

from transcribe.ggml import _native
from transcribe.ggml.dtypes import DType, RawTensor


class GgufFile:
    def __init__(self, path: Path) -> None:
        """Raises ValueError if the file is not a whole GGUF."""
        with path.open("rb") as file:
            self.fields, entries = _native.read_gguf_header(os.fsencode(path))
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.memory = np.frombuffer(self._map, np.uint8)
        self.tensors: dict[str, RawTensor] = {}
        self.offsets: dict[str, int] = {}
        for name, type_number, extents, offset in entries:
            dtype, shape = DType(type_number), tuple(reversed(extents))
            while len(shape) > 1 and shape[0] == 1:
                shape = shape[1:]
            if (end := offset + dtype.size_of(shape)) > self.memory.size:
                raise ValueError("it is cut short")
            self.tensors[name] = RawTensor(dtype, shape, self.memory[offset:end])
            self.offsets[name] = offset

    def release_pages(self, name: str | None = None) -> None:
        """Stops counting a tensor, or the whole file, as this process's memory. It is read again when needed."""
        start, size = (self.offsets[name], self.tensors[name].bytes.size) if name else (0, self.memory.size)
        if hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED, start - start % mmap.PAGESIZE, size + start % mmap.PAGESIZE)
