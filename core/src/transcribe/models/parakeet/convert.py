"""From a transformers checkpoint to our tensors. Every constant factor and batch norm is folded into a weight."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transcribe.models.checkpoint import Checkpoint
from transcribe.models.conformer_conversion import ConformerConverter
from transcribe.models.conversion import check_settings, computed, explained, joined, narrow
from transcribe.models.model_file import Conversion, LazyTensor
from transcribe.models.parakeet import features
from transcribe.models.parakeet.config import MOST_FRAMES, PATCH, ParakeetConfig
from transcribe.models.vocabulary import Vocabulary, sentencepiece_tokens

type Array = NDArray[Any]

ENCODER_NEEDS = {
    "hidden_act": "silu",
    "subsampler_hidden_act": "relu",
    "subsampling_factor": 8,
    "subsampling_conv_kernel_size": 3,
    "subsampling_conv_stride": 2,
}
FEATURE_NEEDS = {
    "sampling_rate": 16000,
    "hop_length": features.HOP,
    "n_fft": features.FFT_SIZE,
    "win_length": features.WINDOW,
    "preemphasis": features.PRE_EMPHASIS,
}


def convert_checkpoint(checkpoint: Checkpoint) -> Conversion:
    with explained(checkpoint.folder, "Parakeet"):
        settings = checkpoint.settings("config.json")
        config = _read_config(checkpoint, settings)
        converter = _Converter(config, checkpoint.tensors)
        converter.stem(config.width**0.5 if settings["encoder_config"].get("scale_input", True) else 1)
        for layer in range(config.layers):
            converter.block(f"encoder.{layer}", f"encoder.layers.{layer}")
        converter.decoder()
        tokens = Vocabulary.tensors(sentencepiece_tokens(checkpoint, config.vocabulary_size))
        return Conversion(settings["model_type"], asdict(config), tokens | converter.out)


def _read_config(checkpoint: Checkpoint, settings: dict[str, Any]) -> ParakeetConfig:
    encoder, is_transducer = settings["encoder_config"], settings["model_type"] != "parakeet_ctc"
    extractor = checkpoint.settings("processor_config.json").get("feature_extractor", {})
    check_settings(encoder, ENCODER_NEEDS | {"num_key_value_heads": encoder["num_attention_heads"]})
    check_settings(checkpoint.settings("preprocessor_config.json") | extractor, FEATURE_NEEDS)
    check_settings(settings, {"hidden_act": "relu"})
    if encoder["num_mel_bins"] % 8 or encoder["conv_kernel_size"] % 2 == 0:
        raise ValueError("it needs a multiple of 8 mel bands, and a convolution of odd size")
    return ParakeetConfig(
        mel_bands=encoder["num_mel_bins"],
        stem_channels=encoder["subsampling_conv_channels"],
        width=encoder["hidden_size"],
        heads=encoder["num_attention_heads"],
        layers=encoder["num_hidden_layers"],
        hidden=encoder["intermediate_size"],
        kernel_size=encoder["conv_kernel_size"],
        biased=encoder.get("attention_bias", True),
        vocabulary_size=settings["vocab_size"],
        blank=settings["blank_token_id" if is_transducer else "pad_token_id"],
        languages=checkpoint.card_languages(),
        durations=settings["durations"] if settings["model_type"] == "parakeet_tdt" else [],
        predictor_width=settings["decoder_hidden_size"] if is_transducer else 0,
        predictor_layers=settings["num_decoder_layers"] if is_transducer else 0,
        most_symbols=settings.get("max_symbols_per_step", 10),
    )


def _position_keys(config: ParakeetConfig, projection: Array) -> Array:
    distances = np.arange(MOST_FRAMES - 1, -MOST_FRAMES, -1)[:, None]
    angles = distances * 10000.0 ** (-np.arange(0, config.width, 2) / config.width)
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(angles), -1).astype(np.float32)
    keys: Array = waves @ projection.T
    return keys.reshape(len(keys), config.heads, -1).swapaxes(0, 1)


class _Converter(ConformerConverter):
    def __init__(self, config: ParakeetConfig, source: Mapping[str, LazyTensor]) -> None:
        super().__init__(source)
        self._config = config

    def stem(self, scale: float) -> None:
        config, take, out, layers = self._config, self.take, self.out, "encoder.subsampling.layers"
        channels, bands = config.stem_channels, config.mel_bands // 8
        first = take(f"{layers}.0.weight", channels, 1, 3, 3), take(f"{layers}.0.bias", channels)
        out["stem.0.weight"] = computed((channels, PATCH), lambda w, b: np.c_[w.reshape(channels, -1), b], *first)
        for ours, theirs in ((1, 2), (2, 5)):
            kernel, shift = (
                take(f"{layers}.{theirs}.weight", channels, 1, 3, 3),
                take(f"{layers}.{theirs}.bias", channels),
            )
            out[f"stem.{ours}.depthwise"] = computed((3, 3, channels), lambda k: k.transpose(1, 2, 3, 0), kernel)
            weight, bias = self.linear(f"stem.{ours}.pointwise", f"{layers}.{theirs + 1}", channels, channels, 1, 1)
            out[f"stem.{ours}.pointwise.bias"] = computed(bias.shape, lambda w, s, b: w @ s + b, weight, shift, bias)
        weight, _ = self.linear(
            "encoder.enter", "encoder.subsampling.linear", config.width, channels * bands, scale=scale
        )
        by_band = computed(weight.shape, lambda w: w.reshape(-1, channels, bands).swapaxes(1, 2), weight)
        out["encoder.enter.weight"] = narrow(by_band)

    def block(self, name: str, theirs: str) -> None:
        config, convolution = self._config, f"{theirs}.conv"
        self.norms_and_feed_forwards(name, theirs, config.width, config.hidden)
        self._attention(f"{name}.attention", f"{theirs}.self_attn")
        self.convolution(
            f"{name}.convolution", convolution, "pointwise_conv", config.width, config.width, config.kernel_size
        )

    def decoder(self) -> None:
        config, take, width = self._config, self.take, self._config.predictor_width
        if not config.predictor_layers:
            self.linear("head", "ctc_head", config.vocabulary_size, config.width, 1)
            return
        self.linear("encoder.leave", "encoder_projector", width, config.width)
        self.linear("predictor.project", "decoder.decoder_projector", width, width)
        self.linear("joint", "joint.head", config.vocabulary_size + len(config.durations), width)
        self.out["predictor.tokens"] = narrow(take("decoder.embedding.weight", config.vocabulary_size, width))
        for n in range(config.predictor_layers):
            biases = (take(f"decoder.lstm.bias_{part}_l{n}", 4 * width) for part in ("ih", "hh"))
            self.out[f"predictor.{n}.input.bias"] = computed((4 * width,), np.add, *biases)
            for ours, part in (("input.weight", "ih"), ("hidden", "hh")):
                self.out[f"predictor.{n}.{ours}"] = narrow(take(f"decoder.lstm.weight_{part}_l{n}", 4 * width, width))

    def _attention(self, name: str, theirs: str) -> None:
        config, take, out, width = self._config, self.take, self.out, self._config.width
        content, position = (take(f"{theirs}.bias_{part}", config.heads, config.head_size) for part in "uv")
        query, *others = (self.bias(f"{theirs}.{part}_proj", width) for part in "qkv")
        asking, *weights = (take(f"{theirs}.{part}_proj.weight", width, width) for part in "qkv")
        scale = config.head_size**-0.5
        asking = computed(asking.shape, lambda w: w * scale, asking)
        query = computed((width,), lambda b, u: (b + u.ravel()) * scale, query, content)
        out[f"{name}.project.weight"] = joined([narrow(weight) for weight in (asking, *weights)])
        out[f"{name}.project.bias"] = joined([query, *others])
        out[f"{name}.shift"] = computed((width,), lambda v, u: (v - u) * scale, position, content)
        table, projection = (config.heads * (2 * MOST_FRAMES - 1), config.head_size), f"{theirs}.relative_k_proj.weight"
        out[f"{name}.positions"] = narrow(
            computed(table, partial(_position_keys, config), take(projection, width, width))
        )
        self.linear(f"{name}.out", f"{theirs}.o_proj", width, width)
