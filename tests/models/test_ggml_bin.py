"""whisper.cpp's files, written here from the checkpoint."""

import os

import pytest

import transcribe
from speech_data import SAMPLE, SAMPLE_TEXT, error_rate
from transcribe.models.cache import open_model
from transcribe.models.vocabulary import Vocabulary
from whisper_cpp import TYPES, write_bin


@pytest.fixture
def make_bin(tiny_file, tiny_folder, tmp_path, empty_cache):
    return lambda kind: write_bin(tmp_path / "ggml-tiny.bin", tiny_folder, Vocabulary(tiny_file), kind)


@pytest.mark.parametrize("kind", [TYPES.F16, TYPES.Q8_0, TYPES.Q5_1])
def test_it_transcribes_with_word_times(make_bin, kind):
    with transcribe.load(make_bin(kind)) as model:
        result = model.transcribe(SAMPLE, word_timestamps=True)
    assert error_rate(SAMPLE_TEXT, result.text) == 0
    assert result.segments[0].words[1].text == "morning"


def test_what_the_file_does_not_say_is_worked_out_as_the_checkpoint_has_it(make_bin, tiny_file):
    suppressed = [token for token in tiny_file.config["suppressed"] if token < 50257]
    assert open_model(make_bin(TYPES.F16)).config == tiny_file.config | {
        "alignment_heads": [],
        "suppressed": suppressed,
    }


@pytest.mark.parametrize("size", [4, 30, 70_000, 600_000, 20_000_000])
def test_a_file_that_is_cut_short_is_one_error(make_bin, size):
    os.truncate(path := make_bin(TYPES.F16), size)
    with pytest.raises(transcribe.ModelError, match=r"ggml-tiny\.bin is damaged"):
        open_model(path)
