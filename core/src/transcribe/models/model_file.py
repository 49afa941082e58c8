"""Our GGUF files. docs/architecture.md describes the format."""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from transcribe.errors import ModelError
from transcribe.files import replacing
from transcribe.ggml import DType, GgufFile, RawTensor
from transcribe.ggml.dtypes import Shape
from transcribe.ggml.gguf_file import StoredTensor

FORMAT = 1
CHECKSUMS = "checksums"


@dataclass(frozen=True)
class LazyTensor:
    """A tensor that takes memory only while it is being written."""

    dtype: DType
    shape: Shape
    load: Callable[[], RawTensor]

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        raw = RawTensor.of(array)
        return cls(raw.dtype, raw.shape, lambda: raw)

    def astype(self, dtype: DType) -> LazyTensor:
        return LazyTensor(dtype, self.shape, lambda: self.load().astype(dtype))


@dataclass(frozen=True)
class Conversion:
    family: str
    config: Mapping[str, Any]
    tensors: Mapping[str, LazyTensor]


def checksum(data: NDArray[np.uint8]) -> int:
    """A wrapping sum of 64-bit words: it catches flipped, zeroed and lost bytes at the speed of memory."""
    whole = data.size // 8 * 8
    return int(data[:whole].view("<i8").sum()) ^ int.from_bytes(data[whole:].tobytes(), "little")


def write_model(path: Path, conversion: Conversion, origin: Mapping[str, Any]) -> None:
    import gguf

    about = json.dumps({"format": FORMAT, "origin": origin, "config": conversion.config})
    sums = [zlib.crc32(about.encode())]
    listed = LazyTensor(DType.I64, (len(conversion.tensors) + 1,), lambda: RawTensor.of(np.array(sums, "<i8")))
    tensors = {**conversion.tensors, CHECKSUMS: listed}
    with replacing(path) as draft:
        writer = gguf.GGUFWriter(draft, conversion.family)
        try:
            writer.add_string("transcribe.model", about)
            for name, tensor in tensors.items():
                size, raw_type = tensor.dtype.size_of(tensor.shape), gguf.GGMLQuantizationType(tensor.dtype)
                writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, raw_type)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for tensor in tensors.values():
                data = tensor.load().bytes
                sums.append(checksum(data))
                writer.write_tensor_data(data)
        finally:
            writer.close()


class ModelFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            self.gguf = GgufFile(path)
            if "transcribe.model" not in self.gguf.fields:
                raise ModelError(f"{path} is another program's GGUF. Use a model's name, hub id or folder instead.")
            text = self.gguf.fields["transcribe.model"]
            about = json.loads(text)
            if about["format"] > FORMAT:
                raise ModelError(f"{path} is in format {about['format']}, from a newer transcribe. Upgrade to read it.")
            text_sum, *sums = self.gguf.read(CHECKSUMS).numpy().tolist()
            if text_sum != zlib.crc32(text.encode()):
                raise ValueError("its description fails its checksum")
            self._sums = dict(zip(list(self.gguf.tensors)[:-1], sums, strict=True))
            self.family: str = self.gguf.fields["general.architecture"]
            self.config: dict[str, Any] = about["config"]
            self.origin: dict[str, Any] = about["origin"]

    def peek(self, name: str, shape: Shape | None = None) -> StoredTensor:
        if (tensor := self.gguf.tensors.get(name)) is None:
            raise self.damaged(f"it has no tensor {name}")
        if shape and tensor.shape != shape:
            raise self.damaged(f"{name} has shape {tensor.shape} instead of {shape}")
        return tensor

    def read(self, name: str, memory: NDArray[np.uint8] | None = None) -> RawTensor:
        """A copy, in `memory` if that is given. It is checked against the file as that was when it was opened."""
        self.peek(name)
        with self._reading():
            tensor = self.gguf.read(name, memory)
        if checksum(tensor.bytes) != self._sums[name]:
            raise self.damaged(f"{name} fails its checksum")
        return tensor

    def verify(self) -> None:
        for name in self._sums:
            self.read(name)

    def fingerprint(self, names: Iterable[str]) -> str:
        """Tells these tensors' values from any others, with next to no reading."""
        digest = hashlib.sha256()
        with self._reading():
            for name in sorted(names):
                stored = self.peek(name)
                if stored.dtype.block == 1:
                    digest.update(b"%d " % self._sums[name])
                else:  # compilers round a few values in millions differently when quantising, so take only a sample
                    digest.update(self.gguf.read_row(name, 0) + self.gguf.read_row(name, stored.shape[0] - 1))
        return digest.hexdigest()[:16]

    def damaged(self, why: str) -> ModelError:
        fix = "Delete it, and load the model again by its name or folder."
        return ModelError(f"the model file {self.path} is damaged: {why}.\n{fix}")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError) as error:
            raise self.damaged(str(error)) from None
        except OSError as error:
            raise ModelError(f"cannot read {self.path}: {error.strerror}") from None
