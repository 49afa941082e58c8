"""A model folder as Hugging Face transformers saves it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from transcribe.errors import ModelError
from transcribe.ggml import DType, RawTensor
from transcribe.ggml.dtypes import Shape
from transcribe.models.model_file import LazyTensor
from transcribe.models.torch_archive import list_torch_tensors

WEIGHT_FILES = ("model.safetensors", "model-*-of-*.safetensors", "pytorch_model.bin", "pytorch_model-*-of-*.bin")
SETTING_FILES = (
    "config.json", "generation_config.json", "tokenizer.json", "vocab.json", "added_tokens.json",
    "processor_config.json", "preprocessor_config.json", "README.md",
)  # fmt: skip


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def settings(self, name: str) -> dict[str, Any]:
        """The content of a JSON file, or nothing if there is no such file."""
        path = self.folder / name
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (ValueError, TypeError) as error:
            raise ModelError(f"{path} is damaged: {error}") from None

    def card_languages(self) -> list[str]:
        """Those that the model card lists, if there is one that can be read."""
        from huggingface_hub import metadata_load

        with suppress(Exception):
            listed = (metadata_load(self.folder / "README.md") or {})["language"]
            return [listed] if isinstance(listed, str) else list(map(str, listed))
        return []

    def weight_files(self) -> list[Path]:
        return next(filter(None, (sorted(self.folder.glob(pattern)) for pattern in WEIGHT_FILES)), [])

    @cached_property
    def tensors(self) -> dict[str, LazyTensor]:
        if not (files := self.weight_files()):
            raise ModelError(f"{self.folder} has no weights: expected model.safetensors or pytorch_model.bin")
        return {name: tensor for path in files for name, tensor in read_tensors(path).items()}


def read_tensors(path: Path) -> dict[str, LazyTensor]:
    try:
        listed = (list_torch_tensors if path.suffix == ".bin" else _list_safetensors)(path)
        return {name: in_file(path, offset, dtype, shape) for name, dtype, shape, offset in listed}
    except Exception as error:  # both parsers pass on whatever the bytes happen to break
        raise ModelError(f"{path} is damaged: {error}") from None


def in_file(path: Path, offset: int, dtype: DType, shape: Shape) -> LazyTensor:
    size = dtype.size_of(shape)
    if offset + size > path.stat().st_size:
        raise ValueError("it is cut short")
    return LazyTensor(dtype, shape, lambda: RawTensor(dtype, shape, np.fromfile(path, np.uint8, size, offset=offset)))


def _list_safetensors(path: Path) -> Iterator[tuple[str, DType, Shape, int]]:
    """The format's own library cannot give bf16 to NumPy."""
    with path.open("rb") as file:
        if (size := int.from_bytes(file.read(8), "little")) > path.stat().st_size:
            raise ValueError("it has no safetensors header")
        entries = json.loads(file.read(size))
    for name, entry in entries.items():
        if entry.get("dtype") in ("F32", "F16", "BF16"):
            yield name, DType[entry["dtype"]], tuple(entry["shape"]), 8 + size + entry["data_offsets"][0]
