"""Runs the searches of several windows as one batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from transcribe.backends.stages import Stage
from transcribe.ggml import DType, Tensor, bucket, graph_input
from transcribe.models.family import Encoding, Hypothesis, Request
from transcribe.models.layers import likeliest
from transcribe.models.whisper.alignment import Aligner
from transcribe.models.whisper.caches import Caches
from transcribe.models.whisper.config import WhisperConfig
from transcribe.models.whisper.heads import Heads, choose_heads
from transcribe.models.whisper.masks import fits_table
from transcribe.models.whisper.network import Memory, TextDecoder
from transcribe.models.whisper.rows import Grid, Rows, grid_of
from transcribe.models.whisper.rules import Scores
from transcribe.models.whisper.search import Feed, Found, Row, Search, candidates, prompt_tokens, search
from transcribe.models.whisper.segments import read_segments
from transcribe.models.whisper.tokenizer import Tokenizer
from transcribe.models.whisper.verdicts import confidence, trails_off


@dataclass(frozen=True)
class Slot:
    request: Request
    search: Search
    heads: Heads
    is_pooled: bool


@dataclass(frozen=True)
class StepShape:
    slots: range
    rows: int  # for each slot
    candidates: int  # text tokens to report; with none, the step only fills the cache
    layers: tuple[int, ...]  # whose cross-attention queries to report
    masks_from_tables: bool


class WhisperDecoder:
    def __init__(self, network: TextDecoder, config: WhisperConfig, vocabulary: Tokenizer, stage: Stage) -> None:
        self._network, self._config, self._vocabulary, self._stage = network, config, vocabulary, stage
        self._caches = Caches(config, stage)
        self._aligner = Aligner(config, self._caches, stage)
        self._slots: dict[int, Slot] = {}
        self._wide: dict[int, Feed] = {}  # by slot: the feeds that are more than one ordinary row
        self._rows = Rows(config, self.capacity)
        self._audio_rows = np.zeros(self.capacity, np.int32)  # each slot's, in the table of masks
        self._least: StepShape | None = None  # that the slots need, whatever they feed
        self._last_language = next(iter(config.languages), "en")

    @property
    def capacity(self) -> int:
        return self._caches.capacity

    def shrink(self) -> bool:
        return self._caches.shrink()

    def room(self, request: Request) -> int:
        fits = not self._slots or request.options.beam_size <= self._caches.beams
        return self.capacity - len(self._slots) if fits else 0

    @property
    def audio_entries(self) -> int:
        """An encoding of this many positions goes into its slot in one copy for each layer."""
        return self._caches.audio_entries

    def admit(self, encoding: Encoding, request: Request) -> int:
        options = request.options
        if not self._slots and options.beam_size != self._caches.beams:
            self._caches.reset(options.beam_size)
            self._audio_rows[:] = 0
        if not (free := set(range(self.capacity)) - self._slots.keys()):
            raise MemoryError  # the device had less free than when there seemed to be room
        index, whole = min(free), self._config.encoder_positions
        self._caches.store(index, encoding)
        positions = min(encoding[0].shape[1], whole)
        self._audio_rows[index] = self._caches.masks.audio_row(positions)
        prompt = prompt_tokens(options, self._config, self._vocabulary)
        running = search(self._config, request, prompt, None if self._slots else self._last_language)
        heads = choose_heads(options.alignment_heads, self._config)
        self._slots[index], self._least = Slot(request, running, heads, positions < whole), None
        self._expect(index, next(running))
        return index

    def step(self) -> dict[int, Hypothesis]:
        for index, feed in list(self._wide.items()):
            if feed.alone:
                self._step_alone(index, feed)
        special_rows = {index: feed.rows for index, feed in self._wide.items() if not fits_table(feed.rows[0])}
        shape = self._shape(masks_from_tables=not special_rows)
        grid = self._rows.grid[: len(shape.slots), : shape.rows]
        outputs = self._run(shape, grid, special_rows)
        best, text, special, *queries = (output.numpy().reshape(*grid.shape[:2], -1) for output in outputs)
        for layer, values in zip(shape.layers, queries, strict=True):
            self._aligner.keep(layer, grid[..., 2], values)

        finished = {}
        for index in self._slots.keys() - self._rows.run_on(best[:, 0], text[:, 0], special[:, 0]):
            count, passed = len(self._wide[index].rows) if index in self._wide else 1, self._rows.passed(index)
            rows = zip(best[index, :count].tolist(), text[index, :count].tolist(), special[index], strict=False)
            try:
                self._expect(index, self._slots[index].search.send([Scores(*row, passed) for row in rows]))
            except StopIteration as stop:
                finished[index] = self._conclude(index, stop.value)
        return finished

    def retire(self, slot: int) -> None:
        del self._slots[slot]
        self._least = None
        self._expect(slot, None)

    def _expect(self, index: int, feed: Feed | None) -> None:
        self._rows.put(index, feed)
        self._wide.pop(index, None)
        if feed and (feed.alone or feed.beams > 1 or len(feed.rows) > 1):
            self._wide[index] = feed

    def _shape(self, masks_from_tables: bool) -> StepShape:
        if not self._least:
            slots = self._slots.values()
            self._least = StepShape(
                slots=range(min(bucket(max(self._slots) + 1), self._caches.slots)),
                rows=max(slot.request.options.beam_size for slot in slots),
                candidates=max(candidates(slot.request.options) for slot in slots),
                layers=tuple(sorted({layer for slot in slots for layer in slot.heads})),
                masks_from_tables=True,
            )
        least, feeds = self._least, self._wide.values()
        beams = max((feed.beams for feed in feeds), default=1)
        rows = max(least.rows, beams, *(len(feed.rows) for feed in feeds))
        return StepShape(least.slots, rows, max(least.candidates, beams), least.layers, masks_from_tables)

    def _step_alone(self, index: int, feed: Feed) -> None:
        """Only the special tokens are scored."""
        special_rows = {} if fits_table(feed.rows[0]) else {0: feed.rows}
        shape = StepShape(range(index, index + 1), bucket(len(feed.rows)), int(feed.scored), (), not special_rows)
        outputs = self._run(shape, grid_of(feed.rows, shape.rows)[None], special_rows)
        special = outputs[2].numpy()[: len(feed.rows)] if feed.scored else ()
        self._expect(index, self._slots[index].search.send([Scores([], [], row) for row in special]))

    def _conclude(self, index: int, found: Found) -> Hypothesis:
        slot = self._slots[index]
        request, self._last_language = slot.request, found.language
        spans = self._aligner.token_spans(index, found.beam.entries, slot.heads, request.seconds)
        segments = tuple(read_segments(found, spans, request.seconds, self._config, self._vocabulary))
        # Pooling alters what follows the audio, so its harm shows as a loop, or as unlikely text after the rest.
        spoilt = slot.is_pooled and request.speech_end > 0 and (not found.complete or trails_off(segments))
        return Hypothesis(
            segments=segments,
            confidences=tuple(confidence(segment, found.no_speech_probability) for segment in segments),
            tokens=found.beam.tokens,
            language=found.language,
            language_probabilities=found.language_probabilities,
            phrase_languages=found.phrase_languages,
            retry=replace(request, exact=True) if spoilt else None,
        )

    def _run(self, shape: StepShape, grid: Grid, special_rows: Mapping[int, Sequence[Row]]) -> Sequence[Tensor]:
        tokens, positions, entries, seen = grid.transpose(2, 0, 1)
        audio = self._audio_rows[shape.slots.start : shape.slots.stop, None].repeat(shape.rows, axis=1)
        inputs = {"tokens": tokens.ravel(), "positions": positions.ravel()}
        inputs["entries"] = entries[:, None] % self._caches.entries
        return self._stage.graphs.get(self._build, shape).run(
            inputs | self._caches.masks.values(seen, audio, special_rows)
        )

    def _build(self, shape: StepShape) -> list[Tensor]:
        """Only the best text tokens and the special ones leave the device."""
        config, slots = self._config, slice(shape.slots.start, shape.slots.stop)
        count, grid = len(shape.slots) * shape.rows, (len(shape.slots), 1, shape.rows)
        tokens, positions = (graph_input(name, (count,), DType.I32) for name in ("tokens", "positions"))
        entries = graph_input("entries", grid, DType.I32)
        past_mask, audio_mask = self._caches.masks.declare(grid, shape.masks_from_tables)
        past = [Memory(cache[slots], past_mask, entries) for cache in self._caches.past]
        audio = [Memory(cache[slots], audio_mask) for cache in self._caches.audio]
        hidden, queries = self._network(tokens, positions, past, audio)
        if not shape.candidates:
            return [hidden]
        probabilities = self._network.logits(hidden).softmax()
        best, text = likeliest(probabilities, shape.candidates, among=config.end)
        special = probabilities[:, config.end :].contiguous()
        return [best, text, special, *(queries[layer] for layer in shape.layers)]
