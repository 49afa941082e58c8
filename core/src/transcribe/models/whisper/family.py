"""Whisper, as the pipeline sees it."""

import math
from collections.abc import Sequence
from itertools import batched

import numpy as np
from numpy.typing import ArrayLike

from transcribe.backends.stages import Runtime
from transcribe.errors import OptionError
from transcribe.ggml import DType, Tensor, graph_input
from transcribe.models.family import Abilities, Encoding, Family, Features, Samples
from transcribe.models.model_file import ModelFile
from transcribe.models.weights import Weights
from transcribe.models.whisper import STAGES
from transcribe.models.whisper.config import SECONDS_PER_POSITION, WhisperConfig
from transcribe.models.whisper.decoder import WhisperDecoder
from transcribe.models.whisper.features import HOP, LogMel
from transcribe.models.whisper.heads import choose_heads
from transcribe.models.whisper.network import AudioEncoder, TextDecoder
from transcribe.models.whisper.padding import count_positions, is_measured, pooling
from transcribe.models.whisper.search import prompt_tokens
from transcribe.models.whisper.tokenizer import Tokenizer
from transcribe.options import Options


class Whisper(Family):
    decoder: WhisperDecoder

    def __init__(self, file: ModelFile, runtime: Runtime) -> None:
        self.config = config = WhisperConfig(**file.config)
        self.window_seconds = config.encoder_positions * SECONDS_PER_POSITION
        self.abilities = Abilities(
            languages=config.languages or ["en"],
            translation=bool(config.languages) and (config.tuned_to_translate or not config.is_turbo),
            prompts=True,
            beams=True,
            sampling=True,
            alignment_heads=True,
        )
        self._log_mel = LogMel(config.mel_bands, 2 * config.encoder_positions)
        self._encoder_stage, decoder_stage = map(runtime.stage, STAGES)
        self._pair_type = self._encoder_stage.policy.cross_cache_type
        pools = self._encoder_stage.policy.pool_padding
        self._pools = is_measured(file) if pools is None else pools
        self.encoder_batch = 1 if self._pools else self._encoder_stage.policy.encoder_batch
        encoder_weights, decoder_weights = Weights(file, self._encoder_stage), Weights(file, decoder_stage)
        self.encoder = AudioEncoder(encoder_weights, config)
        text_decoder = TextDecoder(decoder_weights, config)
        decoder_weights.load()
        encoder_weights.load()
        self.vocabulary = Tokenizer(file)
        self.decoder = WhisperDecoder(text_decoder, config, self.vocabulary, decoder_stage)

    def check(self, options: Options) -> None:
        if not self.config.languages and (options.language not in (None, "en") or options.task == "translate"):
            raise OptionError('this model knows only English. Use one without ".en" for other languages.')
        if options.task == "translate" and not self.abilities.translation:
            raise OptionError(
                "large-v3-turbo was not trained to translate, and would write the language that is spoken.\n"
                "Use whisper-large-v3, or whisper-small, which is faster."
            )
        super().check(options)
        prompt_tokens(options, self.config, self.vocabulary)
        choose_heads(options.alignment_heads, self.config)

    def features(self, samples: Samples, *, exact: bool = False) -> Features:
        """With pooled padding there are two frames for each position, as there are without."""
        whole, heard = self.config.encoder_positions, math.ceil(samples.size / (2 * HOP))
        return self._log_mel(samples, 2 * (count_positions(heard, whole) if self._pools and not exact else whole))

    def encode(self, features: Features) -> Encoding:
        count, whole = len(features) // 2, self.config.encoder_positions
        inputs: dict[str, ArrayLike] = {"mel": features}
        if count < whole:
            pooled = pooling(count, whole)
            inputs |= {"positions": pooled.positions, "mask": np.broadcast_to(pooled.bias, (1, count, count))}
            inputs["rows"] = np.minimum(np.arange(count), pooled.kept)  # all padding sounds the same
        return self._encoder_stage.graphs.get(self._build, count).run(inputs)

    def encode_many(self, windows: Sequence[Features]) -> Sequence[Encoding]:
        if len(windows) == 1:
            return [self.encode(windows[0])]
        outputs = self._encoder_stage.graphs.get(self._build_batch, len(windows)).run({"mel": np.stack(windows)})
        return list(batched(outputs, self.config.decoder_layers, strict=True))

    def _build_batch(self, windows: int) -> list[Tensor]:
        layers = self._build(self.config.encoder_positions, windows)
        return [pairs[at : at + 1].reshape(*pairs.shape[1:]) for at in range(windows) for pairs in layers]

    def _build(self, count: int, *batch: int) -> list[Tensor]:
        x = self.encoder.stem(graph_input("mel", (*batch, 2 * count, self.config.mel_bands)))
        positions, mask = self.encoder.positions, None
        if count < self.config.encoder_positions:
            x = x.take(graph_input("rows", (count,), DType.I32))
            positions = positions.take(graph_input("positions", (count,), DType.I32))
            mask = graph_input("mask", (1, count, count), DType.F16)
        encoded = self.encoder(x + positions, mask)
        if count == self.config.encoder_positions and count < self.decoder.audio_entries:
            encoded = encoded.pad_rows(0, self.decoder.audio_entries - count)
        return [pairs.astype(self._pair_type).contiguous() for pairs in self.encoder.cross_pairs(encoded)]
