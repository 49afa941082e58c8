"""Loads each weight for the backend that will use it."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcribe.backends.device import BackendKind, Device
from transcribe.backends.stages import Stage
from transcribe.ggml import DType, RawTensor, Store, Tensor
from transcribe.ggml.dtypes import Shape
from transcribe.ggml.store import host_memory
from transcribe.models.model_file import ModelFile


class Home(NamedTuple):
    device: Device
    packing: str | None = None
    in_place: bool = False  # used on the host as the file has it, so it is read straight into its own memory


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

    def tied_table(self, name: str, shape: Shape) -> Tensor:
        """For `take`, from a weight that is also a `matrix`. Where it can be, it is held once for both."""
        if self.policy.packed_rows and self._owner("get_rows") == self._owner("mul_mat"):
            return self.matrix(name, shape)
        return self.plain(name, shape, "get_rows")

    def convolution(self, name: str, shape: Shape) -> Tensor:
        return self._multiplier(name, shape, self.policy.convolution_type)

    def plain(self, name: str, shape: Shape, op: str, dtype: DType | None = None) -> Tensor:
        """In ggml's own layout, on the device that runs the op which reads it."""
        stored, device = self._file.peek(name, shape).dtype, self._owner(op)
        if dtype is None or shape[-1] % dtype.block:
            dtype = stored
        in_place = dtype is stored and device.kind is BackendKind.CPU and len(shape) > 1
        return self._declare(name, shape, Home(device, in_place=in_place), dtype)

    def constant(self, values: RawTensor, op: str) -> Tensor:
        tensor = self._stores[Home(self._owner(op))].new(values.shape, values.dtype)
        self._constants.append((tensor, values))
        return tensor

    def load(self) -> None:
        places = self._allocate()
        for tensor, values in self._constants:
            tensor.write(values)
        copies: dict[str, list[Tensor]] = {name: [] for name, _, _ in self._tensors}
        for (name, home, _), tensor in self._tensors.items():
            if not home.in_place:
                copies[name].append(tensor)
        sizes = {name: self._file.peek(name).size for name in copies}
        thread = threading.local()

        def fill(name: str) -> None:
            if name not in places and not hasattr(thread, "buffer"):
                thread.buffer = host_memory(sizes[name])  # the largest come first, so the rest fit too
            for memory in places.get(name) or [thread.buffer]:
                values = self._file.read(name, memory)
            for tensor in copies[name]:
                tensor.write(values)

        # Only host memory is known to take writes from several threads.
        on_host = all(home.device.kind is BackendKind.CPU for home in self._stores)
        pool = ThreadPoolExecutor(self._stage.threads if on_host else 1)
        try:
            list(pool.map(fill, sorted(sizes, key=lambda name: -sizes[name])))
        finally:
            pool.shutdown(cancel_futures=True)

    def _allocate(self) -> dict[str, list[NDArray[np.uint8]]]:
        """Returns the memory of the tensors that are used in place."""
        places = defaultdict(list)
        for home, store in self._stores.items():
            if home.in_place:
                tensors = {name: tensor for (name, at, _), tensor in self._tensors.items() if at == home}
                for name, memory in zip(tensors, store.allocate_on_host(list(tensors.values())), strict=True):
                    places[name].append(memory)
            else:
                store.allocate_weights(self._stage.backends[home.device], home.packing)
        return dict(places)

    def _multiplier(self, name: str, shape: Shape, dtype: DType | None) -> Tensor:
        if self.policy.packing:
            home = Home(self._owner("mul_mat"), self.policy.packing)
            return self._declare(name, shape, home, self._file.peek(name, shape).dtype)
        return self.plain(name, shape, "mul_mat", dtype)

    def _declare(self, name: str, shape: Shape, home: Home, dtype: DType) -> Tensor:
        key, loaded = (name, home, dtype), self._stage.loaded
        if key not in loaded:
            loaded[key] = self._tensors[key] = self._stores[home].new(shape, dtype)
        return loaded[key]
