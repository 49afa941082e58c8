"""With float weights, a small random Granite computes what transformers computes."""

from itertools import groupby

import numpy as np
import pytest
import torch
import transformers

import transcribe
from parity import decode, relative_error
from random_models import TOKENS
from signals import RATE
from speech_data import SAMPLE, STORY, samples_of
from transcribe import Options
from transcribe.backends.plan import BackendPlan
from transcribe.ggml import OPS
from transcribe.models.families import load_family
from transcribe.models.granite.family import Granite
from transcribe.models.model_file import ModelFile


def reference(model, samples):
    inputs = transformers.GraniteSpeech5FeatureExtractor()([samples], sampling_rate=RATE, return_tensors="pt")
    with torch.no_grad():
        encoded, made = model.encoder(**inputs).last_hidden_state, model.generate(**inputs)
    tokens = [token for token, _ in groupby(made[0].tolist()) if token != TOKENS]
    return inputs.input_features[0].numpy(), encoded[0].numpy(), tokens


@pytest.mark.parametrize(("length", "policy"), [(30 * RATE, {}), (40960, {}), (20641, {"packing": None}), (83555, {})])
def test_features_encoder_and_tokens_match(conformers, open_runtime, length, policy):
    (path, _, model), samples = conformers["granite"], samples_of(STORY)[:length]
    family = Granite(ModelFile(path), open_runtime("float32", **policy))
    features, encoded, tokens = reference(model, samples)
    np.testing.assert_allclose(family.features(samples), features, atol=2e-3)
    assert relative_error(family.encode(family.features(samples))[0].numpy(), encoded) < 3e-3
    assert len(tokens) > 1
    if length < 30 * RATE:  # over a long window, a random model comes near a tie
        assert list(decode(family, samples, Options()).tokens) == tokens


def test_int8_stays_near_transformers(conformers, open_runtime):
    (path, _, model), samples = conformers["granite"], samples_of(SAMPLE)
    family = Granite(ModelFile(path), open_runtime())
    assert relative_error(family.encode(family.features(samples))[0].numpy(), reference(model, samples)[1]) < 0.06


@pytest.mark.parametrize("kind", ["tdt", "granite"])
def test_on_a_device_that_compiles_windows_have_two_lengths_and_the_same_frames(
    conformers, open_runtime, monkeypatch, kind
):
    file, clips = ModelFile(conformers[kind][0]), [samples_of(STORY)[:n] for n in (1, 30001, 160000, 170777, 480000)]
    plain = load_family(file, open_runtime("float32"))
    expected = [plain.encode(plain.features(clip))[0].numpy() for clip in clips]
    monkeypatch.setattr(BackendPlan, "compiles", True)
    padded = load_family(file, runtime := open_runtime("float32", graph_bytes=1 << 30))
    for clip, frames in zip(clips, expected, strict=True):
        assert relative_error(padded.encode(padded.features(clip))[0].numpy(), frames) < 1e-3
    assert len(runtime.stages["encoder"].graphs.graphs()) == 2 + (kind == "tdt")  # Parakeet's stem has one


def test_a_folder_is_transcribed_from_a_file_and_live(conformers, empty_cache):
    with transcribe.load(conformers["granite"][1], explain=True) as model:
        result = model.transcribe(SAMPLE, word_timestamps=True, language="de")
        final = [update for update in model.stream([samples_of(SAMPLE)], language="de") if update.final]
        assert {op for stage in model._runtime.stages.values() for op, _ in stage.profile.costs} <= set(OPS)
    times = [time for segment in result.segments for word in segment.words for time in (word.start, word.end)]
    assert (result.language, final[0].language, times) == ("de", "de", sorted(times))
    assert 0 <= times[0] < times[-1] <= result.duration
