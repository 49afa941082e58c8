"""From channels to voices: one mix, or one voice for each channel that carries speech of its own."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from transcribe.models.family import Samples
from transcribe.pipeline.channels import Block, mix_down
from transcribe.pipeline.chunks import Mask, as_chunks, runs, seconds_of, smoothed, spectra
from transcribe.pipeline.thresholds import THRESHOLDS

COMPARED_SECONDS = 0.45  # long enough to span the delay and the echo between two microphones
BANDS = 24


@dataclass(frozen=True)
class Voice:
    samples: Samples
    channel: int | None


class Comparison:
    """How each channel of a block stands to each other one. Arrays are (chunks, channel, other)."""

    def __init__(self, block: Block) -> None:
        self.block, self._magnitudes = block, spectra(block.channels)
        shapes = self._magnitudes - self._magnitudes.mean(axis=2, keepdims=True)
        products = smoothed(np.einsum("ctf,otf->tco", shapes, shapes), COMPARED_SECONDS)
        power = np.einsum("tcc->tc", products) + 1e-15
        self._correlation = products / np.sqrt(power[:, :, None] * power[:, None, :])
        self._excess_db = 10 * np.log10(power[:, :, None] / power[:, None, :])
        self._audible = power > 1e-12

    def alone(self, channel: int) -> Mask:
        """The chunks in which no other channel has much of this one's sound."""
        unrelated = self._correlation[:, channel] < THRESHOLDS.unrelated_correlation
        apart = unrelated | (self._excess_db[:, channel] > THRESHOLDS.separate_db)
        return np.asarray(self._audible[:, channel] & np.delete(apart, channel, axis=1).all(axis=1))

    def bleed(self, channel: int, other: int) -> Mask:
        """The chunks in which a channel only repeats another. Where they are level, the last to be louder owns it."""
        excess = np.r_[np.inf * (other - channel), self._excess_db[:, channel, other]]
        decided = np.maximum.accumulate(np.arange(excess.size) * (np.abs(excess) > THRESHOLDS.handover_db))
        mine, theirs = (
            smoothed(np.square(self._magnitudes[c]).reshape(len(self._audible), BANDS, -1).sum(axis=2), 0.06)
            for c in (channel, other)
        )
        is_own = mine > theirs * 10 ** (THRESHOLDS.own_power_db / 10)
        own = smoothed((mine * is_own).sum(axis=1), COMPARED_SECONDS)
        has_no_more = own <= THRESHOLDS.own_power_share * smoothed(mine.sum(axis=1), COMPARED_SECONDS)
        is_related = self._correlation[:, channel, other] > THRESHOLDS.bleed_correlation
        return np.asarray((excess[decided[1:]] < 0) & is_related & has_no_more)


def separate(blocks: Iterable[Block], clear_speech: Callable[[Samples], Mask]) -> Iterator[list[Voice]]:
    """Yields each block's voices. A voice keeps its place in the list, and the mix goes on as the first channel."""
    speaking: list[int] = []

    def compare(block: Block) -> Block | Comparison:
        if len(block.channels) == 1:
            return block
        comparison = Comparison(block)
        for channel, samples in enumerate(block.channels):
            alone, enough = comparison.alone(channel), THRESHOLDS.syllable_seconds
            may_begin = channel not in speaking and seconds_of(alone) >= enough
            if may_begin and seconds_of(alone & clear_speech(samples)) >= enough:
                speaking.append(channel)
        return comparison

    def best_mix(block: Block) -> Samples:
        usual, others = mix_down(block), _other_mixes(block, speaking)
        found = [seconds_of(clear_speech(mix)) for mix in others]
        gain = max(found, default=0) - THRESHOLDS.min_speech_seconds
        if gain > 0 and gain > THRESHOLDS.better_mix_ratio * seconds_of(clear_speech(usual)):
            return others[int(np.argmax(found))]
        return usual

    # One block ahead, so that a second speaker's first syllable does not go to the mix.
    for current, _ in pairwise(chain(map(compare, blocks), [None])):
        if isinstance(current, Block):
            yield [Voice(current.channels[0], None)]
        elif current and len(speaking) > 1:
            yield [Voice(_without_bleed(current, channel, speaking), channel) for channel in speaking]
        elif current:
            yield [Voice(best_mix(current.block), speaking[0] if speaking and current.block.centre is None else None)]


def _other_mixes(block: Block, speaking: list[int]) -> list[Samples]:
    """Those that may show a voice which the usual mix drowns or cancels."""
    audible = [samples for samples in block.channels if samples.any()]
    if len(audible) < 2 and block.centre is None:
        return []
    if speaking or len(audible) != 2:
        return [block.channels[channel] for channel in speaking if channel != block.centre]
    usual = mix_down(block)
    side = usual - audible[int(np.ptp(audible[1]) > np.ptp(audible[0]))]
    return [side] if np.ptp(side) > 0.05 * np.ptp(usual) else []


def _without_bleed(comparison: Comparison, channel: int, speaking: list[int]) -> Samples:
    bleed = np.any([comparison.bleed(channel, other) for other in speaking if other != channel], axis=0)
    samples = comparison.block.channels[channel]
    chunks = as_chunks(samples).copy()
    for run in runs(bleed):
        if seconds_of(bleed[run]) >= THRESHOLDS.syllable_seconds:  # anything shorter may be inside a word
            chunks[run] = 0
    return chunks.ravel()[: samples.size]
