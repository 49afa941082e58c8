"""Loads each weight for the backend that will use it."""

from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto

from transcribe.backends.stages import Stage
from transcribe.ggml import DType, RawTensor, Store, Tensor
from transcribe.ggml.dtypes import Shape
from transcribe.models.model_file import ModelFile


class Home(Enum):
    MAPPED = auto()  # in the file itself
    COPIED = auto()
    PACKED = auto()


class Weights:
    """Hands out one stage's tensors while a network is put together. `load` then gives them their values."""

    def __init__(self, file: ModelFile, stage: Stage) -> None:
        self.policy = stage.policy
        self._file, self._stage = file, stage
        self._stores = {home: Store(stage.teardown) for home in Home}
        self._tensors: dict[tuple[str, Home, DType], Tensor] = {}
        self._constants: list[tuple[Tensor, RawTensor]] = []

    def __contains__(self, name: str) -> bool:
        return name in self._file.gguf.tensors

    def matrix(self, name: str, shape: Shape) -> Tensor:
        """For use as the weight of `linear` and nothing else."""
        return self._multiplier(name, shape, self.policy.weight_type)

    def convolution(self, name: str, shape: Shape) -> Tensor:
        return self._multiplier(name, shape, self.policy.convolution_type)

    def plain(self, name: str, shape: Shape, dtype: DType | None = None) -> Tensor:
        stored = self._file.peek(name, shape).dtype
        if dtype is None or shape[-1] % dtype.block:
            dtype = stored
        # Small tensors are copied, since each would keep its neighbours in the file resident.
        mapped = dtype is stored and self._stage.maps_weights and len(shape) > 1
        return self._declare(name, shape, Home.MAPPED if mapped else Home.COPIED, dtype)

    def constant(self, values: RawTensor) -> Tensor:
        tensor = self._stores[Home.COPIED].new(values.shape, values.dtype)
        self._constants.append((tensor, values))
        return tensor

    def load(self) -> None:
        homes = {home for _, home, _ in self._tensors}
        if Home.COPIED in homes or self._constants:
            self._stores[Home.COPIED].allocate_weights(self._stage.weight_backend)
        if Home.PACKED in homes:
            self._stores[Home.PACKED].allocate_weights(self._stage.weight_backend, self.policy.packing)
        if Home.MAPPED in homes:
            gguf = self._file.gguf
            offsets = [(t, gguf.offsets[name]) for (name, home, _), t in self._tensors.items() if home is Home.MAPPED]
            self._stores[Home.MAPPED].borrow(gguf.memory, offsets)
        for tensor, values in self._constants:
            tensor.write(values)
        # Only host memory is known to take writes from several threads.
        pool = ThreadPoolExecutor(self._stage.threads if self._stage.maps_weights else 1)
        try:
            list(pool.map(self._fill, sorted(self._tensors, key=lambda key: -self._file.peek(key[0]).bytes.size)))
        finally:
            pool.shutdown(cancel_futures=True)
        self._file.gguf.release_pages()

    def _multiplier(self, name: str, shape: Shape, dtype: DType | None) -> Tensor:
        if self.policy.packing:
            return self._declare(name, shape, Home.PACKED, self._file.peek(name, shape).dtype)
        return self.plain(name, shape, dtype)

    def _declare(self, name: str, shape: Shape, home: Home, dtype: DType) -> Tensor:
        if (name, home, dtype) not in self._tensors:
            self._tensors[name, home, dtype] = self._stores[home].new(shape, dtype)
        return self._tensors[name, home, dtype]

    def _fill(self, key: tuple[str, Home, DType]) -> None:
        name, home, _ = key
        values = self._file.read(name)
        if home is not Home.MAPPED:
            self._tensors[key].write(values)
        self._file.gguf.release_pages(name)
