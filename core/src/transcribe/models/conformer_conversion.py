"""Converts the parts that conformers in the transformers format share. Factors and batch norms are folded in."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from transcribe.ggml import DType
from transcribe.models.conversion import computed, narrow, take_from
from transcribe.models.model_file import LazyTensor

NORMS = ("feed_forward1", "self_att", "conv", "feed_forward2", "out")
BATCH_NORM_EPSILON = 1e-5


class ConformerConverter:
    """Each method takes our name for a part, and theirs."""

    def __init__(self, source: Mapping[str, LazyTensor]) -> None:
        self.source, self.take = source, partial(take_from, source)
        self.out: dict[str, LazyTensor] = {}

    def norms_and_feed_forwards(self, name: str, theirs: str, width: int, hidden: int) -> None:
        for number, norm in enumerate(NORMS):
            for part in ("weight", "bias"):
                values = self.take(f"{theirs}.norm_{norm}.{part}", width)
                self.out[f"{name}.norm.{number}.{part}"] = values.astype(DType.F32)
        for ours, number in (("first", 1), ("second", 2)):
            self.linear(f"{name}.{ours}.up", f"{theirs}.feed_forward{number}.linear1", hidden, width)
            self.linear(f"{name}.{ours}.down", f"{theirs}.feed_forward{number}.linear2", width, hidden, scale=0.5)

    def convolution(self, name: str, theirs: str, pointwise: str, width: int, hidden: int, size: int) -> None:
        """`pointwise` is their name for the two products, without its number."""
        take, out, first = self.take, self.out, f"{theirs}.{pointwise}1"
        kernel_axes = self.source[f"{first}.weight"].shape[2:]
        both = take(f"{first}.weight", 2 * hidden, width, *kernel_axes)
        for half, part in enumerate(("value", "gate")):
            pick = partial(np.take, indices=range(half * hidden, (half + 1) * hidden), axis=0)
            out[f"{name}.{part}.weight"] = narrow(computed((hidden, width), pick, both))
            out[f"{name}.{part}.bias"] = computed((hidden,), pick, self.bias(first, 2 * hidden))
        gain, shift, mean, variance = (
            take(f"{theirs}.norm.{part}", hidden) for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = computed((hidden,), lambda g, v: g / np.sqrt(v + BATCH_NORM_EPSILON), gain, variance)
        kernel = take(f"{theirs}.depthwise_conv.weight", hidden, 1, size)
        bias = self.bias(f"{theirs}.depthwise_conv", hidden)
        out[f"{name}.depthwise"] = computed((size, hidden), lambda k, g: k[:, 0].T * g, kernel, gain)
        out[f"{name}.shift"] = computed((hidden,), lambda b, m, g, s: (b - m) * g + s, bias, mean, gain, shift)
        self.linear(f"{name}.out", f"{theirs}.{pointwise}2", width, hidden, *kernel_axes)

    def linear(self, name: str, theirs: str, *shape: int, scale: float = 1) -> tuple[LazyTensor, LazyTensor]:
        """Stores the weight and the bias, and returns both in float32."""
        weight = computed(shape[:2], lambda w: w * scale, self.take(f"{theirs}.weight", *shape))
        bias = computed(shape[:1], lambda b: b * scale, self.bias(theirs, shape[0]))
        self.out[f"{name}.weight"] = narrow(weight)
        self.out[f"{name}.bias"] = bias
        return weight, bias

    def bias(self, theirs: str, size: int) -> LazyTensor:
        if f"{theirs}.bias" not in self.source:
            return LazyTensor.of(np.zeros(size, np.float32))
        return self.take(f"{theirs}.bias", size).astype(DType.F32)
