import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

import transcribe
from parity import decode
from speech_data import GERMAN, SAMPLE, SPANISH, samples_of
from transcribe import Options
from transcribe.models.cache import open_model
from transcribe.models.vocabulary import Vocabulary
from transcribe.models.whisper.padding import MARGIN, RUN, count_positions, pooling
from whisper_cpp import TYPES, write_bin


@given(st.integers(1, 1500))
def test_every_position_is_kept_or_stood_for_once(heard):
    pooled = pooling(count := count_positions(heard, 1500), 1500)
    runs = np.exp(pooled.bias.astype(float)).round()
    assert pooled.kept >= min(heard + MARGIN, 1500)
    assert (runs.size, runs.sum(), runs.max() <= RUN) == (count, 1500, True)
    assert pooled.positions[: pooled.kept].tolist() == list(range(pooled.kept))
    assert (np.diff(pooled.positions) > 0).all()


@pytest.mark.parametrize("path", [SAMPLE, GERMAN, SPANISH])
def test_pooled_padding_stays_near_the_whole_window(open_whisper, path):
    file, samples = open_model("whisper-base"), samples_of(path)
    whole, pooled = (open_whisper("float32", file, pool_padding=pools)[0] for pools in (False, True))
    exact, near = (
        family.encode(family.features(samples))[-1].numpy()[:, : samples.size // 320] for family in (whole, pooled)
    )
    assert 0 < np.linalg.norm(near - exact) / np.linalg.norm(exact) < 0.1
    assert decode(pooled, samples, Options()).language == decode(whole, samples, Options()).language


@pytest.mark.parametrize(
    ("name", "settings", "pools"),
    [
        ("base", {}, True),
        ("base", {"exact": True}, False),
        ("base", {"weights": "float32"}, False),
        ("tiny", {}, False),
    ],
)
def test_it_is_the_default_only_where_it_was_measured(name, settings, pools):
    with transcribe.load(name, device="cpu", **settings) as model:
        features = model._engine.family.features
        assert (len(features(samples_of(SAMPLE))) < 3000) == pools
        assert len(features(samples_of(SAMPLE), exact=True)) == len(features(np.zeros(26 * 16000, np.float32))) == 3000


@pytest.fixture(scope="module")
def base_folder():
    return Path(snapshot_download("openai/whisper-base", allow_patterns=["*.json", "model.safetensors"]))


@pytest.mark.parametrize(
    ("kind", "tuned"),
    [("folder", False), ("F16", False), ("Q8_0", False), ("Q5_1", False), ("folder", True), ("Q8_0", True)],
)
def test_a_model_is_known_by_its_weights(base_folder, tiny_file, empty_cache, tmp_path, kind, tuned):
    source = base_folder
    if tuned:  # as by a merged adapter, which leaves all but a few matrices alone
        source = shutil.copytree(base_folder, tmp_path / "whisper-base", ignore=shutil.ignore_patterns("model.*"))
        tensors = load_file(base_folder / "model.safetensors")
        tensors["model.encoder.layers.3.self_attn.v_proj.weight"] *= 1.02
        save_file(tensors, source / "model.safetensors")
    if kind != "folder":
        source = write_bin(tmp_path / "ggml-base.bin", source, Vocabulary(tiny_file), TYPES[kind])
    with transcribe.load(source, device="cpu") as model:
        assert (len(model._engine.family.features(samples_of(SAMPLE))) < 3000) != tuned


def test_low_memory_changes_no_result(base):
    with transcribe.load("base", device="cpu", low_memory=True) as lean:
        assert [job.result() for job in lean.transcribe_many([SAMPLE, GERMAN])] == [
            *map(base.transcribe, [SAMPLE, GERMAN])
        ]
        assert len(lean._runtime.stages["encoder"].graphs.graphs()) == lean._engine.family.decoder.capacity == 1
