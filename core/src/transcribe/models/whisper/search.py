"""Chooses one window's tokens. A search is a generator: it yields tokens to feed, and is sent their scores."""

import math
import random
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from transcribe.errors import PromptError
from transcribe.models.family import Request
from transcribe.models.whisper.config import SECONDS_PER_POSITION, WhisperConfig
from transcribe.models.whisper.rules import Progress, Scores, TimestampRules, looped_tail
from transcribe.models.whisper.tokenizer import Tokenizer
from transcribe.models.whisper.verdicts import is_unsure
from transcribe.models.words import Span
from transcribe.options import Options

SPEECH_END_SLACK = 1.0  # seconds by which the last timestamp may come before the known end of speech
EXPECTED_ODDS = 30  # how much likelier a language is, before any evidence, if the audio nearby is in it
LONGEST_PROMPT = 4000  # characters; more cannot fit, and is not tokenised
RETRY_BEAMS = 5  # at most, for a greedy attempt on masked speech that is unsure
RETRY_SLACK = 1.2  # times the tokens of that attempt, for which each beam has room
RUN_TOKENS = 16  # after which the search looks for a loop
SAMPLED = 16  # a temperature chooses among this many of the likeliest tokens


class Row(NamedTuple):
    """A token to feed. Beams share one cache, in which each sees only its own ancestors."""

    token: int
    position: int
    entry: int  # where its keys and values go
    shared: int  # it sees this many entries from the start,
    own: tuple[int, ...] = ()  # and these
    audio: Span | None = None  # it hears only this part of the window


class Run(NamedTuple):
    """Lets the decoder go on by itself from a single row, for as long as plain text is the best choice."""

    earliest: int  # the first timestamp that is allowed
    tokens: int  # at most


@dataclass(frozen=True)
class Feed:
    rows: Sequence[Row]
    scored: bool = True
    beams: int = 1  # that need candidates from each row
    run: Run | None = None
    alone: bool = False  # many rows take a step of their own, or every other slot would be padded to as many


class Beam(NamedTuple):
    score: float = 0.0
    tokens: tuple[int, ...] = ()
    log_probabilities: tuple[float, ...] = ()
    text: tuple[int, ...] = ()  # the tokens without timestamps
    entries: tuple[int, ...] = ()  # of the row from which each token was predicted
    progress: Progress = Progress()


@dataclass(frozen=True)
class Found:
    beam: Beam
    complete: bool
    language: str
    language_probabilities: dict[str, float]
    phrase_languages: tuple[dict[str, float], ...]
    no_speech_probability: float


type Search = Generator[Feed, Sequence[Scores], Found]


def candidates(options: Options) -> int:
    """How many text tokens a search needs the scores of."""
    return SAMPLED if options.temperature else options.beam_size


def prompt_tokens(options: Options, config: WhisperConfig, vocabulary: Tokenizer) -> list[int]:
    if not (text := " ".join((options.initial_prompt or "").encode(errors="replace").decode().split())):
        return []
    limit = config.decoder_positions // 2 - 1
    if len(tokens := vocabulary.encode(f" {text[-LONGEST_PROMPT:]}")) > limit or len(text) > LONGEST_PROMPT:
        fitting = vocabulary.decode(tokens[8 - limit :]).decode(errors="ignore")  # its start may be split anew
        raise PromptError(
            f"the initial prompt is too long: this model takes {limit} tokens, or about 150 words", fitting
        )
    return [config.previous, *tokens]


class Guesses:
    """The scores of rows that were fed ahead, in the hope that the search would come to them."""

    def __init__(self, rows: Sequence[Row], scores: Sequence[Scores]) -> None:
        self._ahead = [(row.token, row.entry, row_scores) for row, row_scores in zip(rows, scores, strict=True)]

    def feed(self, feed: Feed) -> Generator[Feed, Sequence[Scores], Sequence[Scores]]:
        if self._ahead and [self._ahead[0][:2]] == [(row.token, row.entry) for row in feed.rows]:
            return [self._ahead.pop(0)[2]]
        self._ahead = []
        return (yield feed)


def _opening(config: WhisperConfig, options: Options, language: str) -> list[int]:
    task = config.translate if options.task == "translate" else config.transcribe
    return [config.start, config.languages[language], task] if config.languages else [config.start]


def _in_sequence(tokens: Sequence[int]) -> list[Row]:
    return [Row(token, position, position, position + 1) for position, token in enumerate(tokens)]


def _language_probabilities(config: WhisperConfig, scores: Scores) -> dict[str, float]:
    special = scores.special.tolist()
    weights = {code: special[token - config.end] for code, token in config.languages.items()}
    total = sum(weights.values()) or 1
    return {code: weight / total for code, weight in weights.items()}


def search(config: WhisperConfig, request: Request, prompt: Sequence[int], likely_language: str | None) -> Search:
    """With a `likely_language`, the first step also takes the tokens that nearly always come next.

    That saves a window that is alone three passes over the weights, and changes no result.
    """
    options = request.options
    language, probabilities = options.language or config.default_language, {}
    detects = language is None and bool(config.languages)
    phrase_scores: Sequence[Scores] = ()
    if detects and request.phrases:  # the encoding of a phrase tells its language, whatever is around it
        rows = [Row(config.start, 0, entry, 0, (entry,), span) for entry, span in enumerate(request.phrases)]
        phrase_scores = yield Feed(rows, alone=True)
    phrase_languages = tuple(_language_probabilities(config, scores) for scores in phrase_scores)

    rows = _in_sequence([config.start])
    if likely_language and not prompt:
        rows = _in_sequence([*_opening(config, options, language or likely_language), config.first_timestamp])
    scores, *ahead = yield Feed(rows)
    guesses = Guesses(rows[1:], ahead)
    no_speech = float(scores.special[config.no_timestamps - 1 - config.end])
    if detects:
        probabilities = _language_probabilities(config, scores)
        odds = dict.fromkeys(request.expected_languages, EXPECTED_ODDS)
        language = max(probabilities, key=lambda code: probabilities[code] * odds.get(code, 1))
    language = language or "en"

    rows = _in_sequence([*prompt, *_opening(config, options, language)])
    if prompt:
        yield Feed(rows[:-1], scored=False, alone=True)
    for row in rows[-1:] if prompt else rows[1:]:
        (scores,) = yield from guesses.feed(Feed([row]))

    earliest_end = min(round((request.speech_end - SPEECH_END_SLACK) / SECONDS_PER_POSITION), config.encoder_positions)
    rules = TimestampRules(config, earliest_end, request.sound_end / SECONDS_PER_POSITION)
    start, width = len(rows), options.beam_size
    attempt = partial(_beam_search, rules, scores, start, options.temperature, guesses)
    beam, complete = yield from attempt(width, config.decoder_positions)
    is_greedy = width == 1 and not options.temperature
    if is_greedy and complete and request.is_masked and is_unsure(beam.log_probabilities):
        # These beams share the room of one, so the slot and its encoding serve again.
        room = config.decoder_positions - start
        if (width := min(RETRY_BEAMS, int(room / (RETRY_SLACK * len(beam.tokens))))) > 1:
            beam, complete = yield from attempt(width, start + room // width)
    return Found(beam, complete, language, probabilities, phrase_languages, no_speech)


def _beam_search(
    rules: TimestampRules, first: Scores, start: int, temperature: float, guesses: Guesses, width: int, last: int
) -> Generator[Feed, Sequence[Scores], tuple[Beam, bool]]:
    """With a width of one, this is greedy decoding. Also returns whether the best beam came to an end by itself."""
    config = rules.config
    beams, entries = [Beam()], range(start - 1, start)
    scores: Sequence[Scores] = [first]
    ended: list[Beam] = []
    position = start
    while True:
        choices = [
            (beam.score + log_probability, log_probability, token, parent)
            for parent, (beam, row) in enumerate(zip(beams, scores, strict=True))
            for log_probability, token in rules.choices(beam.progress, row, width)
        ]
        if temperature:
            top = max(choice[1] for choice in choices)
            choices = random.choices(choices, [math.exp((c[1] - top) / temperature) for c in choices])
        parents, beams = beams, []
        for rank, (score, log_probability, token, parent) in enumerate(sorted(choices, reverse=True)):
            _, tokens, log_probabilities, text, ancestors, progress = parents[parent]
            child = Beam(
                score, (*tokens, token), (*log_probabilities, log_probability), text, (*ancestors, entries[parent])
            )
            if token == config.end:
                ended += [child] if rank < width else []
            elif len(beams) < width:
                text = (*text, token) if token < config.end else text
                beams.append(child._replace(text=text, progress=rules.advance(progress, token)))
        if width == 1 and beams and rules.is_over(beams[0].progress):
            ended = beams
        if len(ended) >= width or not beams or position >= last or looped_tail(beams[0].text):
            break
        entries = range(entries.stop, entries.stop + len(beams))
        if width > 1:
            rows = [
                Row(b.tokens[-1], position, entry, start, (*b.entries[1:], entry))
                for b, entry in zip(beams, entries, strict=True)
            ]
            scores = yield from guesses.feed(Feed(rows, beams=width))
        else:
            (beam,) = beams
            run = None
            if beam.progress.after_text and not temperature:
                run = Run((beam.progress.latest or 0) + 1, min(RUN_TOKENS, last - position - 1))
            scores = yield from guesses.feed(Feed([Row(beam.tokens[-1], position, position, position + 1)], run=run))
            beams = [_extended(beam, scores[0].passed, position)]
            position += len(scores[0].passed)
            entries = range(position, position + 1)
        position += 1
    if ended:
        return max(ended, key=lambda beam: beam.score / len(beam.tokens)), True
    return _without_loop(beams[0], config), False


def _extended(beam: Beam, passed: Sequence[tuple[int, float]], entry: int) -> Beam:
    if not passed:
        return beam
    tokens, logs = zip(*passed, strict=True)
    entries = (*beam.entries, *range(entry, entry + len(tokens)))
    score = beam.score + sum(logs)
    return Beam(score, beam.tokens + tokens, beam.log_probabilities + logs, beam.text + tokens, entries, beam.progress)


def _without_loop(beam: Beam, config: WhisperConfig) -> Beam:
    places = [place for place, token in enumerate(beam.tokens) if token < config.end]
    keep = places[-repeated] if (repeated := looped_tail(beam.text)) else len(beam.tokens)
    return Beam(beam.score, beam.tokens[:keep], beam.log_probabilities[:keep], entries=beam.entries[:keep])
