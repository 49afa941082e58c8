"""Greedy decoding of several windows as one batch. A window's frames are small, so they are kept on the host."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from transcribe.backends.stages import Stage
from transcribe.ggml import DType, Tensor, bucket, graph_input
from transcribe.models.family import Encoding, Hypothesis, Request
from transcribe.models.layers import Linear
from transcribe.models.parakeet.alphabets import TokenPicker, alphabet_of
from transcribe.models.parakeet.config import ParakeetConfig
from transcribe.models.parakeet.network import Transducer
from transcribe.models.parakeet.segments import Emission, read_hypothesis
from transcribe.models.vocabulary import Vocabulary
from transcribe.models.weights import Weights


@dataclass
class Slot:
    request: Request
    frames: NDArray[np.float32]
    memory: NDArray[np.float32]  # the predictor's, from before the last token
    alphabet: int
    at: int = 0  # the next frame
    symbols: int = 0  # emitted on this frame
    emitted: list[Emission] = field(default_factory=list)


class FrameDecoder(ABC):
    def __init__(self, weights: Weights, config: ParakeetConfig, vocabulary: Vocabulary, stage: Stage) -> None:
        self._config, self._vocabulary, self._graphs = config, vocabulary, stage.graphs
        self._pick = TokenPicker(weights, vocabulary, config)
        self._slots: dict[int, Slot] = {}
        self.capacity = stage.policy.batch_size

    def shrink(self) -> bool:
        before, self.capacity = self.capacity, max(1, self.capacity // 2)
        return before > 1

    def has_room(self, request: Request) -> bool:
        return len(self._slots) < self.capacity

    def admit(self, encoding: Encoding, request: Request) -> int:
        index = min(set(range(self.capacity)) - self._slots.keys())
        memory = np.zeros((2 * self._config.predictor_layers, self._config.predictor_width), np.float32)
        self._slots[index] = Slot(request, encoding[0].numpy(), memory, alphabet_of(request.options.language))
        return index

    def step(self) -> dict[int, Hypothesis]:
        self._advance(list(self._slots.values()))
        only_language = self._config.languages[0] if len(self._config.languages) == 1 else None
        return {
            index: read_hypothesis(slot.emitted, slot.request, self._vocabulary, only_language)
            for index, slot in self._slots.items()
            if slot.at >= len(slot.frames)
        }

    def retire(self, slot: int) -> None:
        del self._slots[slot]

    @abstractmethod
    def _advance(self, slots: list[Slot]) -> None: ...


class TdtDecoder(FrameDecoder):
    """Each step gives a token or a blank, and the number of frames to move on by."""

    def __init__(self, weights: Weights, config: ParakeetConfig, vocabulary: Vocabulary, stage: Stage) -> None:
        super().__init__(weights, config, vocabulary, stage)
        self._network = Transducer(weights, config)

    def _advance(self, slots: list[Slot]) -> None:
        config, rows = self._config, bucket(len(slots))
        batch = [*slots, *slots[:1] * (rows - len(slots))]
        inputs = {
            "tokens": np.array([slot.emitted[-1].token if slot.emitted else config.blank for slot in batch], np.int32),
            "memory": np.stack([slot.memory for slot in batch], axis=1),
            "frames": np.stack([slot.frames[slot.at] for slot in batch]),
            "alphabets": np.array([slot.alphabet for slot in batch], np.int32),
        }
        outputs = self._graphs.get(self._build, rows).run(inputs)
        jumps, *memory = (output.numpy() for output in outputs[3:])
        choices = zip(slots, self._pick.read(outputs[:3]), jumps.argmax(1), strict=False)
        for row, (slot, (token, probability), jump) in enumerate(choices):
            frames = config.durations[jump]
            if token != config.blank:
                slot.emitted.append(Emission(token, slot.at, frames, probability))
                slot.memory, slot.symbols = np.stack([state[row] for state in memory]), slot.symbols + 1
            if frames or token == config.blank or slot.symbols >= config.most_symbols:
                slot.at, slot.symbols = slot.at + max(1, frames), 0

    def _build(self, rows: int) -> list[Tensor]:
        """Blanks are few, so the predictor runs at every step, which spares a branch."""
        config, shape = self._config, (rows, self._config.predictor_width)
        states = graph_input("memory", (2 * config.predictor_layers, *shape))
        memory = [states[n : n + 1].reshape(*shape) for n in range(states.shape[0])]
        logits, after = self._network(graph_input("tokens", (rows,), DType.I32), memory, graph_input("frames", shape))
        best = self._pick(logits[:, : config.vocabulary_size].contiguous())
        return [*best, logits[:, config.vocabulary_size :].contiguous(), *after]


class CtcDecoder(FrameDecoder):
    """One step labels every frame of every window."""

    def __init__(self, weights: Weights, config: ParakeetConfig, vocabulary: Vocabulary, stage: Stage) -> None:
        super().__init__(weights, config, vocabulary, stage)
        self._head = Linear.pointwise(weights, "head", config.width, config.vocabulary_size)

    def _advance(self, slots: list[Slot]) -> None:
        frames = np.concatenate([slot.frames for slot in slots])
        alphabets = np.concatenate([np.full(len(slot.frames), slot.alphabet, np.int32) for slot in slots])
        padding = (0, (rows := bucket(len(frames))) - len(frames))
        inputs = {"frames": np.pad(frames, (padding, (0, 0))), "alphabets": np.pad(alphabets, padding)}
        labels = self._pick.read(self._graphs.get(self._build, rows).run(inputs))
        for slot in slots:
            own, labels = labels[: len(slot.frames)], labels[len(slot.frames) :]
            for token, run in groupby(own, lambda label: label[0]):
                probabilities = [probability for _, probability in run]
                if token != self._config.blank:
                    slot.emitted.append(Emission(token, slot.at, len(probabilities), max(probabilities)))
                slot.at += len(probabilities)

    def _build(self, rows: int) -> list[Tensor]:
        return self._pick(self._head(graph_input("frames", (rows, self._config.width))))
