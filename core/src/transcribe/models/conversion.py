"""What every family does to a checkpoint's tensors. Each is read only while it is being written."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transcribe.errors import ModelError
from transcribe.ggml import DType, RawTensor
from transcribe.ggml.dtypes import Shape
from transcribe.models.model_file import LazyTensor


@contextmanager
def explained(folder: Path, family: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise ModelError(f"{folder} is not a whole {family} model: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise ModelError(f"{folder} is not a {family} model that we can run: {error}") from None


def check_settings(given: Mapping[str, Any], needed: Mapping[str, Any]) -> None:
    """A setting that is not given is taken to be as needed."""
    for name, value in needed.items():
        if given.get(name, value) != value:
            raise ValueError(f"its {name} is {given[name]}, and not {value}")


def take_from(source: Mapping[str, LazyTensor], name: str, *shape: int) -> LazyTensor:
    if source[name].shape != shape:
        raise ValueError(f"{name} has shape {source[name].shape}, where its config implies {shape}")
    return source[name]


def computed(shape: Shape, function: Callable[..., NDArray[Any]], *sources: LazyTensor) -> LazyTensor:
    """`function` takes the sources as float32 arrays, and its result is reshaped."""

    def load() -> RawTensor:
        result = function(*(source.astype(DType.F32).load().numpy() for source in sources))
        return RawTensor.of(result.astype(np.float32, copy=False).reshape(shape))

    return LazyTensor(DType.F32, shape, load)


def narrow(matrix: LazyTensor) -> LazyTensor:
    """Whisper was released in f16. Other weights change by far less than rounding them to 8 bits would."""
    return matrix.astype(DType.F16) if matrix.dtype in (DType.F32, DType.BF16) else matrix


def joined(parts: Sequence[LazyTensor]) -> LazyTensor:
    dtype, shape = parts[0].dtype, (sum(part.shape[0] for part in parts), *parts[0].shape[1:])
    return LazyTensor(
        dtype, shape, lambda: RawTensor(dtype, shape, np.concatenate([p.load().astype(dtype).bytes for p in parts]))
    )
