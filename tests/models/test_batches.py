"""Caches that grow, batches for the encoder, and groups of cores."""

import numpy as np
import pytest

import transcribe
from parity import decode
from speech_data import GERMAN, SAMPLE, STORY, samples_of
from transcribe import Options
from transcribe.models.family import Request
from transcribe.models.whisper import search

ENGLISH = Options("en")


def test_caches_grow_with_the_load_and_keep_the_windows_in_them(open_whisper):
    family, _ = open_whisper(batch_size=64)
    clips, decoder, sizes, heard = np.array_split(samples_of(STORY), 5), family.decoder, [], {}
    alone = [decode(family, clip, ENGLISH) for clip in clips]
    for clip in clips:
        decoder.admit(family.encode(family.features(clip)), Request(ENGLISH, clip.size / 16000))
        sizes.append(decoder._caches.audio[0].shape[0])
        assert not decoder.step()
    while len(heard) < len(clips):
        for slot, hypothesis in decoder.step().items():
            heard[slot] = hypothesis
            decoder.retire(slot)
    assert (sizes, [heard[slot] for slot in range(5)]) == ([1, 4, 4, 4, 16], alone)


def test_windows_that_are_encoded_together_get_what_they_get_alone(open_whisper):
    family, _ = open_whisper(encoder_batch=2, key_multiple=256)
    windows = [family.features(samples_of(path)) for path in (SAMPLE, GERMAN)]
    together = [[pairs.numpy() for pairs in encoding] for encoding in family.encode_many(windows)]
    np.testing.assert_array_equal(together, [[pairs.numpy() for pairs in family.encode(each)] for each in windows])


def test_runs_of_plain_text_give_what_the_search_gives_token_by_token(open_whisper, monkeypatch):
    family, _ = open_whisper()
    clips = [samples_of(STORY)[: 30 * 16000], samples_of(GERMAN)]
    in_runs = [decode(family, clip, Options()) for clip in clips]
    monkeypatch.setattr(search, "RUN_TOKENS", 0)
    for clip, expected in zip(clips, in_runs, strict=True):
        heard = decode(family, clip, Options())
        assert heard.tokens == expected.tokens
        assert [s.probability for s in heard.segments] == pytest.approx(
            [s.probability for s in expected.segments], 1e-5
        )


def test_groups_of_cores_share_the_weights_and_the_work(tiny):
    samples = np.tile(samples_of(STORY), 2)
    with transcribe.load("whisper-tiny", threads=2, group_threads=1) as model:
        if model.threads < 2:
            pytest.skip("needs two cores")
        result = model.transcribe(samples)
        first, second = (worker._family for worker in model._engine.workers._each)
        assert first.encoder.positions is second.encoder.positions
        assert [family.decoder._caches.slots > 0 for family in (first, second)] == [True, True]
    assert result == tiny.transcribe(samples)
    assert not any(worker.thread.is_alive() for worker in model._engine.workers._each)
