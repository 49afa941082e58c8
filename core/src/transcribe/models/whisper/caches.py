"""The decoder's attention caches, which grow with the load as far as memory allows."""

import logging

from transcribe.backends.stages import Stage
from transcribe.ggml import DType, Store, Teardown, Tensor, graph_input
from transcribe.ggml.dtypes import Shape
from transcribe.models.family import Encoding
from transcribe.models.whisper.config import WhisperConfig
from transcribe.models.whisper.masks import Masks

logger = logging.getLogger(__name__)

ENTRY_MULTIPLE = 256  # GPUs' attention kernels are fastest on this many keys
GROWTH = 4
MEMORY_SHARE = 0.6  # of what is free; the rest is for graphs and the driver


def _conversion(shape: Shape, source: DType, target: DType) -> list[Tensor]:
    return [graph_input("x", shape, source).astype(DType.F32).astype(target)]


class Caches:
    """Each of `audio` and `past` has a (slots, 2 * heads, entries, size) tensor for each layer."""

    masks: Masks

    def __init__(self, config: WhisperConfig, stage: Stage) -> None:
        self._config, self._stage = config, stage
        self._teardown, self._slots_teardown = stage.teardown.scope(), Teardown()
        self.audio: list[Tensor] = []
        self.past: list[Tensor] = []
        self.audio_entries = config.encoder_positions + -config.encoder_positions % stage.policy.key_multiple
        self.beams = self.entries = 0  # that `past` has room for, in each slot
        self.slots = 0  # that have memory
        self.capacity = self._most_slots = stage.policy.batch_size

    def reset(self, beams: int) -> None:
        self._free()
        # Rows that only fill out a batch write to the last entry, which nothing reads.
        self.entries = (beams * self._config.decoder_positions // ENTRY_MULTIPLE + 1) * ENTRY_MULTIPLE
        self.capacity = self._affordable()
        store = Store(self._teardown)
        self.masks = Masks(self._config, self.entries, self.audio_entries, store)
        store.allocate_zeros(self._stage.cache_backend)
        self.masks.load()
        self.beams = beams

    def store(self, slot: int, encoding: Encoding) -> None:
        if slot >= self.slots:
            self._grow()
        for cache, pairs in zip(self.audio, encoding, strict=True):
            if pairs.dtype is not cache.dtype:  # the encoder ran on another device
                (pairs,) = self._stage.graphs.get(_conversion, pairs.shape, pairs.dtype, cache.dtype).run({"x": pairs})
            cache.write_part(slot, pairs)

    def shrink(self) -> bool:
        if self.capacity == 1:
            return False
        self._free()
        self.capacity = self._most_slots = self.capacity // 2
        logger.warning("%s ran out of memory, so the batch size is now %d", self._stage.plan.primary, self.capacity)
        return True

    def _grow(self) -> None:
        """In few steps, since the graphs are built again, and both sizes are in memory for a moment."""
        slots = max(1, GROWTH * self.slots)
        slots = self.capacity if self.slots and 2 * slots > self.capacity else slots
        self._stage.graphs.clear()
        store, layers = Store(teardown := self._teardown.scope()), range(self._config.decoder_layers)
        audio, past = ([store.new(self._shape(slots, n), dtype) for _ in layers] for n, dtype in self._kinds())
        store.allocate_zeros(self._stage.cache_backend)
        for larger, smaller in zip([*audio, *past], [*self.audio, *self.past], strict=False):
            larger.write_start(0, smaller)
        self._slots_teardown.close()
        self.audio, self.past, self.slots, self._slots_teardown = audio, past, slots, teardown

    def _kinds(self) -> list[tuple[int, DType]]:
        policy = self._stage.policy
        return [(self.audio_entries, policy.cross_cache_type), (self.entries, policy.self_cache_type)]

    def _affordable(self) -> int:
        slot = self._config.decoder_layers * sum(dtype.size_of(self._shape(1, n)) for n, dtype in self._kinds())
        free = self._stage.cache_backend.free_memory()  # zero if the device does not say
        return max(1, min(self._most_slots, int(MEMORY_SHARE * free / slot))) if free else self._most_slots

    def _shape(self, slots: int, entries: int) -> Shape:
        return slots, 2 * self._config.heads, entries, self._config.head_size

    def _free(self) -> None:
        self._stage.graphs.clear()
        self._teardown.close()
        self._teardown, self.audio, self.past = self._stage.teardown.scope(), [], []
        self.beams = self.slots = 0
