"""Greedy decoding of several windows as one batch. A window's frames are small, so they are kept on the host."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from transcribe.backends.stages import Stage
from transcribe.ggml import Tensor, bucket, graph_input
from transcribe.models.alphabets import TokenPicker, alphabet_of
from transcribe.models.family import Encoding, Hypothesis, Request
from transcribe.models.frame_segments import Emission, FrameModel, read_hypothesis
from transcribe.models.layers import Linear
from transcribe.models.weights import Weights

TOKEN_SECONDS = 0.4  # CTC marks only where a token starts, so it lasts this long, or until the next


@dataclass
class Slot:
    request: Request
    frames: NDArray[np.float32]
    alphabet: int
    at: int = 0  # the next frame
    emitted: list[Emission] = field(default_factory=list)
    memory: NDArray[np.float32] | None = None  # a transducer's, from before the last token
    symbols: int = 0  # that a transducer has emitted on this frame


class FrameDecoder(ABC):
    """Its encoding is one array, with a row for each frame."""

    def __init__(self, model: FrameModel, weights: Weights, stage: Stage) -> None:
        self._model, self._graphs = model, stage.graphs
        self._pick = TokenPicker(weights, model)
        self._slots: dict[int, Slot] = {}
        self.capacity = stage.policy.batch_size

    def shrink(self) -> bool:
        before, self.capacity = self.capacity, max(1, self.capacity // 2)
        return before > 1

    def has_room(self, request: Request) -> bool:
        return len(self._slots) < self.capacity

    def admit(self, encoding: Encoding, request: Request) -> int:
        index = min(set(range(self.capacity)) - self._slots.keys())
        self._slots[index] = Slot(request, encoding[0], alphabet_of(request.options.language))
        return index

    def step(self) -> dict[int, Hypothesis]:
        self._advance(list(self._slots.values()))
        return {
            index: read_hypothesis(slot.emitted, slot.request, self._model)
            for index, slot in self._slots.items()
            if slot.at >= len(slot.frames)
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
        frames = np.concatenate([slot.frames for slot in slots])
        alphabets = np.concatenate([np.full(len(slot.frames), slot.alphabet, np.int32) for slot in slots])
        rows = bucket(len(frames))
        padding = (0, rows - len(frames))
        inputs = {"frames": np.pad(frames, (padding, (0, 0))), "alphabets": np.pad(alphabets, padding)}
        labels = self._pick.read(self._graphs.get(self._build, rows).run(inputs))
        for slot in slots:
            own, labels = labels[: len(slot.frames)], labels[len(slot.frames) :]
            for token, run in groupby(own, lambda label: label[0]):
                probabilities = [probability for _, probability in run]
                if token != self._model.blank:
                    length = max(len(probabilities), round(TOKEN_SECONDS / self._model.frame_seconds))
                    slot.emitted.append(Emission(token, slot.at, length, max(probabilities)))
                slot.at += len(probabilities)

    def _build(self, rows: int) -> list[Tensor]:
        return self._pick(self._head(graph_input("frames", (rows, self._head.weight.shape[-1]))))
