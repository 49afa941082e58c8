"""Our GGUF files. docs/architecture.md describes the format."""

import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from transcribe.errors import ModelError
from transcribe.files import replacing
from transcribe.ggml import DType, GgufFile, RawTensor
from transcribe.ggml.dtypes import Shape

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

    def astype(self, dtype: DType) -> "LazyTensor":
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


def write_model(path: Path, conversion: Conversion, origin: Mapping[str, str]) -> None:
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
        try:
            self.gguf = GgufFile(path)
            if "transcribe.model" not in self.gguf.fields:
                raise ModelError(f"{path} is another program's GGUF. Use a model's name, hub id or folder instead.")
            text = self.gguf.fields["transcribe.model"]
            about = json.loads(text)
            if about["format"] > FORMAT:
                raise ModelError(f"{path} is in format {about['format']}, from a newer transcribe. Upgrade to read it.")
            text_sum, *sums = self.gguf.tensors[CHECKSUMS].numpy().tolist()
            if text_sum != zlib.crc32(text.encode()):
                raise ValueError("its description fails its checksum")
            self._sums = dict(zip(list(self.gguf.tensors)[:-1], sums, strict=True))
            self.family: str = self.gguf.fields["general.architecture"]
            self.config: dict[str, Any] = about["config"]
            self.origin: dict[str, str] = about["origin"]
        except (ValueError, KeyError, TypeError) as error:
            raise self.damaged(str(error)) from None
        except OSError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from None

    def peek(self, name: str, shape: Shape | None = None) -> RawTensor:
        """A tensor whose bytes have not been checked yet."""
        if (tensor := self.gguf.tensors.get(name)) is None:
            raise self.damaged(f"it has no tensor {name}")
        if shape and tensor.shape != shape:
            raise self.damaged(f"{name} has shape {tensor.shape} instead of {shape}")
        return tensor

    def read(self, name: str) -> RawTensor:
        tensor = self.peek(name)
        if checksum(tensor.bytes) != self._sums[name]:
            raise self.damaged(f"{name} fails its checksum")
        return tensor

    def verify(self) -> None:
        for name in self._sums:
            self.read(name)
            self.gguf.release_pages(name)

    def damaged(self, why: str) -> ModelError:
        fix = "Delete it, and load the model again by its name or folder."
        return ModelError(f"the model file {self.path} is damaged: {why}.\n{fix}")
