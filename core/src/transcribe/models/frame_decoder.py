"""Greedy decoding of several windows as one batch. Their frames stay on the device, as the rows of one table."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transcribe.backends.stages import Stage
from transcribe.ggml import DType, Store, Tensor, bucket, graph_input
from transcribe.models.alphabets import TokenPicker, alphabet_of
from transcribe.models.family import Encoding, Hypothesis, Request
from transcribe.models.frame_segments import Emission, FrameModel, read_hypothesis
from transcribe.models.layers import Linear
from transcribe.models.weights import Weights

TOKEN_SECONDS = 0.4  # CTC marks only where a token starts, so it lasts this long, or until the next


class Frames(NamedTuple):
    rows: Tensor  # one for each frame, and then any padding
    length: int

    def numpy(self) -> NDArray[np.float32]:
        return self.rows.numpy()[: self.length]


@dataclass
class Slot:
    index: int
    request: Request
    rows: range  # of its frames in the table
    alphabet: int
    at: int = 0  # the next frame
    emitted: list[Emission] = field(default_factory=list)
    symbols: int = 0  # that a transducer has emitted on this frame


def zero_table(stage: Stage, rows: int, width: int) -> Tensor:
    store = Store(stage.teardown)
    table = store.new((rows, width), DType.F32)
    store.allocate_zeros(stage.backends[stage.plan.device_for("get_rows")])
    return table


class FrameDecoder(ABC):
    """Its encoding is one `Frames`."""

    def __init__(self, model: FrameModel, weights: Weights, stage: Stage) -> None:
        self._model, self._graphs = model, stage.graphs
        self._pick = TokenPicker(weights, model)
        self._slots: dict[int, Slot] = {}
        self.capacity = stage.policy.batch_size
        self._frames = zero_table(stage, self.capacity * model.max_frames, model.width)

    def shrink(self) -> bool:
        before, self.capacity = self.capacity, max(1, self.capacity // 2)
        return before > 1

    def room(self, request: Request) -> int:
        return self.capacity - len(self._slots)

    def admit(self, encoding: Encoding, request: Request) -> int:
        index = min(set(range(self.capacity)) - self._slots.keys())
        (frames,), first = encoding, index * self._model.max_frames
        if frames.rows.shape[0] > self._model.max_frames:
            raise ValueError(f"a window has more than {self._model.max_frames} frames")
        self._frames.write_start(first, frames.rows)
        self._slots[index] = Slot(
            index, request, range(first, first + frames.length), alphabet_of(request.options.language)
        )
        return index

    def step(self) -> dict[int, Hypothesis]:
        self._advance(list(self._slots.values()))
        return {
            index: read_hypothesis(slot.emitted, slot.request, self._model)
            for index, slot in self._slots.items()
            if slot.at >= len(slot.rows)
        }

    def retire(self, slot: int) -> None:
        del self._slots[slot]

    @abstractmethod
    def _advance(self, slots: list[Slot]) -> None: ...


class CtcDecoder(FrameDecoder):
    """One step labels every frame of every window."""

    def __init__(self, head: Linear, model: FrameModel, weights: Weights, stage: Stage) -> None:
        super().__init__(model, weights, stage)
        self._head = head

    def _advance(self, slots: list[Slot]) -> None:
        frames = np.concatenate([np.arange(slot.rows.start, slot.rows.stop) for slot in slots])
        alphabets = np.concatenate([np.full(len(slot.rows), slot.alphabet) for slot in slots])
        rows = bucket(len(frames))
        padding = (0, rows - len(frames))
        inputs = {"frames": np.pad(frames, padding), "alphabets": np.pad(alphabets, padding)}
        labels = self._pick.read(self._graphs.get(self._build, rows).run(inputs))
        for slot in slots:
            own, labels = labels[: len(slot.rows)], labels[len(slot.rows) :]
            for token, run in groupby(own, lambda label: label[0]):
                probabilities = [probability for _, probability in run]
                if token != self._model.blank:
                    length = max(len(probabilities), round(TOKEN_SECONDS / self._model.frame_seconds))
                    slot.emitted.append(Emission(token, slot.at, length, max(probabilities)))
                slot.at += len(probabilities)

    def _build(self, rows: int) -> list[Tensor]:
        return self._pick(self._head(self._frames.take(graph_input("frames", (rows,), DType.I32))))
