"""Parakeet, as the pipeline sees it."""

from collections.abc import Iterator

import numpy as np

from transcribe.backends.stages import Runtime
from transcribe.errors import OptionError
from transcribe.ggml import Tensor, graph_input
from transcribe.models.family import Encoding, Features, Samples, check_language
from transcribe.models.model_file import ModelFile
from transcribe.models.parakeet.config import MOST_FRAMES, PATCH, SECONDS_PER_FRAME, ParakeetConfig
from transcribe.models.parakeet.decoders import CtcDecoder, TdtDecoder
from transcribe.models.parakeet.features import NormalisedLogMel, patches
from transcribe.models.parakeet.network import Conformer, Stem
from transcribe.models.vocabulary import Vocabulary
from transcribe.models.weights import Weights
from transcribe.options import Options

SLICE = 16  # frames. The stem's first output takes 260 KB for each, so a whole window's would leave the cache.
LACKS = {
    "task": "translate",
    "initial_prompt": "take a prompt",
    "beam_size": "search with beams",
    "temperature": "sample at a temperature",
    "alignment_heads": "take alignment heads, since it times words by its own frames",
}


class Parakeet:
    window_seconds = MOST_FRAMES * SECONDS_PER_FRAME

    def __init__(self, file: ModelFile, runtime: Runtime) -> None:
        self.config = config = ParakeetConfig(**file.config)
        self.log_mel = NormalisedLogMel(config.mel_bands)
        encoder_stage, decoder_stage = (runtime.stage(name, shapes_vary=True) for name in ("encoder", "decoder"))
        encoder_weights, decoder_weights = Weights(file, encoder_stage), Weights(file, decoder_stage)
        self._graphs = encoder_stage.graphs
        self._stem, self._conformer = Stem(encoder_weights, config), Conformer(encoder_weights, config)
        decoder_type = TdtDecoder if config.durations else CtcDecoder
        self.decoder = decoder_type(decoder_weights, config, Vocabulary(file), decoder_stage)
        decoder_weights.load()
        encoder_weights.load()

    def check(self, options: Options) -> None:
        for name, ability in LACKS.items():
            if getattr(options, name) not in (getattr(Options, name), ""):
                raise OptionError(f"Parakeet cannot {ability}. Leave out {name}, or use a Whisper model.")
        check_language(options.language, self.config.languages)

    def features(self, samples: Samples, *, exact: bool = False) -> Features:
        return patches(self.log_mel(samples))

    def encode(self, features: Features) -> Encoding:
        x = np.concatenate(list(self._subsample(features)))[: -(-len(features) // 4)]
        return self._graphs.get(self._build, x.shape).run({"x": x})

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
        return [self._conformer(graph_input("x", shape))]
