"""The search, against a scripted model."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcribe import OptionError, Options
from transcribe.models.family import Request
from transcribe.models.whisper.config import WhisperConfig
from transcribe.models.whisper.heads import choose_heads
from transcribe.models.whisper.rules import Scores
from transcribe.models.whisper.search import search
from transcribe.models.whisper.segments import read_segments
from transcribe.models.whisper.tokenizer import Tokenizer
from transcribe.models.words import Piece, split_words

END, TIME = 50257, 50364


@pytest.fixture(scope="module")
def config(tiny_file):
    return WhisperConfig(**tiny_file.config)


def play(config, model, beam_size=1, speech_end=0, is_masked=False):
    """`model` gives the probabilities of the next tokens from the tokens that a row can see."""
    request = Request(Options(language="en", beam_size=beam_size), 30, speech_end, is_masked=is_masked)
    running, cache = search(config, request, [], None), {}
    feed = next(running)
    while True:
        cache |= {row.entry: row.token for row in feed.rows}
        scores = []
        for row in feed.rows:
            seen = [cache[entry] for entry in (*range(row.shared), *row.own)]
            assert len(seen) == row.position + 1
            odds, special = model(tuple(seen[3:])), np.zeros(config.vocabulary_size - END, np.float32)
            special[[token - END for token in odds if token >= END]] = [p for token, p in odds.items() if token >= END]
            text = sorted(((p, token) for token, p in {0: 0.0, **odds}.items() if token < END), reverse=True)[
                : feed.beams
            ]
            scores.append(Scores([token for _, token in text], [p for p, _ in text], special))
        try:
            feed = running.send(scores)
        except StopIteration as stop:
            return stop.value


def test_beams_find_a_better_sentence_than_greedy_decoding(config):
    script = {
        (): {TIME: 1},
        (TIME,): {1: 0.6, 2: 0.4},
        (TIME, 1): {3: 0.35, 4: 0.33, 5: 0.32},
        (TIME, 2): {6: 1},
    }
    found = [play(config, lambda seen: script.get(seen, {END: 1}), width).beam.tokens for width in (1, 2)]
    assert found == [(TIME, 1, 3, END), (TIME, 2, 6, END)]


@pytest.mark.parametrize(("is_masked", "first"), [(False, 1), (True, 2)])
def test_unsure_text_under_other_sound_is_searched_again_with_beams(config, is_masked, first):
    def model(seen):
        if len(seen) < 2:
            return {1: 0.6, 2: 0.4} if seen else {TIME: 1}
        return {END: 1} if len(seen) > 20 else {10 + len(seen): 0.3 if seen[1] == 1 else 0.9}

    found = play(config, model, is_masked=is_masked)
    assert (found.beam.text[0], found.complete, max(found.beam.entries) < 448) == (first, True, True)


def test_it_may_not_stop_while_speech_is_known_to_go_on(config):
    first = (TIME, 1, TIME + 100, TIME + 100)
    script = {first[:n]: {first[n]: 1} for n in range(4)}
    script |= {first: {END: 0.9, 2: 0.1}, (*first, 2): {TIME + 500: 1}}
    found = [play(config, lambda seen: script.get(seen, {END: 1}), speech_end=end).beam.text for end in (2.5, 10)]
    assert found == [(1,), (1, 2)]


def test_a_loop_is_stopped_and_reported_with_one_turn_of_it(config):
    found = play(config, lambda seen: {[7, 8, 9][(len(seen) - 1) % 3]: 1} if seen else {TIME: 1})
    assert (found.complete, found.beam.tokens) == (False, (TIME, 7, 8, 9))


def test_running_out_of_room_is_reported(config):
    found = play(config, lambda seen: {len(seen): 1} if seen else {TIME: 1})
    assert (found.complete, len(found.beam.tokens)) == (False, 446)


@given(st.integers(0, 999), st.integers(1, 3), st.sampled_from([0, 12, 30]))
def test_timestamps_come_in_order_and_enclose_text_whatever_the_model_says(config, seed, width, speech_end):
    random = np.random.default_rng(seed)

    def model(_):
        tokens = [END, *random.integers(1, 99, 4).tolist(), *(TIME + random.integers(0, 1501, 3)).tolist()]
        return dict(zip(tokens, random.dirichlet(np.ones(8)), strict=True))

    tokens = play(config, model, width, speech_end).beam.tokens
    times = [token for token in tokens if token >= TIME]
    assert times == sorted(times)
    assert TIME <= tokens[0] <= TIME + 50
    assert "TTT" not in "".join("T" if token >= TIME else "x" for token in tokens)


def test_a_character_that_a_timestamp_splits_is_kept(config, tiny_file):
    vocabulary = Tokenizer(tiny_file)
    head, *tail = vocabulary.encode("鬱")
    assert tail
    tokens = (TIME, *vocabulary.encode("a"), head, TIME + 50, TIME + 50, *tail, TIME + 100, END)
    found = play(config, lambda seen: {tokens[len(seen)]: 1})
    assert [(s.start, s.end, s.text) for s in read_segments(found, [(0, 1)] * 9, 30, config, vocabulary)] == [
        (0, 1, "a"),
        (1, 2, "鬱"),
    ]


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([" He", " didn", "'t", ",", ' "', "go", '"', "."], ["He", "didn't,", '"go".']),
        ([" ¿", "Qué", " ?", " 3", ".", "5", " %"], ["¿Qué ?", "3.5 %"]),
        (["今日", "", "は", "、", "「", "AI", "」", "です", "。"], ["今日", "は、", "「AI」", "です。"]),
        (["我", "用", "i", "Phone", "1", "5", "。"], ["我", "用", "iPhone15。"]),
        ([" ", "中", "文"], ["中", "文"]),
        ([" ..."], ["..."]),
    ],
)
def test_words(pieces, expected):
    assert [word.text.strip() for word in split_words([Piece(text, [n]) for n, text in enumerate(pieces)])] == expected


@given(st.lists(st.sampled_from(["", " ", " a", "b", ".", " (", "中", "「", "\n", " -", "é"]), min_size=1))
def test_words_lose_no_text_and_keep_its_order(pieces):
    if text := "".join(pieces).strip():
        words = split_words([Piece(piece, [n]) for n, piece in enumerate(pieces)])
        assert "".join(word.text for word in words).strip() == text
        assert all(word.text.strip() and word.places for word in words)
        assert [word.places[0] for word in words] == sorted(word.places[0] for word in words)


def test_alignment_heads(config):
    own = choose_heads(None, config)
    assert choose_heads(None, replace(config, alignment_heads=[])) == own  # the preset is what the checkpoint says
    distilled = replace(config, decoder_layers=2)
    assert choose_heads(None, distilled) == choose_heads(1, distilled) == {1: [0, 1, 2, 3, 4, 5]}
    assert choose_heads([(3, 1), (2, 0), (3, 0)], config) == {2: [0], 3: [0, 1]}
    for wrong in (0, 5, [], [(4, 0)], [(0, -1)], "top"):
        with pytest.raises(OptionError, match="alignment_heads"):
            choose_heads(wrong, config)
