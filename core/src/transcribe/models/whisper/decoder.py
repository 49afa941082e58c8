"""Runs the searches of several windows as one batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transcribe.backends.stages import Stage
from transcribe.ggml import DType, Tensor, bucket, graph_input
from transcribe.models.family import Encoding, Hypothesis, Request
from transcribe.models.layers import likeliest
from transcribe.models.whisper.alignment import token_spans
from transcribe.models.whisper.caches import Caches
from transcribe.models.whisper.config import SECONDS_PER_POSITION, WhisperConfig
from transcribe.models.whisper.heads import Heads, attention_lead, choose_heads
from transcribe.models.whisper.network import Memory, TextDecoder
from transcribe.models.whisper.padding import pooling
from transcribe.models.whisper.rules import Scores
from transcribe.models.whisper.search import Feed, Found, Search, candidates, prompt_tokens, search
from transcribe.models.whisper.segments import read_segments
from transcribe.models.whisper.tokenizer import Tokenizer
from transcribe.models.whisper.verdicts import confidence, trails_off


@dataclass
class Slot:
    request: Request
    search: Search
    feed: Feed
    audio_bias: NDArray[np.float16]  # for each position of its encoding
    heads: Heads
    queries: dict[int, list[NDArray[np.float32]]] = field(default_factory=dict)  # by entry, for each layer of `heads`


@dataclass(frozen=True)
class StepShape:
    slots: range
    rows: int  # for each slot
    candidates: int = 0  # text tokens to report; with none, the step only fills the cache
    layers: tuple[int, ...] = ()  # whose cross-attention queries to report


class WhisperDecoder:
    def __init__(self, network: TextDecoder, config: WhisperConfig, vocabulary: Tokenizer, stage: Stage) -> None:
        self._network, self._config, self._vocabulary, self._stage = network, config, vocabulary, stage
        self._slots: dict[int, Slot] = {}
        self._caches = Caches(config, stage)
        self._last_language = next(iter(config.languages), "en")

    @property
    def capacity(self) -> int:
        return self._caches.slots

    def shrink(self) -> bool:
        return self._caches.shrink()

    def has_room(self, request: Request) -> bool:
        return not self._slots or (len(self._slots) < self.capacity and request.options.beam_size <= self._caches.beams)

    @property
    def audio_entries(self) -> int:
        """An encoding of this many positions goes into its slot in one copy for each layer."""
        return self._caches.audio_entries

    def admit(self, encoding: Encoding, request: Request) -> int:
        options = request.options
        if not self._slots and options.beam_size != self._caches.beams:
            self._caches.allocate(options.beam_size)
        index = min(set(range(self.capacity)) - self._slots.keys())
        self._caches.store(index, encoding)
        prompt = prompt_tokens(options, self._config, self._vocabulary)
        running = search(self._config, request, prompt, None if self._slots else self._last_language)
        heads = choose_heads(options.alignment_heads, self._config)
        whole = self._config.encoder_positions
        bias = pooling(min(encoding[0].shape[1], whole), whole).bias
        self._slots[index] = Slot(request, running, next(running), bias, heads)
        return index

    def step(self) -> dict[int, Hypothesis]:
        for index, slot in self._slots.items():
            if slot.feed.alone:
                self._step_alone(index, slot)
        rows = max(
            max(slot.feed.beams, slot.request.options.beam_size, len(slot.feed.rows)) for slot in self._slots.values()
        )
        wanted = max(max(candidates(slot.request.options), slot.feed.beams) for slot in self._slots.values())
        layers = tuple(sorted({layer for slot in self._slots.values() for layer in slot.heads}))
        shape = StepShape(range(min(bucket(max(self._slots) + 1), self.capacity)), rows, wanted, layers)
        best, text, special, *queries = (t.numpy().reshape(len(shape.slots), rows, -1) for t in self._run(shape))
        text_tokens, text_probabilities = best.tolist(), text.tolist()

        finished = {}
        for index, slot in self._slots.items():
            scores = []
            for place, row in enumerate(slot.feed.rows):
                scores.append(
                    Scores(text_tokens[index][place], text_probabilities[index][place], special[index, place])
                )
                slot.queries[row.entry] = [queries[layers.index(n)][index, place].copy() for n in slot.heads]
            try:
                slot.feed = slot.search.send(scores)
            except StopIteration as stop:
                finished[index] = self._conclude(index, stop.value)
        return finished

    def retire(self, slot: int) -> None:
        del self._slots[slot]

    def _step_alone(self, index: int, slot: Slot) -> None:
        """Only the special tokens are scored."""
        feed = slot.feed
        outputs = self._run(StepShape(range(index, index + 1), bucket(len(feed.rows)), int(feed.scored)))
        special = outputs[2].numpy()[: len(feed.rows)] if feed.scored else ()
        slot.feed = slot.search.send([Scores([], [], row) for row in special])

    def _conclude(self, index: int, found: Found) -> Hypothesis:
        slot = self._slots[index]
        request, self._last_language = slot.request, found.language
        stacked = np.array([slot.queries[entry] for entry in found.beam.entries]).swapaxes(0, 1)
        queries = dict(zip(slot.heads, stacked, strict=True))
        lead = attention_lead(self._config)
        spans = token_spans(queries, self._caches.audio, index, slot.heads, lead, request.seconds, self._stage)
        segments = tuple(read_segments(found, spans, request.seconds, self._config, self._vocabulary))
        # Pooling alters what follows the audio, so its harm shows as a loop, or as unlikely text after the rest.
        pooled = slot.audio_bias.size < self._config.encoder_positions
        spoilt = pooled and request.speech_end > 0 and (not found.complete or trails_off(segments))
        return Hypothesis(
            segments=segments,
            confidences=tuple(confidence(segment, found.no_speech_probability) for segment in segments),
            tokens=found.beam.tokens,
            language=found.language,
            language_probabilities=found.language_probabilities,
            phrase_languages=found.phrase_languages,
            retry=replace(request, exact=True) if spoilt else None,
        )

    def _run(self, shape: StepShape) -> Sequence[Tensor]:
        return self._stage.graphs.get(self._build, shape).run(self._inputs(shape))

    def _inputs(self, shape: StepShape) -> Mapping[str, NDArray[Any]]:
        grid = (len(shape.slots), 1, shape.rows)
        tokens, positions = np.zeros((2, len(shape.slots), shape.rows), np.int32)
        entries = np.full(grid, self._caches.entries - 1, np.int32)
        past_mask = np.full((*grid, self._caches.entries), -np.inf, np.float16)
        audio_mask = np.full((*grid, self._caches.audio_entries), -np.inf, np.float16)
        past_mask[..., 0] = audio_mask[..., 0] = 0  # a row that sees nothing would be NaN
        for at, index in enumerate(shape.slots):
            if not (slot := self._slots.get(index)):
                continue
            audio_mask[at, 0, : len(slot.feed.rows), : slot.audio_bias.size] = slot.audio_bias
            for place, row in enumerate(slot.feed.rows):
                tokens[at, place], positions[at, place], entries[at, 0, place] = row.token, row.position, row.entry
                past_mask[at, 0, place, : row.shared] = 0
                past_mask[at, 0, place].put(row.own, 0)
                if row.audio:
                    first, last = (round(time / SECONDS_PER_POSITION) for time in row.audio)
                    audio_mask[at, 0, place, :first] = audio_mask[at, 0, place, last:] = -np.inf
        masks = {"past": past_mask, "audio": audio_mask}
        return {"tokens": tokens.ravel(), "positions": positions.ravel(), "entries": entries, **masks}

    def _build(self, shape: StepShape) -> list[Tensor]:
        """Only the best text tokens and the special ones leave the device."""
        config, slots = self._config, slice(shape.slots.start, shape.slots.stop)
        count, grid = len(shape.slots) * shape.rows, (len(shape.slots), 1, shape.rows)
        tokens, positions = (graph_input(name, (count,), DType.I32) for name in ("tokens", "positions"))
        entries = graph_input("entries", grid, DType.I32)
        past_mask = graph_input("past", (*grid, self._caches.entries), DType.F16)
        audio_mask = graph_input("audio", (*grid, self._caches.audio_entries), DType.F16)
        past = [Memory(cache[slots], past_mask, entries) for cache in self._caches.past]
        audio = [Memory(cache[slots], audio_mask) for cache in self._caches.audio]
        hidden, queries = self._network(tokens, positions, past, audio)
        if not shape.candidates:
            return [hidden]
        probabilities = self._network.logits(hidden).softmax()
        best, text = likeliest(probabilities, shape.candidates, among=config.end)
        special = probabilities[:, config.end :].contiguous()
        return [best, text, special, *(queries[layer] for layer in shape.layers)]
