"""Loads each weight for the backend that will use it."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

from transcribe.backends.device import BackendKind, Device
from transcribe.backends.stages import Stage
from transcribe.ggml import DType, RawTensor, Store, Tensor
from transcribe.ggml.dtypes import Shape
from transcribe.models.model_file import ModelFile


class Home(NamedTuple):
    device: Device
    packing: str | None = None
    mapped: bool = False  # in the file itself


class Weights:
    """Hands out one stage's tensors while a network is put together. `load` then gives them their values."""

    def __init__(self, file: ModelFile, stage: Stage) -> None:
        self.policy = stage.policy
        self._file, self._stage = file, stage
        self._stores: defaultdict[Home, Store] = defaultdict(lambda: Store(stage.teardown))
        self._tensors: dict[tuple[str, Home, DType], Tensor] = {}
        self._constants: list[tuple[Tensor, RawTensor]] = []
        self._owner = cache(stage.owner)

    def __contains__(self, name: str) -> bool:
        return name in self._file.gguf.tensors

    def matrix(self, name: str, shape: Shape) -> Tensor:
        """For use as the weight of `linear` and nothing else."""
        return self._multiplier(name, shape, self.policy.weight_type)

    def convolution(self, name: str, shape: Shape) -> Tensor:
        return self._multiplier(name, shape, self.policy.convolution_type)

    def plain(self, name: str, shape: Shape, op: str, dtype: DType | None = None) -> Tensor:
        """In ggml's own layout, on the device that runs the op which reads it."""
        stored, device = self._file.peek(name, shape).dtype, self._owner(op)
        if dtype is None or shape[-1] % dtype.block:
            dtype = stored
        # Small tensors are copied, since each would keep its neighbours in the file resident.
        mapped = dtype is stored and device.kind is BackendKind.CPU and len(shape) > 1
        return self._declare(name, shape, Home(device, mapped=mapped), dtype)

    def constant(self, values: RawTensor, op: str) -> Tensor:
        tensor = self._stores[Home(self._owner(op))].new(values.shape, values.dtype)
        self._constants.append((tensor, values))
        return tensor

    def load(self) -> None:
        gguf = self._file.gguf
        for home, store in self._stores.items():
            if home.mapped:
                store.borrow(
                    gguf.memory, [(t, gguf.offsets[n]) for (n, at, _), t in self._tensors.items() if at == home]
                )
            else:
                store.allocate_weights(self._stage.backends[home.device], home.packing)
        for tensor, values in self._constants:
            tensor.write(values)
        # Only host memory is known to take writes from several threads.
        on_host = all(home.device.kind is BackendKind.CPU for home in self._stores)
        pool = ThreadPoolExecutor(self._stage.threads if on_host else 1)
        try:
            list(pool.map(self._fill, sorted(self._tensors, key=lambda key: -self._file.peek(key[0]).bytes.size)))
        finally:
            pool.shutdown(cancel_futures=True)
        gguf.release_pages()

    def _multiplier(self, name: str, shape: Shape, dtype: DType | None) -> Tensor:
        if self.policy.packing:
            home = Home(self._owner("mul_mat"), self.policy.packing)
            return self._declare(name, shape, home, self._file.peek(name, shape).dtype)
        return self.plain(name, shape, "mul_mat", dtype)

    def _declare(self, name: str, shape: Shape, home: Home, dtype: DType) -> Tensor:
        if (name, home, dtype) not in self._tensors:
            self._tensors[name, home, dtype] = self._stores[home].new(shape, dtype)
        return self._tensors[name, home, dtype]

    def _fill(self, key: tuple[str, Home, DType]) -> None:
        name, home, _ = key
        values = self._file.read(name)
        if not home.mapped:
            self._tensors[key].write(values)
        self._file.gguf.release_pages(name)
