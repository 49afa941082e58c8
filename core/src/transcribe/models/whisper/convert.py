"""From a transformers checkpoint to our tensors: projections of one input are joined, and convolutions are unrolled."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from transcribe.ggml import DType
from transcribe.languages import language_code
from transcribe.models.checkpoint import Checkpoint
from transcribe.models.conversion import computed, explained, joined, narrow, take_from
from transcribe.models.model_file import Conversion, LazyTensor
from transcribe.models.vocabulary import Vocabulary
from transcribe.models.whisper.config import ENGLISH, WhisperConfig


def convert_checkpoint(checkpoint: Checkpoint) -> Conversion:
    with explained(checkpoint.folder, "Whisper"):
        tokens, special = _read_tokens(checkpoint)
        settings = checkpoint.settings("config.json")
        config = _read_config(settings, checkpoint.settings("generation_config.json"), special)
        tensors = {name.removeprefix("model."): tensor for name, tensor in checkpoint.tensors.items()}
        if settings.get("tie_word_embeddings", True):
            tensors.pop("proj_out.weight", None)
        return convert(config, tensors, [tokens[index] for index in range(config.end)])


def _read_tokens(checkpoint: Checkpoint) -> tuple[dict[int, bytes], dict[str, int]]:
    tokenizer = checkpoint.settings("tokenizer.json")
    named = tokenizer["model"]["vocab"] if tokenizer else checkpoint.settings("vocab.json")
    if not named:
        raise KeyError("tokenizer.json")
    added = {token["content"]: token["id"] for token in tokenizer.get("added_tokens", ())}
    special = {name: index for name, index in named.items() if name == "<|endoftext|>"}
    special |= checkpoint.settings("added_tokens.json") | added
    # Byte-level BPE writes a printable byte as itself, and the others as the characters from 256 on.
    hidden = [*range(33), *range(127, 161), 173]
    to_bytes = {256 + place: byte for place, byte in enumerate(hidden)}
    tokens = {index: name.translate(to_bytes).encode("latin-1") for name, index in named.items()}
    return tokens, {name.strip("<|>"): index for name, index in special.items()}


def _read_config(settings: dict[str, Any], generation: dict[str, Any], special: dict[str, int]) -> WhisperConfig:
    if (activation := settings.get("activation_function", "gelu")) != "gelu":
        raise ValueError(f"its activation function is {activation}")
    if settings["encoder_attention_heads"] != settings["decoder_attention_heads"]:
        raise ValueError("its encoder and decoder have different numbers of heads")
    start, translate = special["startoftranscript"], special["translate"]
    languages = {name: index for name, index in special.items() if start < index < translate}
    languages |= {name.strip("<|>"): index for name, index in (generation.get("lang_to_id") or {}).items()}
    multilingual = generation.get("is_multilingual", settings["vocab_size"] != ENGLISH)
    forced = _forced_tokens(settings, generation, languages.get("en"))
    named: list[str | None] = [code for token in forced for code in languages if languages[code] == token]
    if generation.get("language"):
        named.insert(0, language_code(generation["language"].strip("<|>")))
    default_language = next((code for code in named if code in languages), None)
    return WhisperConfig(
        mel_bands=settings["num_mel_bins"],
        width=settings["d_model"],
        heads=settings["decoder_attention_heads"],
        encoder_layers=settings["encoder_layers"],
        encoder_hidden=settings["encoder_ffn_dim"],
        encoder_positions=settings["max_source_positions"],
        decoder_layers=settings["decoder_layers"],
        decoder_hidden=settings["decoder_ffn_dim"],
        decoder_positions=settings["max_target_positions"],
        vocabulary_size=settings["vocab_size"],
        end=special["endoftext"],
        start=start,
        translate=translate,
        transcribe=special["transcribe"],
        previous=special["startofprev"],
        no_timestamps=special["notimestamps"],
        languages=languages if multilingual else {},
        default_language=default_language if multilingual else None,
        suppressed=(generation or settings).get("suppress_tokens") or [],
        alignment_heads=generation.get("alignment_heads") or [],
        tuned_to_translate=generation.get("task") == "translate" or translate in forced,
    )


def _forced_tokens(settings: dict[str, Any], generation: dict[str, Any], english: int | None) -> list[int]:
    """How older releases of transformers saved a model's language and task."""
    own, general = ([token for _, token in file.get("forced_decoder_ids") or ()] for file in (generation, settings))
    if generation.get("_from_model_config"):
        own, general = [], own + general
    # OpenAI's config.json forces English even on its models of 99 languages, and fine-tunes inherit that.
    return own + [token for token in general if token != english]


def convert(config: WhisperConfig, source: Mapping[str, LazyTensor], tokens: Sequence[bytes]) -> Conversion:
    """`source` has the names that transformers uses."""
    width = config.width
    out = Vocabulary.tensors(tokens)
    if not config.end < config.no_timestamps < config.vocabulary_size - config.encoder_positions - 1:
        raise ValueError("it has no timestamp tokens")
    if config.heads < 1 or width % config.heads or config.head_size % DType.Q8_0.block:
        raise ValueError(f"a width of {width} does not make {config.heads} heads of a multiple of 32")

    take = partial(take_from, source)

    def linear(name: str, theirs: Sequence[str], inputs: int, outputs: int) -> None:
        zeros = LazyTensor.of(np.zeros(outputs, np.float32))  # keys have no bias
        biases = [zeros if part.endswith("k_proj") else take(f"{part}.bias", outputs) for part in theirs]
        out[f"{name}.weight"] = joined([narrow(take(f"{part}.weight", outputs, inputs)) for part in theirs])
        out[f"{name}.bias"] = joined([bias.astype(DType.F32) for bias in biases])

    def norm(name: str, theirs: str) -> None:
        for part in ("weight", "bias"):
            out[f"{name}.{part}"] = take(f"{theirs}.{part}", width).astype(DType.F32)

    def block(name: str, theirs: str, hidden: int) -> None:
        norm(f"{name}.attention_norm", f"{theirs}.self_attn_layer_norm")
        linear(f"{name}.attention.project", [f"{theirs}.self_attn.{part}_proj" for part in "qkv"], width, width)
        linear(f"{name}.attention.out", [f"{theirs}.self_attn.out_proj"], width, width)
        norm(f"{name}.mlp_norm", f"{theirs}.final_layer_norm")
        linear(f"{name}.mlp.up", [f"{theirs}.fc1"], width, hidden)
        linear(f"{name}.mlp.down", [f"{theirs}.fc2"], hidden, width)

    for name, inputs in (("encoder.conv1", config.mel_bands), ("encoder.conv2", width)):
        out[f"{name}.weight"] = narrow(_unrolled(take(f"{name}.weight", width, inputs, 3)))
        out[f"{name}.bias"] = take(f"{name}.bias", width).astype(DType.F32)
    for side, positions in (("encoder", config.encoder_positions), ("decoder", config.decoder_positions)):
        out[f"{side}.positions"] = take(f"{side}.embed_positions.weight", positions, width).astype(DType.F32)
        norm(f"{side}.norm", f"{side}.layer_norm")
    for layer in range(config.encoder_layers):
        block(f"encoder.{layer}", f"encoder.layers.{layer}", config.encoder_hidden)
    for layer in range(config.decoder_layers):
        name, theirs = f"decoder.{layer}", f"decoder.layers.{layer}"
        block(name, theirs, config.decoder_hidden)
        norm(f"{name}.cross_norm", f"{theirs}.encoder_attn_layer_norm")
        for ours, parts in (("query", ["q"]), ("pairs", ["k", "v"]), ("out", ["out"])):
            linear(f"{name}.cross.{ours}", [f"{theirs}.encoder_attn.{part}_proj" for part in parts], width, width)
    out["decoder.tokens"] = narrow(take("decoder.embed_tokens.weight", config.vocabulary_size, width))
    if "proj_out.weight" in source:
        out["decoder.output"] = narrow(take("proj_out.weight", config.vocabulary_size, width))
    fields = asdict(config)
    if not config.tuned_to_translate:
        del fields["tuned_to_translate"]  # so that a release which does not know it can share the cache
    return Conversion("whisper", fields, out)


def _unrolled(kernel: LazyTensor) -> LazyTensor:
    outputs, inputs, size = kernel.shape
    return computed((outputs, size * inputs), lambda values: values.swapaxes(1, 2), kernel)
