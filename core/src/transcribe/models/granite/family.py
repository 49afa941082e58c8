"""Granite, as the pipeline sees it."""

from functools import cache

import numpy as np

from transcribe.models.api import (
    SAMPLE_RATE,
    Abilities,
    CtcDecoder,
    Encoding,
    Family,
    Features,
    FrameModel,
    Frames,
    Linear,
    ModelFile,
    Padding,
    Runtime,
    Samples,
    Tensor,
    Vocabulary,
    Weights,
    graph_input,
)
from transcribe.models.granite.config import HOP, STACKED, GraniteConfig
from transcribe.models.granite.features import LogMelWithDeltas
from transcribe.models.granite.network import Encoder

INPUT_SECONDS = STACKED * HOP / SAMPLE_RATE
LAG_SECONDS = 0.04  # the median by which a word's first token comes after its start


class Granite(Family):
    def __init__(self, file: ModelFile, runtime: Runtime) -> None:
        self.config = config = GraniteConfig(**file.config)
        self.abilities = Abilities(config.languages)
        self._log_mel = LogMelWithDeltas(config)
        self._stage, decoder_stage = runtime.stage("encoder"), runtime.stage("decoder", shapes_vary=True)
        encoder_weights, weights = Weights(file, self._stage), Weights(file, decoder_stage)
        self._encoder = Encoder(encoder_weights, config)
        self._longest = round(self.window_seconds / INPUT_SECONDS)
        model = FrameModel(
            Vocabulary(file),
            config.vocabulary_size,
            config.blank,
            config.languages,
            width=config.width,
            max_frames=self._longest // config.stride,
            frame_seconds=config.stride * INPUT_SECONDS,
            lag_seconds=LAG_SECONDS,
        )
        head = Linear.load(weights, "head", config.width, config.vocabulary_size)
        self.decoder = CtcDecoder(head, model, weights, decoder_stage)
        weights.load()
        encoder_weights.load()

    def features(self, samples: Samples, *, exact: bool = False) -> Features:
        return self._log_mel(samples)

    def encode(self, features: Features) -> Encoding:
        frames = len(features)
        length = self._stage.padded(frames, self._longest)
        inputs = {"x": np.pad(features, ((0, length - frames), (0, 0)))}
        for times in {sum(layer < n for layer in self.config.halving_layers) for n in range(self.config.layers)}:
            inputs |= Padding.values(str(length >> times), frames >> times, self._in_blocks(length >> times))
        (encoded,) = self._stage.graphs.get(self._build, length).run(inputs)
        return [Frames(encoded, frames // self.config.stride)]

    def _in_blocks(self, frames: int) -> int:
        size = min(frames, self.config.block_size)
        return frames + -frames % size

    def _build(self, length: int) -> list[Tensor]:
        @cache
        def padding_for(frames: int) -> Padding:
            return Padding.declare(str(frames), self._in_blocks(frames))

        x = graph_input("x", (length, self.config.input_width))
        return [self._encoder(x, padding_for, self._stage.plan.compiles)]
