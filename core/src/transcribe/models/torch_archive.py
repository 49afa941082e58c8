"""Finds the tensors in a file from torch.save, without torch and without running any code that the file names."""

import math
import pickle
import struct
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transcribe.ggml import DType
from transcribe.ggml.dtypes import Shape

ALLOWED: dict[tuple[str, str], Any] = {
    ("collections", "OrderedDict"): OrderedDict,
    ("torch._utils", "_rebuild_tensor_v2"): lambda storage, start, shape, strides, *_: (storage, start, shape, strides),
    ("torch", "FloatStorage"): DType.F32,
    ("torch", "HalfStorage"): DType.F16,
    ("torch", "BFloat16Storage"): DType.BF16,
}


class _TensorUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ALLOWED:
            raise ValueError(f"it holds a {module}.{name}, which is not a float tensor")
        return ALLOWED[module, name]

    def persistent_load(self, storage: Any) -> Any:
        _, dtype, key, *_ = storage
        return dtype, key


def list_torch_tensors(path: Path) -> Iterator[tuple[str, DType, Shape, int]]:
    """Yields each tensor's name, type, shape and offset in the file."""
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        root = archive.namelist()[0].partition("/")[0]
        state = _TensorUnpickler(archive.open(f"{root}/data.pkl")).load()
        for name, ((dtype, key), start, shape, strides) in state.items():
            entry = archive.getinfo(f"{root}/data/{key}")
            dense = all(n == 1 or strides[axis] == math.prod(shape[axis + 1 :]) for axis, n in enumerate(shape))
            if entry.compress_type != zipfile.ZIP_STORED or not dense:
                raise ValueError(f"{name} is compressed or transposed")
            file.seek(entry.header_offset + 26)  # where a zip entry gives the lengths of its name and extra field
            header_size = 30 + sum(struct.unpack("<HH", file.read(4)))
            yield name, dtype, tuple(shape), entry.header_offset + header_size + dtype.size_of((start,))
