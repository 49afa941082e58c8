"""The FastConformer encoder, and the transducer's predictor and joint."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from transcribe.backends.policy import GraphPolicy
from transcribe.ggml import Tensor
from transcribe.models.layers import (
    ConvolutionModule,
    Depthwise,
    FeedForward,
    LayerNorm,
    Linear,
    Padding,
    attend,
    lstm_step,
    split_heads,
)
from transcribe.models.parakeet.config import MOST_FRAMES, PATCH, ParakeetConfig
from transcribe.models.weights import Weights


class Stem:
    """Three convolutions that each halve time and frequency. It takes a slice of time with the margins it needs."""

    def __init__(self, weights: Weights, config: ParakeetConfig) -> None:
        channels = config.stem_channels
        self.first = weights.convolution("stem.0.weight", (channels, PATCH))
        self.depthwise = [Depthwise.load(weights, f"stem.{n}.depthwise", (3, 3, channels), 2, (0, 1)) for n in (1, 2)]
        self.pointwise = [Linear.pointwise(weights, f"stem.{n}.pointwise", channels, channels) for n in (1, 2)]

    def __call__(self, patches: Tensor, inside: Tensor) -> Tensor:
        """From (4n + 3, bands / 2, PATCH) to (n, features). `inside` marks which of the 2n + 1 rows between exist."""
        x = patches.linear(self.first).relu()
        x = self.pointwise[0](self.depthwise[0](x)).relu() * inside
        x = self.pointwise[1](self.depthwise[1](x)).relu()
        return x.reshape(x.shape[0], -1)


@dataclass(frozen=True)
class RelativeAttention:
    project: Linear  # its queries are scaled, and have their bias for content
    shift: Tensor  # from the queries for content to the queries for position
    positions: Tensor  # (heads, distances, size): a key for each distance, from MOST_FRAMES - 1 downwards
    out: Linear
    policy: GraphPolicy

    @classmethod
    def load(cls, weights: Weights, name: str, config: ParakeetConfig) -> Self:
        width, table = config.width, (config.heads * (2 * MOST_FRAMES - 1), config.head_size)
        return cls(
            Linear.load(weights, f"{name}.project", width, 3 * width),
            weights.plain(f"{name}.shift", (width,), "add"),
            weights.plain(f"{name}.positions", table, "mul_mat"),
            Linear.load(weights, f"{name}.out", width, width, bias=config.biased),
            weights.policy,
        )

    def __call__(self, x: Tensor, padding: Padding | None) -> Tensor:
        (frames, width), size, projected = x.shape, self.positions.shape[-1], self.project(x)
        queries, pairs = projected[:, :width], split_heads(projected[:, width:], size)
        nearby = self.positions.reshape(width // size, -1, size)[:, MOST_FRAMES - frames : MOST_FRAMES + frames - 1]
        bias = split_heads(queries + self.shift, size).linear(nearby).skew()
        if padding:
            bias = bias + padding.scores
        pairs = pairs.astype(self.policy.key_type)
        return self.out(attend(split_heads(queries, size), pairs, None, self.policy, bias))


@dataclass(frozen=True)
class ConformerBlock:
    first: FeedForward  # both are halved in their weights
    attention: RelativeAttention
    convolution: ConvolutionModule
    second: FeedForward
    norms: Sequence[LayerNorm]

    @classmethod
    def load(cls, weights: Weights, name: str, config: ParakeetConfig) -> Self:
        first, second = (
            FeedForward.load(weights, f"{name}.{part}", config.width, config.hidden, Tensor.silu, bias=config.biased)
            for part in ("first", "second")
        )
        attention = RelativeAttention.load(weights, f"{name}.attention", config)
        convolution = ConvolutionModule.load(
            weights, f"{name}.convolution", config.width, config.width, config.kernel_size
        )
        norms = [LayerNorm.load(weights, f"{name}.norm.{n}", config.width) for n in range(5)]
        return cls(first, attention, convolution, second, norms)

    def __call__(self, x: Tensor, padding: Padding | None) -> Tensor:
        x = x + self.first(self.norms[0](x))
        x = x + self.attention(self.norms[1](x), padding)
        x = x + self.convolution(self.norms[2](x), padding)
        return self.norms[4](x + self.second(self.norms[3](x)))


class Conformer:
    def __init__(self, weights: Weights, config: ParakeetConfig) -> None:
        self.enter = Linear.load(weights, "encoder.enter", config.stem_channels * config.mel_bands // 8, config.width)
        self.blocks = [ConformerBlock.load(weights, f"encoder.{n}", config) for n in range(config.layers)]
        self.leave = (
            Linear.load(weights, "encoder.leave", config.width, config.predictor_width)
            if config.predictor_layers
            else None
        )

    def __call__(self, x: Tensor, padding: Padding | None) -> Tensor:
        """From the stem's output to a row for each frame, in the width that the decoder takes."""
        x = self.enter(x)
        for block in self.blocks:
            x = block(x, padding)
        return self.leave(x) if self.leave else x


class Transducer:
    def __init__(self, weights: Weights, config: ParakeetConfig) -> None:
        width, layers = config.predictor_width, range(config.predictor_layers)
        self.tokens = weights.plain("predictor.tokens", (config.vocabulary_size, width), "get_rows")
        self.from_input = [Linear.load(weights, f"predictor.{n}.input", width, 4 * width) for n in layers]
        self.from_hidden = [weights.matrix(f"predictor.{n}.hidden", (4 * width, width)) for n in layers]
        self.project = Linear.load(weights, "predictor.project", width, width)
        self.joint = Linear.load(weights, "joint", width, config.vocabulary_size + len(config.durations))

    def __call__(self, tokens: Tensor, memory: Sequence[Tensor], frames: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The logits of tokens and then of durations, and the LSTM's hidden and cell states after `tokens`."""
        x, after = self.tokens.take(tokens), []
        for layer, (from_input, from_hidden) in enumerate(zip(self.from_input, self.from_hidden, strict=True)):
            hidden, cell = memory[2 * layer : 2 * layer + 2]
            x, cell = lstm_step(from_input(x) + hidden.linear(from_hidden), cell)
            after += [x, cell]
        return self.joint((self.project(x) + frames).relu()), after
