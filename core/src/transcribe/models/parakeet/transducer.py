"""Greedy decoding with a transducer, for several windows as one batch."""

import numpy as np

from transcribe.backends.stages import Stage
from transcribe.ggml import DType, Tensor, bucket, graph_input
from transcribe.models.frame_decoder import FrameDecoder, Slot, zero_table
from transcribe.models.frame_segments import Emission, FrameModel
from transcribe.models.parakeet.config import ParakeetConfig
from transcribe.models.parakeet.network import Transducer
from transcribe.models.weights import Weights

INPUTS = ("tokens", "frames", "alphabets", "read", "write")


class TransducerDecoder(FrameDecoder):
    """Each step gives a token or a blank. TDT also says how many frames to move on by, and RNNT moves at a blank."""

    def __init__(self, config: ParakeetConfig, model: FrameModel, weights: Weights, stage: Stage) -> None:
        super().__init__(model, weights, stage)
        self._config, self._network = config, Transducer(weights, config)
        # The predictor's states. Each slot has two rows: a step reads one and writes the other, and a token swaps them.
        # A slot with no token yet reads the last row, which stays zero, and padding writes to rows of its own.
        self._spare, self._zero = 2 * self.capacity, 2 * self.capacity + bucket(self.capacity)
        self._memory = [
            zero_table(stage, self._zero + 1, config.predictor_width) for _ in range(2 * config.predictor_layers)
        ]

    def _advance(self, slots: list[Slot]) -> None:
        config, rows = self._config, bucket(len(slots))
        steps = [self._step_of(slot) for slot in slots]
        steps += [(config.blank, 0, 0, self._zero, self._spare + row) for row in range(len(slots), rows)]
        inputs = dict(zip(INPUTS, np.array(steps, np.int32).T, strict=True))
        outputs = self._graphs.get(self._build, rows).run(inputs)
        jumps = [config.durations[best] for best in outputs[3].numpy().ravel()] if config.durations else [0] * rows
        for slot, (token, probability), frames in zip(slots, self._pick.read(outputs[:3]), jumps, strict=False):
            if token != config.blank:
                slot.emitted.append(Emission(token, slot.at, frames, probability))
                slot.symbols += 1
            if frames or token == config.blank or slot.symbols >= config.most_symbols:
                slot.at, slot.symbols = slot.at + max(1, frames), 0

    def _step_of(self, slot: Slot) -> tuple[int, ...]:
        """Its values of INPUTS."""
        turn = len(slot.emitted) % 2
        token = slot.emitted[-1].token if slot.emitted else self._config.blank
        read = 2 * slot.index + turn if slot.emitted else self._zero
        return token, slot.rows[slot.at], slot.alphabet, read, 2 * slot.index + 1 - turn

    def _build(self, rows: int) -> list[Tensor]:
        """The predictor runs at every step, which spares a branch."""
        tokens, frames, read, write = (graph_input(name, (rows,), DType.I32) for name in INPUTS if name != "alphabets")
        logits, after = self._network(tokens, [table.take(read) for table in self._memory], self._frames.take(frames))
        size = self._config.vocabulary_size
        durations = [logits[:, size:].copy().top(1)] if self._config.durations else []
        stored = [table.put(write, state) for table, state in zip(self._memory, after, strict=True)]
        return [*self._pick(logits[:, :size].contiguous()), *durations, *stored]
