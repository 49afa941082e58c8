"""Whisper's encoder and decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from transcribe.backends.policy import GraphPolicy
from transcribe.ggml import RawTensor, Tensor
from transcribe.models.layers import Convolution, FeedForward, LayerNorm, Linear, attend, split_heads
from transcribe.models.weights import Weights
from transcribe.models.whisper.config import WhisperConfig


@dataclass(frozen=True)
class Memory:
    """A decoder layer's keys and values, as (slots, 2 * heads, entries, size), and which of them each token sees."""

    pairs: Tensor
    mask: Tensor
    entries: Tensor | None = None  # where each token's own pair is written

    def by_slot(self, x: Tensor) -> Tensor:
        """From (slots * tokens, width) to (slots, tokens, width)."""
        return x.reshape(self.pairs.shape[0], -1, x.shape[-1])


@dataclass(frozen=True)
class SelfAttention:
    project: Linear
    out: Linear
    head_size: int
    policy: GraphPolicy

    @classmethod
    def load(cls, weights: Weights, name: str, config: WhisperConfig) -> Self:
        project = Linear.load(weights, f"{name}.project", config.width, 3 * config.width)
        out = Linear.load(weights, f"{name}.out", config.width, config.width)
        return cls(project, out, config.head_size, weights.policy)

    def __call__(self, x: Tensor, mask: Tensor | None, past: Memory | None = None, windows: int = 1) -> Tensor:
        """The rows of `x` are those of each slot or each window, one after another."""
        width = x.shape[-1]
        projected = past.by_slot(self.project(x)) if past else self.project(x)
        if windows > 1:
            projected = projected.reshape(windows, -1, 3 * width)
        queries, pairs = (
            split_heads(part, self.head_size) for part in (projected[..., :width], projected[..., width:])
        )
        if past is None or past.entries is None:
            return self.out(attend(queries, pairs.astype(self.policy.key_type), mask, self.policy))
        return self.out(attend(queries, past.pairs.put(past.entries, pairs), mask, self.policy))


@dataclass(frozen=True)
class CrossAttention:
    query: Linear
    out: Linear
    head_size: int
    policy: GraphPolicy

    @classmethod
    def load(cls, weights: Weights, name: str, config: WhisperConfig) -> Self:
        query, out = (Linear.load(weights, f"{name}.{part}", config.width, config.width) for part in ("query", "out"))
        return cls(query, out, config.head_size, weights.policy)

    def __call__(self, x: Tensor, audio: Memory) -> tuple[Tensor, Tensor]:
        """Also returns the queries, from which word times are worked out."""
        queries = self.query(x)
        heads = split_heads(audio.by_slot(queries), self.head_size)
        return self.out(attend(heads, audio.pairs, audio.mask, self.policy)), queries


@dataclass(frozen=True)
class EncoderBlock:
    attention_norm: LayerNorm
    attention: SelfAttention
    mlp_norm: LayerNorm
    mlp: FeedForward

    @classmethod
    def load(cls, weights: Weights, name: str, config: WhisperConfig) -> Self:
        return cls(*_load_block(weights, name, config, config.encoder_hidden))

    def __call__(self, x: Tensor, mask: Tensor | None, windows: int) -> Tensor:
        x = x + self.attention(self.attention_norm(x), mask, windows=windows)
        return x + self.mlp(self.mlp_norm(x))


@dataclass(frozen=True)
class DecoderBlock:
    attention_norm: LayerNorm
    attention: SelfAttention
    mlp_norm: LayerNorm
    mlp: FeedForward
    cross_norm: LayerNorm
    cross: CrossAttention

    @classmethod
    def load(cls, weights: Weights, name: str, config: WhisperConfig) -> Self:
        cross_norm = LayerNorm.load(weights, f"{name}.cross_norm", config.width)
        cross = CrossAttention.load(weights, f"{name}.cross", config)
        return cls(*_load_block(weights, name, config, config.decoder_hidden), cross_norm, cross)

    def __call__(self, x: Tensor, past: Memory, audio: Memory) -> tuple[Tensor, Tensor]:
        x = x + self.attention(self.attention_norm(x), past.mask, past)
        heard, queries = self.cross(self.cross_norm(x), audio)
        x = x + heard
        return x + self.mlp(self.mlp_norm(x)), queries


def _load_block(
    weights: Weights, name: str, config: WhisperConfig, hidden: int
) -> tuple[LayerNorm, SelfAttention, LayerNorm, FeedForward]:
    return (
        LayerNorm.load(weights, f"{name}.attention_norm", config.width),
        SelfAttention.load(weights, f"{name}.attention", config),
        LayerNorm.load(weights, f"{name}.mlp_norm", config.width),
        FeedForward.load(weights, f"{name}.mlp", config.width, hidden, Tensor.gelu),
    )


class AudioEncoder:
    def __init__(self, weights: Weights, config: WhisperConfig) -> None:
        width = config.width
        self.head_size = config.head_size
        self.conv1 = Convolution.load(weights, "encoder.conv1", config.mel_bands, width, size=3, stride=1)
        self.conv2 = Convolution.load(weights, "encoder.conv2", width, width, size=3, stride=2)
        self.positions = weights.plain("encoder.positions", (config.encoder_positions, width), "add")
        self.blocks = [EncoderBlock.load(weights, f"encoder.{n}", config) for n in range(config.encoder_layers)]
        self.norm = LayerNorm.load(weights, "encoder.norm", width)
        self.projections = [
            Linear.load(weights, f"decoder.{n}.cross.pairs", width, 2 * width) for n in range(config.decoder_layers)
        ]

    def stem(self, mel: Tensor) -> Tensor:
        """From (frames, bands) to (positions, width)."""
        return self.conv2(self.conv1(mel).gelu()).gelu()

    def __call__(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """`x` is the stem's output plus its positions, with or without an axis of windows."""
        shape = x.shape
        x = x.reshape(-1, shape[-1])  # so that each layer is one matrix product
        for block in self.blocks:
            x = block(x, mask, x.shape[0] // shape[-2])
        return self.norm(x).reshape(*shape)

    def cross_pairs(self, encoded: Tensor) -> list[Tensor]:
        """The keys and values that each decoder layer attends to, as (..., 2 * heads, positions, size)."""
        rows = encoded.reshape(-1, encoded.shape[-1])
        projected = (project(rows).reshape(*encoded.shape[:-1], -1) for project in self.projections)
        return [split_heads(pairs, self.head_size) for pairs in projected]


class TextDecoder:
    def __init__(self, weights: Weights, config: WhisperConfig) -> None:
        table = (config.vocabulary_size, config.width)
        if "decoder.output" in weights:
            self.tokens = weights.plain("decoder.tokens", table, "get_rows")
            output = weights.matrix("decoder.output", table)
        else:
            self.tokens = weights.tied_table("decoder.tokens", table)
            output = weights.matrix("decoder.tokens", table)
        self.positions = weights.plain("decoder.positions", (config.decoder_positions, config.width), "get_rows")
        self.blocks = [DecoderBlock.load(weights, f"decoder.{n}", config) for n in range(config.decoder_layers)]
        self.norm = LayerNorm.load(weights, "decoder.norm", config.width)
        suppression = np.zeros(config.vocabulary_size, np.float32)
        suppression[[token for token in config.suppressed if 0 <= token < config.end]] = -np.inf
        self.output = Linear(output, weights.constant(RawTensor.of(suppression), "add"))

    def __call__(
        self, tokens: Tensor, positions: Tensor, past: Sequence[Memory], audio: Sequence[Memory]
    ) -> tuple[Tensor, list[Tensor]]:
        """A row for each token, and each layer's cross-attention queries.

        The slots' tokens come one after another, since GPUs read a weight once for each matrix that it multiplies.
        """
        x = self.tokens.take(tokens) + self.positions.take(positions)
        queries = []
        for block, layer_past, layer_audio in zip(self.blocks, past, audio, strict=True):
            x, layer_queries = block(x, layer_past, layer_audio)
            queries.append(layer_queries)
        return x, queries

    def logits(self, x: Tensor) -> Tensor:
        return self.output(self.norm(x))
