"""Finding, converting and caching models."""

import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
import zipfile

import gguf
import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import transcribe
from speech_data import GERMAN, SAMPLE, SAMPLE_TEXT, error_rate
from transcribe import ModelError
from transcribe.models import model_file
from transcribe.models.cache import cached_models, open_model, remove_model


@pytest.fixture
def folder(tiny_folder, tmp_path, empty_cache):
    return shutil.copytree(tiny_folder, tmp_path / "my modèl")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_first_use_downloads_and_later_ones_make_no_network_call(python, empty_cache, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(empty_cache / "hub"))
    program = f"import transcribe; print(transcribe.load('tiny').transcribe({str(SAMPLE)!r}).text)"
    first = subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True)
    second = python("-c", program)  # both find the cache empty
    assert error_rate(SAMPLE_TEXT, second.stdout) == 0
    assert first.communicate()[0] == second.stdout
    assert {path.name for path in empty_cache.glob("models/*") if path.suffix != ".lock"} == {
        "openai--whisper-tiny.gguf"
    }
    guard = "import os, sys; sys.addaudithook(lambda event, _: event.startswith('socket.') and os._exit(9)); "
    assert python("-c", guard + program).stdout == second.stdout


def test_a_first_use_without_a_network_is_one_error(cli, empty_cache):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = cli(
            "-m",
            "tiny",
            SAMPLE,
            env={
                "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
                "HF_HUB_CACHE": str(empty_cache / "hub"),
            },
        )
    assert done.returncode == 1
    assert done.stderr.startswith('error: cannot download "openai/whisper-tiny"')
    assert "needs the network" in done.stderr
    assert len(done.stderr.splitlines()) == 2


def as_torch_file(folder, tensors):
    torch.save(
        tensors | {"proj_out.weight": tensors["model.decoder.embed_tokens.weight"]}, folder / "pytorch_model.bin"
    )
    (folder / "tokenizer.json").unlink()


def as_shards(folder, tensors):
    for part in range(2):
        shard = {name: tensor.half() for name, tensor in list(tensors.items())[part::2]}
        save_file(shard, folder / f"model-0000{part + 1}-of-00002.safetensors")


@pytest.mark.parametrize("save", [as_torch_file, as_shards])
def test_other_layouts_of_a_checkpoint_convert_to_the_same_model(folder, tiny_file, save):
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    save(folder, tensors)
    converted = open_model(folder)
    assert converted.config == tiny_file.config
    assert converted.gguf.tensors.keys() == tiny_file.gguf.tensors.keys()
    for name in converted.gguf.tensors.keys() - {"checksums"}:
        np.testing.assert_allclose(converted.read(name).numpy(), tiny_file.read(name).numpy(), atol=1e-3)


def test_a_bfloat16_fine_tune_keeps_its_language(folder):
    tensors = {name: tensor.bfloat16() for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file(tensors, folder / "model.safetensors")
    edit_json(folder / "generation_config.json", language="dutch")
    with transcribe.load(folder) as model:
        assert model.transcribe(GERMAN).language == "nl"
        assert error_rate(SAMPLE_TEXT, model.transcribe(SAMPLE, language="en").text) == 0


def test_a_folder_is_converted_again_only_when_it_changes(folder):
    made = open_model(folder).path.stat().st_ino
    assert open_model(str(folder)).path.stat().st_ino == made
    edit_json(folder / "generation_config.json", suppress_tokens=[1])
    assert open_model(folder).config["suppressed"] == [1]
    assert list(cached_models().values()) == [str(folder)]
    remove_model(str(folder))
    assert not cached_models()
    assert (folder / "model.safetensors").exists()


def test_a_torch_file_cannot_run_code(folder, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (folder / "model.safetensors").unlink()
    with zipfile.ZipFile(folder / "pytorch_model.bin", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(Payload()))
    with pytest.raises(ModelError, match="mkdir"):
        open_model(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: os.truncate(folder / "model.safetensors", 10**7), "cut short"),
        (lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs"), "damaged"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no weights"),
        (lambda folder: (folder / "config.json").write_text("{"), "config.json is damaged"),
        (lambda folder: edit_json(folder / "config.json", model_type="bert"), "type 'bert'"),
        (lambda folder: edit_json(folder / "config.json", d_model=192), "its config implies"),
        (lambda folder: edit_json(folder / "config.json", encoder_layers=5), "lacks"),
    ],
)
def test_a_damaged_folder_is_explained_and_leaves_nothing_cached(folder, damage, cause):
    damage(folder)
    with pytest.raises(ModelError, match=cause):
        open_model(folder)
    assert not cached_models()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.data())
def test_a_damaged_gguf_is_one_error(tiny_file, tmp_path, data):
    path = shutil.copy(tiny_file.path, tmp_path / "damaged.gguf")
    offsets = tiny_file.gguf.offsets
    at = data.draw(st.integers(0, min(offsets.values()) - 200) | st.sampled_from(list(offsets.values())))
    with path.open("r+b") as file:
        file.seek(at)
        file.truncate() if data.draw(st.booleans()) else file.write(np.random.default_rng(at).bytes(64))
    with pytest.raises(ModelError, match=r"damaged\.gguf"):
        transcribe.load(path)


def test_our_files_are_standard_ggufs_and_newer_ones_are_refused(tiny_file, monkeypatch):
    types = {tensor.tensor_type.name for tensor in gguf.GGUFReader(tiny_file.path).tensors}
    assert types == {"F16", "F32", "I8", "I32", "I64"}
    monkeypatch.setattr(model_file, "FORMAT", 0)
    with pytest.raises(ModelError, match="newer transcribe"):
        open_model(tiny_file.path)


@pytest.mark.parametrize("name", ["whisper-huge", "", "./nowhere/model", "models/absent.gguf", "a" * 5000])
def test_an_unknown_model_is_explained_without_the_network(name, empty_cache):
    with pytest.raises(ModelError, match=r"unknown model|not a model"):
        open_model(name)
    assert not empty_cache.exists()


@pytest.mark.parametrize(("slip", "meant"), [("bse", "base"), ("Whisper-smal", "whisper-small"), ("trubo@v1", "turbo")])
def test_a_slip_in_a_name_gets_a_suggestion(slip, meant):
    with pytest.raises(ModelError, match=f"Did you mean '{meant}'"):
        open_model(slip)
