"""With float weights we compute what transformers computes."""

import numpy as np
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from parity import decode, ours, relative_error, theirs
from signals import RATE
from speech_data import GERMAN, SAMPLE, SPANISH, STORY, samples_of
from transcribe import Options
from transcribe.ggml import DType
from transcribe.models.family import Request
from transcribe.models.whisper.features import LogMel
from transcribe.models.whisper.tokenizer import Tokenizer


@pytest.mark.parametrize(
    ("path", "options", "policy"),
    [
        (STORY, Options(language="en"), {}),
        (GERMAN, Options(), {}),
        (SAMPLE, Options(language="es", task="translate"), {}),
        (SAMPLE, Options(language="en", initial_prompt="A walk by the Thames, with Zoë."), {}),
        (SAMPLE, Options(language="en"), {"flash_attention": False, "packing": None}),
    ],
)
def test_features_encoder_and_tokens_match(open_whisper, tiny_folder, path, options, policy):
    samples = samples_of(path)[: 30 * RATE]
    mine, reference = ours(*open_whisper("float32", **policy), samples, options), theirs(tiny_folder, samples, options)
    np.testing.assert_allclose(mine.features, reference.features, atol=1e-3)
    assert relative_error(mine.encoded, reference.encoded) < 1e-3
    assert len(reference.tokens) > 20
    assert mine.tokens == reference.tokens


def test_an_english_only_model_matches(open_whisper, english_file):
    name, samples = "openai/whisper-tiny.en", samples_of(SAMPLE)
    whisper, _ = open_whisper("float32", english_file)
    assert list(decode(whisper, samples, Options()).tokens) == theirs(name, samples, Options()).tokens


@pytest.mark.parametrize("length", [1, 199, 16000, 479_800, 480_000])
def test_128_bands_match_at_any_length(length):
    samples = np.random.default_rng(length).uniform(-0.5, 0.5, length).astype(np.float32)
    reference = transformers.WhisperFeatureExtractor(feature_size=128)(samples, sampling_rate=RATE).input_features[0]
    np.testing.assert_allclose(LogMel(128, 3000)(samples), reference.T, atol=1e-3)


@pytest.mark.parametrize(
    "policy",
    [{}, {"flash_attention": False}, {"packing": None, "cross_cache_type": DType.F16, "exact_attention": True}],
)
def test_int8_stays_near_float(open_whisper, policy):
    samples, options = samples_of(SAMPLE), Options(language="en")
    exact, rounded = (
        ours(*open_whisper(*a, **k), samples, options) for a, k in ((["float32"], {}), (["int8"], policy))
    )
    assert relative_error(rounded.encoded, exact.encoded) < 0.1
    assert [t for t in rounded.tokens if t < 50257] == [t for t in exact.tokens if t < 50257]


def test_windows_in_one_batch_get_what_they_get_alone(open_whisper):
    whisper, _ = open_whisper(batch_size=3)
    jobs = [
        (samples_of(STORY)[: 25 * RATE], Options(language="en", beam_size=3)),
        (samples_of(GERMAN), Options()),
        (samples_of(SAMPLE), Options(initial_prompt="Trains and rivers.")),
        (samples_of(SPANISH), Options(task="translate")),
    ]
    alone = [decode(whisper, *job) for job in jobs]
    waiting, slots, together = list(enumerate(jobs)), {}, {}
    while waiting or slots:
        if waiting and len(slots) < 3:  # one joins at each step, so that their positions differ
            number, (samples, options) = waiting.pop(0)
            request = Request(options, samples.size / RATE)
            assert whisper.decoder.room(request)
            slots[whisper.decoder.admit(whisper.encode(whisper.features(samples)), request)] = number
        for slot, hypothesis in whisper.decoder.step().items():
            together[slots.pop(slot)] = hypothesis
            whisper.decoder.retire(slot)
    assert [together[number] for number in range(len(jobs))] == alone


@pytest.fixture(scope="module")
def tokenizers(tiny_file, tiny_folder):
    import tokenizers

    return Tokenizer(tiny_file), tokenizers.Tokenizer.from_file(str(tiny_folder / "tokenizer.json"))


@given(st.lists(st.text(max_size=6) | st.sampled_from([" the", "don't", "東京", " Zürich", "1234", "  "])).map("".join))
def test_prompts_are_tokenised_as_by_the_models_own_tokenizer(tokenizers, text):
    vocabulary, reference = tokenizers
    assert vocabulary.encode(text) == reference.encode(text, add_special_tokens=False).ids
    assert vocabulary.decode(vocabulary.encode(text)) == text.encode()


def test_a_prompt_cannot_hold_special_tokens(tokenizers):
    assert max(tokenizers[0].encode("<|endoftext|><|de|>")) < 50257
