"""Files that are overwritten or cut short while they are in use."""

import os

import pytest

from mock_hub import WEIGHTS, small_whisper, write_folder
from speech_data import SAMPLE
from transcribe import ModelError
from transcribe.models import cache
from transcribe.models.cache import cached_models, open_model
from transcribe.models.vocabulary import Vocabulary
from whisper_cpp import TYPES, write_bin

# In a process of its own, since the failure is a signal.
LOADED = """
import os, shutil, sys, transcribe
path = shutil.copy(sys.argv[1], sys.argv[2])
with transcribe.load(path, device="cpu") as model:
    before = model.transcribe(sys.argv[3])
    with open(path, "r+b") as file:
        file.write(bytes(os.path.getsize(path)))
    print(model.transcribe(sys.argv[3]) == before)
    os.truncate(path, 0)
    print(model.transcribe(sys.argv[3]) == before)
"""
LOADING = """
import os, shutil, sys, transcribe, transcribe.model
def open_and_cut(path, open_model=transcribe.model.open_model):
    file = open_model(path)
    os.truncate(path, os.path.getsize(path) // 2)
    return file
transcribe.model.open_model = open_and_cut
try:
    transcribe.load(shutil.copy(sys.argv[1], sys.argv[2]), device="cpu")
except transcribe.ModelError as error:
    print(error)
"""


def overwrite(path):
    with path.open("r+b") as file:
        file.seek(-4096, os.SEEK_END)
        file.write(bytes(4096))


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def test_a_loaded_model_does_not_need_its_file(python, tiny_file, tmp_path):
    done = python("-c", LOADED, tiny_file.path, tmp_path / "copy.gguf", SAMPLE)
    assert (done.returncode, done.stdout.split()) == (0, ["True", "True"])


def test_a_file_that_is_cut_short_while_it_loads_is_one_error(python, tiny_file, tmp_path):
    done = python("-c", LOADING, tiny_file.path, tmp_path / "copy.gguf")
    assert done.returncode == 0
    assert "copy.gguf is damaged: it is cut short" in done.stdout


def test_an_open_file_is_read_whole_after_another_takes_its_name(empty_cache, tmp_path):
    first, second = (open_model(write_folder(tmp_path / str(seed), small_whisper(seed))) for seed in (1, 2))
    before = first.read("decoder.tokens").numpy().copy()
    second.path.replace(first.path)
    assert (first.read("decoder.tokens").numpy() == before).all()


@pytest.mark.parametrize("change", [overwrite, truncate, os.unlink])
@pytest.mark.parametrize("kind", ["folder", "bin"])
def test_a_source_that_changes_while_it_is_converted_is_one_error(
    kind, change, tiny_folder, tiny_file, empty_cache, tmp_path, monkeypatch
):
    if kind == "bin":
        source = weights = write_bin(tmp_path / "ggml.bin", tiny_folder, Vocabulary(tiny_file), TYPES.F16)
    else:
        source = write_folder(tmp_path / "model", small_whisper())
        weights = source / WEIGHTS
    os.utime(weights, (0, 0))

    def change_and_write(*arguments, write_model=cache.write_model):
        change(weights)
        write_model(*arguments)

    monkeypatch.setattr(cache, "write_model", change_and_write)
    with pytest.raises(ModelError, match="changed while it was being read"):
        open_model(source)
    assert not cached_models()
