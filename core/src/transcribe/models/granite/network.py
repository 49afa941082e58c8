"""A conformer that attends within blocks, halves its frames in its first layers, and reads its own guess halfway."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from transcribe.models.api import (
    ConvolutionModule,
    FeedForward,
    GraphPolicy,
    LayerNorm,
    Linear,
    Padding,
    RawTensor,
    Tensor,
    Weights,
    attend,
    split_heads,
)
from transcribe.models.granite.config import GraniteConfig


@dataclass(frozen=True)
class BlockAttention:
    project: Linear  # its queries are scaled
    positions: Tensor  # a key for each distance, from block_size - 1 downwards, which the heads share
    out: Linear
    block_size: int
    policy: GraphPolicy

    @classmethod
    def load(cls, weights: Weights, name: str, config: GraniteConfig) -> Self:
        inner = config.heads * config.head_size
        return cls(
            Linear.load(weights, f"{name}.project", config.width, 3 * inner, bias=False),
            weights.matrix(f"{name}.positions", (2 * config.block_size - 1, config.head_size)),
            Linear.load(weights, f"{name}.out", inner, config.width),
            config.block_size,
            weights.policy,
        )

    def __call__(self, x: Tensor, padding: Padding) -> Tensor:
        """`padding` is as long as whole blocks, or as `x` if that is shorter than one."""
        frames, length, head_size = x.shape[0], padding.scores.shape[0], self.positions.shape[-1]
        size, projected = min(length, self.block_size), self.project(x)
        if length > frames:
            projected = projected.pad_rows(0, length - frames)
        blocks = projected.reshape(length // size, size, -1)
        inner = blocks.shape[-1] // 3
        queries = split_heads(blocks[..., :inner], head_size).contiguous()
        pairs = split_heads(blocks[..., inner:], head_size).astype(self.policy.key_type)
        by_distance = queries.reshape(-1, head_size).linear(self.positions).reshape(*queries.shape[:-1], -1)
        bias = by_distance[..., self.block_size - size : self.block_size + size - 1].skew()
        bias = bias + padding.scores.reshape(-1, 1, 1, size)
        return self.out(attend(queries, pairs, None, self.policy, bias)[:frames])


@dataclass(frozen=True)
class ConformerBlock:
    first: FeedForward  # both are halved in their weights
    attention: BlockAttention
    convolution: ConvolutionModule
    second: FeedForward
    norms: Sequence[LayerNorm]
    half: Tensor | None  # 0.5, in a block that halves the frames

    @classmethod
    def load(cls, weights: Weights, name: str, config: GraniteConfig, halves: bool) -> Self:
        width, size = config.width, config.kernel_size
        first, second = (
            FeedForward.load(weights, f"{name}.{part}", width, config.hidden, Tensor.silu)
            for part in ("first", "second")
        )
        return cls(
            first,
            BlockAttention.load(weights, f"{name}.attention", config),
            ConvolutionModule.load(weights, f"{name}.convolution", width, config.convolution_hidden, size, 1 + halves),
            second,
            [LayerNorm.load(weights, f"{name}.norm.{n}", width) for n in range(5)],
            weights.constant(RawTensor.of(np.full(width, 0.5, np.float32)), "mul") if halves else None,
        )

    def __call__(self, x: Tensor, padding: Padding, is_padded: bool) -> Tensor:
        x = x + self.first(self.norms[0](x))
        x = x + self.attention(self.norms[1](x), padding)
        convolved = self.convolution(self.norms[2](x), padding if is_padded else None)
        if self.half:
            frames, width = x.shape[0] // 2, x.shape[1]
            twins = x[: 2 * frames].reshape(frames, 2 * width)
            x, convolved = (twins[:, :width] + twins[:, width:]) * self.half, convolved[:frames]
        x = x + convolved
        return self.norms[4](x + self.second(self.norms[3](x)))


class Encoder:
    def __init__(self, weights: Weights, config: GraniteConfig) -> None:
        self.enter = Linear.load(weights, "encoder.enter", config.input_width, config.width)
        self.blocks = [
            ConformerBlock.load(weights, f"encoder.{n}", config, halves=n in config.halving_layers)
            for n in range(config.layers)
        ]
        self.head = Linear.load(weights, "head", config.width, config.vocabulary_size)
        self.feedback = Linear.load(weights, "encoder.feedback", config.vocabulary_size, config.width)

    def __call__(self, x: Tensor, padding_for: Callable[[int], Padding], is_padded: bool) -> Tensor:
        """`padding_for` takes a number of frames. Unless `is_padded`, it only fills out the last block."""
        x = self.enter(x)
        for number, block in enumerate(self.blocks, 1):
            x = block(x, padding_for(x.shape[0]), is_padded)
            if number == len(self.blocks) // 2:
                x = x + self.feedback(self.head(x).softmax())
        return x
