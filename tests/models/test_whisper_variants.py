"""What sets one Whisper apart from another: its language, its tasks and its alignment heads."""

import hashlib
from dataclasses import replace

import pytest

import transcribe
from mock_hub import TOKENS, small_whisper, write_folder
from speech_data import SAMPLE
from transcribe.models.cache import open_model
from transcribe.models.vocabulary import Vocabulary
from transcribe.models.whisper import heads
from transcribe.models.whisper.config import WhisperConfig
from whisper_cpp import TYPES, write_bin

TURBO = {"encoder_layers": 32, "decoder_layers": 4, "vocab_size": 51866}


def forcing(language, task="transcribe"):
    return {"forced_decoder_ids": [[1, TOKENS.get(language)], [2, TOKENS[task]]]}


@pytest.mark.parametrize(
    ("config", "generation", "language"),
    [
        ({}, forcing("nl"), "nl"),
        ({}, forcing("en"), "en"),
        (forcing("nl"), None, "nl"),
        (forcing("nl"), forcing(None), "nl"),
        (forcing("nl"), forcing("de"), "de"),
        ({}, forcing("nl") | {"language": "german"}, "de"),
        (forcing("en"), forcing(None), None),  # as OpenAI's are
        (forcing("en"), None, None),
        (forcing("en"), forcing("en") | {"_from_model_config": True}, None),
    ],
)
def test_a_fine_tune_may_name_its_language_in_forced_decoder_ids(empty_cache, tmp_path, config, generation, language):
    folder = write_folder(tmp_path / "tuned", small_whisper(generation=generation, **config))
    assert open_model(folder).config["default_language"] == language


def test_turbo_refuses_to_translate_and_names_a_model_that_can(empty_cache, tmp_path):
    with (
        transcribe.load(write_folder(tmp_path / "any name", small_whisper(**TURBO)), device="cpu") as model,
        pytest.raises(transcribe.OptionError, match=r"not trained to translate.*\n.*whisper-large-v3"),
    ):
        model.transcribe(SAMPLE, task="translate")


@pytest.mark.parametrize(
    "settings",
    [
        TURBO | {"generation": {"task": "translate"}},
        TURBO | {"generation": forcing(None, "translate")},
        TURBO | {"decoder_layers": 32},
    ],
)
def test_large_v3_and_a_turbo_that_was_tuned_for_it_translate(empty_cache, tmp_path, settings):
    with transcribe.load(write_folder(tmp_path / "tuned", small_whisper(**settings)), device="cpu") as model:
        assert model.transcribe(SAMPLE, task="translate", end=0.01).text == ""


def test_the_shape_that_large_v1_and_v2_share_gets_the_heads_of_neither(tiny_file):
    large = replace(WhisperConfig(**tiny_file.config), width=1280, heads=20, decoder_layers=32, alignment_heads=[])
    assert heads.choose_heads(None, large) == {layer: list(range(20)) for layer in range(16, 32)}


def test_a_published_bin_of_a_shared_shape_is_known_by_its_hash(
    tiny_file, tiny_folder, empty_cache, tmp_path, monkeypatch
):
    """whisper-tiny stands in for the large models, which take 3 GB each."""
    path = write_bin(tmp_path / "any.bin", tiny_folder, Vocabulary(tiny_file), TYPES.F16)
    monkeypatch.setattr(heads, "SHARED_SHAPE", (384, 4, 51865))
    monkeypatch.setitem(heads.PUBLISHED, hashlib.sha1(path.read_bytes()).hexdigest(), {1: [2, 3]})
    assert heads.choose_heads(None, WhisperConfig(**open_model(path).config)) == {1: [2, 3]}
