"""A model folder as Hugging Face transformers saves it."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import filter as matching
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from transcribe.errors import ModelError
from transcribe.ggml import DType, RawTensor
from transcribe.ggml.dtypes import Shape
from transcribe.languages import language_code
from transcribe.models.model_file import LazyTensor
from transcribe.models.torch_archive import list_torch_tensors

WEIGHT_FILES = ("model.safetensors", "model-*-of-*.safetensors", "pytorch_model.bin", "pytorch_model-*-of-*.bin")
SETTING_FILES = (
    "config.json", "generation_config.json", "tokenizer.json", "vocab.json", "added_tokens.json",
    "processor_config.json", "preprocessor_config.json", "README.md",
)  # fmt: skip


def weight_sets(names: Collection[str]) -> list[list[str]]:
    """The files of each form in which the weights are there, the best first."""
    return [sorted(found) for pattern in WEIGHT_FILES if (found := matching(names, pattern))]


class Checkpoint:
    def __init__(self, folder: Path, files: Mapping[str, Path] | None = None) -> None:
        """`files` says where each file is, for a checkpoint that is spread over several folders."""
        self.folder = folder
        self.files = {path.name: path for path in folder.glob("*") if path.is_file()} if files is None else files
        self.weights = next(iter(weight_sets(self.files)), [])

    def state(self) -> str:
        return files_state(self.files[name] for name in (*self.weights, *SETTING_FILES) if name in self.files)

    def settings(self, name: str) -> dict[str, Any]:
        """The content of a JSON file, or nothing if there is no such file."""
        if name not in self.files:
            return {}
        path = self.files[name]
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise ModelError(f"{path} is damaged: {error}") from None
        except OSError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from None

    def card_languages(self) -> list[str]:
        """The codes of those that the model card lists, if there is one that can be read."""
        from huggingface_hub import metadata_load

        with suppress(Exception):
            listed = (metadata_load(self.files["README.md"]) or {})["language"]
            codes = (language_code(str(name)) for name in ([listed] if isinstance(listed, str) else listed))
            return [code for code in codes if code and code != "multilingual"]
        return []

    @cached_property
    def tensors(self) -> dict[str, LazyTensor]:
        if not self.weights:
            raise ModelError(f"{self.folder} has no weights: expected model.safetensors or pytorch_model.bin")
        tensors: dict[str, LazyTensor] = {}
        for name in self.weights:
            tensors |= read_tensors(self.files[name], from_torch=name.endswith(".bin"))
        return tensors


def files_state(paths: Iterable[Path]) -> str:
    """Text that changes whenever one of the files does."""
    return repr([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.exists()])


def read_tensors(path: Path, *, from_torch: bool = False) -> dict[str, LazyTensor]:
    try:
        listed = (list_torch_tensors if from_torch else _list_safetensors)(path)
        return {name: in_file(path, offset, dtype, shape) for name, dtype, shape, offset in listed}
    except Exception as error:  # both parsers pass on whatever the bytes happen to break
        raise ModelError(f"{path} is damaged: {error}") from None


def in_file(path: Path, offset: int, dtype: DType, shape: Shape) -> LazyTensor:
    size = dtype.size_of(shape)
    if offset + size > path.stat().st_size:
        raise ValueError("it is cut short")

    def load() -> RawTensor:
        try:
            return RawTensor(dtype, shape, np.fromfile(path, np.uint8, size, offset=offset))
        except ValueError, OSError:
            raise changed_while_read(path) from None

    return LazyTensor(dtype, shape, load)


def changed_while_read(source: Path) -> ModelError:
    return ModelError(f"{source} changed while it was being read. Try again once nothing is writing to it.")


def _list_safetensors(path: Path) -> Iterator[tuple[str, DType, Shape, int]]:
    """The format's own library cannot give bf16 to NumPy."""
    with path.open("rb") as file:
        if (size := int.from_bytes(file.read(8), "little")) > path.stat().st_size:
            raise ValueError("it has no safetensors header")
        entries = json.loads(file.read(size))
    for name, entry in entries.items():
        if entry.get("dtype") in ("F32", "F16", "BF16"):
            yield name, DType[entry["dtype"]], tuple(entry["shape"]), 8 + size + entry["data_offsets"][0]
