"""Parakeet, as the pipeline sees it."""

from collections.abc import Iterator

import numpy as np

from transcribe.backends.stages import Runtime
from transcribe.ggml import Tensor, graph_input
from transcribe.models.family import Abilities, Encoding, Family, Features, Samples
from transcribe.models.frame_decoder import CtcDecoder, Frames
from transcribe.models.frame_segments import FrameModel
from transcribe.models.layers import Linear, Padding
from transcribe.models.model_file import ModelFile
from transcribe.models.parakeet.config import MOST_FRAMES, PATCH, SECONDS_PER_FRAME, ParakeetConfig
from transcribe.models.parakeet.features import NormalisedLogMel, patches
from transcribe.models.parakeet.network import Conformer, Stem
from transcribe.models.parakeet.transducer import TransducerDecoder
from transcribe.models.vocabulary import Vocabulary
from transcribe.models.weights import Weights

SLICE = 16  # frames. The stem's first output takes 260 KB for each, so a whole window's would leave the cache.
LAG_SECONDS = 0.03  # a frame is centred on its time, so what it hears starts earlier


class Parakeet(Family):
    window_seconds = MOST_FRAMES * SECONDS_PER_FRAME

    def __init__(self, file: ModelFile, runtime: Runtime) -> None:
        self.config = config = ParakeetConfig(**file.config)
        self.abilities = Abilities(config.languages)
        self.log_mel = NormalisedLogMel(config.mel_bands)
        self._stage, decoder_stage = runtime.stage("encoder"), runtime.stage("decoder", shapes_vary=True)
        encoder_weights, weights = Weights(file, self._stage), Weights(file, decoder_stage)
        self._graphs = self._stage.graphs
        self._stem, self._conformer = Stem(encoder_weights, config), Conformer(encoder_weights, config)
        model = FrameModel(
            Vocabulary(file),
            config.vocabulary_size,
            config.blank,
            config.languages,
            width=config.predictor_width or config.width,
            max_frames=MOST_FRAMES,
            frame_seconds=SECONDS_PER_FRAME,
            lag_seconds=LAG_SECONDS,
        )
        if config.predictor_layers:
            self.decoder = TransducerDecoder(config, model, weights, decoder_stage)
        else:
            head = Linear.pointwise(weights, "head", config.width, config.vocabulary_size)
            self.decoder = CtcDecoder(head, model, weights, decoder_stage)
        weights.load()
        encoder_weights.load()

    def features(self, samples: Samples, *, exact: bool = False) -> Features:
        return patches(self.log_mel(samples))

    def encode(self, features: Features) -> Encoding:
        x = np.concatenate(list(self._subsample(features)))[: -(-len(features) // 4)]
        frames, length = len(x), self._stage.padded(len(x), MOST_FRAMES)
        inputs = {"x": np.pad(x, ((0, length - frames), (0, 0)))}
        if self._stage.plan.compiles:
            inputs |= Padding.values("padding", frames, length)
        (encoded,) = self._graphs.get(self._build, inputs["x"].shape).run(inputs)
        return [Frames(encoded, frames)]

    def _subsample(self, features: Features) -> Iterator[Features]:
        graph = self._graphs.get(self._build_stem)
        padded = np.pad(features, ((3, -len(features) % (4 * SLICE)), (0, 0), (0, 0)))
        for start in range(0, len(features), 4 * SLICE):
            rows = np.arange(start - 2, start + 4 * SLICE, 2)[:, None, None]
            inside = (rows >= 0) & (rows < len(features))
            yield graph.run({"patches": padded[start : start + 4 * SLICE + 3], "inside": inside})[0].numpy()

    def _build_stem(self) -> list[Tensor]:
        points = graph_input("patches", (4 * SLICE + 3, self.config.mel_bands // 2, PATCH))
        return [self._stem(points, graph_input("inside", (2 * SLICE + 1, 1, 1)))]

    def _build(self, shape: tuple[int, ...]) -> list[Tensor]:
        padding = Padding.declare("padding", shape[0]) if self._stage.plan.compiles else None
        return [self._conformer(graph_input("x", shape), padding)]
