"""From a transformers checkpoint to our tensors."""

from dataclasses import asdict
from typing import Any

from transcribe.models.api import (
    SAMPLE_RATE,
    Checkpoint,
    ConformerConverter,
    Conversion,
    Vocabulary,
    check_settings,
    computed,
    explained,
    joined,
    narrow,
    sentencepiece_tokens,
)
from transcribe.models.granite.config import FFT_SIZE, HOP, RANGE, WINDOW, GraniteConfig

FEATURE_NEEDS = {
    "sampling_rate": SAMPLE_RATE,
    "hop_length": HOP,
    "n_fft": FFT_SIZE,
    "win_length": WINDOW,
    "delta_win_length": 3,
    "logmel_floor_db": RANGE,
}


def convert_checkpoint(checkpoint: Checkpoint) -> Conversion:
    with explained(checkpoint.folder, "Granite"):
        settings = checkpoint.settings("config.json")
        config = _read_config(checkpoint, settings)
        converter, width = ConformerConverter(checkpoint.tensors), config.width
        converter.linear("encoder.enter", "encoder.input_linear", width, config.input_width)
        for layer in range(config.layers):
            name, theirs = f"encoder.{layer}", f"encoder.layers.{layer}"
            converter.norms_and_feed_forwards(name, theirs, width, config.hidden)
            reach = settings["encoder_config"]["max_position_embeddings"]
            _attention(converter, f"{name}.attention", f"{theirs}.self_attn", config, reach)
            sizes = width, config.convolution_hidden, config.kernel_size
            converter.convolution(f"{name}.convolution", f"{theirs}.conv", "pointwise_lin", *sizes)
        converter.linear("encoder.feedback", "encoder.out_mid", width, config.vocabulary_size)
        converter.linear("head", "encoder.out", config.vocabulary_size, width)
        tokens = Vocabulary.tensors(sentencepiece_tokens(checkpoint, config.vocabulary_size))
        return Conversion(settings["model_type"], asdict(config), tokens | converter.out)


def _read_config(checkpoint: Checkpoint, settings: dict[str, Any]) -> GraniteConfig:
    encoder = settings["encoder_config"]
    check_settings(settings, {"tie_word_embeddings": True})
    check_settings(encoder, {"hidden_act": "silu", "num_key_value_heads": encoder["num_attention_heads"]})
    check_settings(checkpoint.settings("processor_config.json").get("feature_extractor", {}), FEATURE_NEEDS)
    if encoder["conv_kernel_size"] % 2 == 0 or encoder["context_size"] > encoder["max_position_embeddings"]:
        raise ValueError("it needs a convolution of odd size, and a position for each distance in a block")
    return GraniteConfig(
        mel_bands=encoder["num_mel_bins"],
        width=encoder["hidden_size"],
        heads=encoder["num_attention_heads"],
        head_size=encoder["head_dim"],
        layers=encoder["num_hidden_layers"],
        hidden=encoder["intermediate_size"],
        convolution_hidden=encoder["conv_expansion_factor"] * encoder["hidden_size"],
        kernel_size=encoder["conv_kernel_size"],
        block_size=encoder["context_size"],
        halving_layers=sorted(set(encoder["subsample_layers"]) & set(range(encoder["num_hidden_layers"]))),
        vocabulary_size=settings["vocab_size"],
        blank=settings["pad_token_id"],
        languages=checkpoint.card_languages(),
    )


def _attention(converter: ConformerConverter, name: str, theirs: str, config: GraniteConfig, reach: int) -> None:
    """Their table has a key for each distance from -`reach` to `reach`."""
    inner, size = config.heads * config.head_size, config.block_size
    queries, *others = (converter.take(f"{theirs}.{part}_proj.weight", inner, config.width) for part in "qkv")
    queries = computed(queries.shape, lambda weight: weight * config.head_size**-0.5, queries)
    converter.out[f"{name}.project.weight"] = joined([narrow(weight) for weight in (queries, *others)])
    table = converter.take(f"{theirs}.rel_pos_emb.weight", 2 * reach + 1, config.head_size)
    nearby = computed((2 * size - 1, config.head_size), lambda keys: keys[reach - size + 1 : reach + size][::-1], table)
    converter.out[f"{name}.positions"] = narrow(nearby)
    converter.linear(f"{name}.out", f"{theirs}.o_proj", config.width, inner)
