"""Greedy decoding with a transducer, for several windows as one batch."""

import numpy as np

from transcribe.backends.stages import Stage
from transcribe.ggml import DType, Tensor, bucket, graph_input
from transcribe.models.frame_decoder import FrameDecoder, Slot
from transcribe.models.frame_segments import Emission, FrameModel
from transcribe.models.parakeet.config import ParakeetConfig
from transcribe.models.parakeet.network import Transducer
from transcribe.models.weights import Weights


class TransducerDecoder(FrameDecoder):
    """Each step gives a token or a blank. TDT also says how many frames to move on by, and RNNT moves at a blank."""

    def __init__(self, config: ParakeetConfig, model: FrameModel, weights: Weights, stage: Stage) -> None:
        super().__init__(model, weights, stage)
        self._config, self._network = config, Transducer(weights, config)
        self._no_memory = np.zeros((2 * config.predictor_layers, config.predictor_width), np.float32)

    def _advance(self, slots: list[Slot]) -> None:
        config, rows = self._config, bucket(len(slots))
        batch = [*slots, *slots[:1] * (rows - len(slots))]
        inputs = {
            "tokens": np.array([slot.emitted[-1].token if slot.emitted else config.blank for slot in batch], np.int32),
            "memory": np.stack([self._no_memory if slot.memory is None else slot.memory for slot in batch], axis=1),
            "frames": np.stack([slot.frames[slot.at] for slot in batch]),
            "alphabets": np.array([slot.alphabet for slot in batch], np.int32),
        }
        outputs = self._graphs.get(self._build, rows).run(inputs)
        memory = [output.numpy() for output in outputs[3:]]
        jumps = [config.durations[best] for best in memory.pop().argmax(1)] if config.durations else [0] * rows
        choices = zip(slots, self._pick.read(outputs[:3]), jumps, strict=False)
        for row, (slot, (token, probability), frames) in enumerate(choices):
            if token != config.blank:
                slot.emitted.append(Emission(token, slot.at, frames, probability))
                slot.memory, slot.symbols = np.stack([state[row] for state in memory]), slot.symbols + 1
            if frames or token == config.blank or slot.symbols >= config.most_symbols:
                slot.at, slot.symbols = slot.at + max(1, frames), 0

    def _build(self, rows: int) -> list[Tensor]:
        """The predictor runs at every step, which spares a branch."""
        config, shape = self._config, (rows, self._config.predictor_width)
        states = graph_input("memory", (2 * config.predictor_layers, *shape))
        memory = [states[n : n + 1].reshape(*shape) for n in range(states.shape[0])]
        logits, after = self._network(graph_input("tokens", (rows,), DType.I32), memory, graph_input("frames", shape))
        best = self._pick(logits[:, : config.vocabulary_size].contiguous())
        durations = [logits[:, config.vocabulary_size :].contiguous()] if config.durations else []
        return [*best, *after, *durations]
