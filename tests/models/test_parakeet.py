"""With float weights, small random Parakeets compute what transformers computes."""

import json
import re
import shutil
from itertools import groupby

import numpy as np
import pytest
import torch
import transformers

import transcribe
from parity import decode, relative_error
from random_models import LETTERS, TOKENS
from signals import RATE
from speech_data import GERMAN, ROOT, SAMPLE, STORY, samples_of
from transcribe import ModelError, OptionError, Options
from transcribe.ggml import OPS, DType
from transcribe.models.family import Request, decode_alone
from transcribe.models.frame_decoder import Frames, zero_table
from transcribe.models.frame_segments import Emission, FrameModel, read_hypothesis
from transcribe.models.model_file import ModelFile
from transcribe.models.parakeet.family import Parakeet

pytestmark = pytest.mark.filterwarnings("ignore:Using the model-agnostic")

KINDS = ["tdt", "rnnt", "ctc"]


def reference(model, samples):
    extractor = transformers.ParakeetFeatureExtractor(model.config.encoder_config.num_mel_bins)
    inputs = extractor(samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True)
    with torch.no_grad():
        output, made = model.encoder(**inputs), model.generate(**inputs)
        encoded = getattr(model, "encoder_projector", lambda x: x)(output.last_hidden_state)
    tokens = made.sequences[0].tolist() if hasattr(made, "sequences") else [t for t, _ in groupby(made[0].tolist())]
    features = inputs.input_features[0, : inputs.attention_mask.sum()]
    return features.numpy(), encoded[0, : output.attention_mask.sum()].numpy(), [t for t in tokens if t != TOKENS]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("length", "policy"),
    [
        (30 * RATE, {}),
        (20480, {}),
        (20641, {"packing": None}),
        (83000, {"convolution_type": DType.F16, "packing": None}),
    ],
)
def test_features_encoder_and_tokens_match(conformers, open_runtime, kind, length, policy):
    (path, _, model), samples = conformers[kind], samples_of(STORY)[:length]
    family = Parakeet(ModelFile(path), open_runtime("float32", **policy))
    features, encoded, tokens = reference(model, samples)
    np.testing.assert_allclose(family.log_mel(samples), features, atol=5e-3)
    assert relative_error(family.encode(family.features(samples))[0].numpy(), encoded) < 3e-3
    assert len(tokens) > 2
    if length < 30 * RATE:  # over a long window, a random model comes near a tie
        assert list(decode(family, samples, Options()).tokens) == tokens


@pytest.mark.parametrize("kind", KINDS)
def test_int8_stays_near_transformers(conformers, open_runtime, kind):
    (path, _, model), samples = conformers[kind], samples_of(SAMPLE)
    family = Parakeet(ModelFile(path), open_runtime())
    assert relative_error(family.encode(family.features(samples))[0].numpy(), reference(model, samples)[1]) < 0.06


@pytest.mark.parametrize("kind", KINDS)
def test_windows_in_one_batch_get_what_they_get_alone(conformers, open_runtime, kind):
    family = Parakeet(ModelFile(conformers[kind][0]), open_runtime())
    clips = [samples_of(GERMAN), samples_of(SAMPLE), samples_of(SAMPLE)[:1], *np.split(samples_of(STORY)[:90000], 2)]
    jobs = [(c, Options(language=code)) for c, code in zip(clips, ["de", None, None, "ru", "el"], strict=True)]
    alone, together = [decode(family, *job).tokens for job in jobs], {}
    slots = [family.decoder.admit(family.encode(family.features(c)), Request(o, c.size / RATE)) for c, o in jobs]
    while len(together) < len(slots):
        for slot, hypothesis in family.decoder.step().items():
            together[slot] = hypothesis.tokens
            family.decoder.retire(slot)
    assert [together[slot] for slot in slots] == alone


@pytest.mark.parametrize("kind", ["tdt", "ctc"])
@pytest.mark.parametrize(
    ("language", "letters"), [(None, LETTERS), ("kk", LETTERS), ("en", "t"), ("ru", "tж"), ("el", "tλ")]
)
def test_a_given_language_keeps_to_its_alphabet(conformers, kind, language, letters):
    with transcribe.load(conformers[kind][0]) as model:
        text = model.transcribe(STORY, language=language).text
    assert set(filter(str.isalpha, text)) == set(letters)


def test_a_token_of_another_alphabet_is_replaced_and_not_dropped(conformers, open_runtime):
    family = Parakeet(ModelFile(conformers["tdt"][0]), runtime := open_runtime())
    row = zero_table(runtime.stages["decoder"], 1, 64)
    frames, emitted = family.encode(family.features(samples_of(SAMPLE)))[0].numpy(), {None: [], "en": []}
    for language, tokens in emitted.items():
        for frame in frames:
            row.write(frame[None])
            encoding = [Frames(row, 1)]
            tokens.append(decode_alone(family.decoder, encoding, Request(Options(language=language), 0.08)).tokens[:1])
    assert emitted[None] != emitted["en"]
    assert [*map(len, emitted[None])] == [*map(len, emitted["en"])]


@pytest.mark.parametrize("kind", KINDS)
def test_a_folder_goes_through_the_pipeline_with_ops_that_are_checked(conformers, empty_cache, kind):
    with transcribe.load(conformers[kind][1], explain=True) as model:
        result = model.transcribe(SAMPLE, word_timestamps=True, language="de")
        assert model.transcribe(SAMPLE).language is None
        assert {op for stage in model._runtime.stages.values() for op, _ in stage.profile.costs} <= set(OPS)
    times = [time for segment in result.segments for word in segment.words for time in (word.start, word.end)]
    assert (result.language, times) == ("de", sorted(times))
    assert 0 <= times[0] < times[-1] <= result.duration


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "translate"}, "cannot translate"),
        ({"beam_size": 5}, "cannot search with beams"),
        ({"initial_prompt": "Names"}, "cannot take a prompt"),
        ({"language": "ja"}, "This model knows: de el en"),
    ],
)
def test_what_it_cannot_do_is_refused(conformers, options, cause):
    with transcribe.load(conformers["tdt"][0]) as model, pytest.raises(OptionError, match=cause):
        model.transcribe(SAMPLE, **options)


@pytest.mark.parametrize(
    ("change", "cause"), [({"hidden_act": "gelu"}, "hidden_act is gelu"), ({"num_hidden_layers": 3}, "lacks")]
)
def test_another_architecture_is_refused(conformers, tmp_path, empty_cache, change, cause):
    config = shutil.copytree(conformers["tdt"][1], tmp_path / "model") / "config.json"
    settings = json.loads(config.read_text())
    config.write_text(json.dumps(settings | {"encoder_config": settings["encoder_config"] | change}))
    with pytest.raises(ModelError, match=cause):
        transcribe.load(config.parent)


def test_a_model_that_never_moves_on_is_made_to(conformers, open_runtime):
    (file := ModelFile(conformers["tdt"][0])).config["durations"] = [0] * 5
    tokens = decode(Parakeet(file, open_runtime()), samples_of(SAMPLE)[: 20 * 1280], Options()).tokens
    assert 20 < len(tokens) <= 200


def test_sentences_and_word_times_come_from_the_frames():
    pieces = [" Mr", ".", " Ko", "ch", " came", ".", "", " Then", " went"]

    class Vocabulary:
        def decode(self, tokens):
            return "".join(pieces[token] for token in tokens).encode()

    model = FrameModel(Vocabulary(), 10, 9, [], 64, 375, 0.08, 0.03)
    emitted = [Emission(token, frame, 2, 0.9) for token, frame in enumerate([0, 2, 3, 5, 8, 20, 21, 22, 60])]
    segments = read_hypothesis(emitted, Request(Options(), 4.9), model).segments
    assert [segment.text for segment in segments] == ["Mr. Koch came.", "Then", "went"]
    spans = [time for segment in segments for word in segment.words for time in (word.start, word.end)]
    assert spans == pytest.approx([0, 0.13, 0.21, 0.53, 0.61, 0.77, 1.73, 1.89, 4.77, 4.9])
    assert read_hypothesis([], Request(Options(), 1), model).segments == ()


def test_the_pipeline_names_no_family():
    sources = (ROOT / "core/src/transcribe/pipeline").glob("*.py")
    assert not [path.name for path in sources if re.search(r"models\.(whisper|parakeet|granite)", path.read_text())]
