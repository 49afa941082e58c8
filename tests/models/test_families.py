"""A family from outside the tree, installed with pip."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

import transcribe
from signals import RATE
from speech_data import ROOT, SAMPLE, SAMPLE_TEXT, encode, error_rate, explained_ops, silence
from transcribe.models.mel import htk_filters

HERTZ = {"do": 400, "re": 900, "mi": 1800}
TUNE = ["do", "re", "mi", "mi", "do", "re"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("family")
    source = shutil.copytree(ROOT / "examples/transcribe-tones", folder / "source")
    options = ["-q", "--no-deps", "--no-index", "--no-build-isolation", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return folder / "site"


@pytest.fixture
def run(site, cli, tmp_path, empty_cache):
    """Transcribes the tune with a model whose weights pick out the bands around each tone."""
    bands = [htk_filters(64, 512)[:, round(hertz * 512 / RATE)].argmax() for hertz in HERTZ.values()]
    head = np.array([np.zeros(64), *(20 * (abs(np.arange(64) - band) <= 2) for band in bands)], np.float32)
    tensors = {"hidden.weight": np.eye(64), "hidden.bias": np.zeros(64), "head.weight": head, "head.bias": [9, 0, 0, 0]}
    (model := tmp_path / "model").mkdir()
    save_file({name: np.array(values, np.float32) for name, values in tensors.items()}, model / "model.safetensors")
    (model / "config.json").write_text(json.dumps({"model_type": "tones", "words": list(HERTZ)}))
    tones = (0.3 * np.sin(2 * np.pi * HERTZ[word] * np.arange(4000) / RATE) for word in TUNE)
    samples = np.concatenate([part for tone in tones for part in (silence(0.25), tone)])
    tune = encode(tmp_path / "tune.flac", samples, codec="flac")
    return lambda *arguments, site=site: cli(tune, "-m", model, *arguments, env={"PYTHONPATH": str(site)})


def test_it_is_converted_and_transcribes_in_its_own_stages(run):
    done = run("-f", "json", "--word-timestamps", "--place", "listen.relu=cpu", "--explain")
    words = [
        word for segment in json.loads(done.stdout or pytest.fail(done.stderr))["segments"] for word in segment["words"]
    ]
    assert [word["text"] for word in words] == TUNE
    assert [word["start"] for word in words] == pytest.approx(0.25 + 0.5 * np.arange(6), abs=0.1)
    assert explained_ops(done.stderr, "listen")["relu"] == {"cpu"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--task", "translate"], "Tones cannot translate"), (["--place", "encoder=cpu"], "Stages: vad, listen, label")],
)
def test_what_it_lacks_is_refused(run, arguments, cause):
    done = run(*arguments)
    assert (done.returncode, cause in done.stderr) == (1, True)


WITHOUT_WORD_TIMES = """
from dataclasses import replace
Tones.abilities, step = api.Abilities(word_times=False), api.CtcDecoder.step
def bare(heard): return replace(heard, segments=tuple(replace(segment, words=()) for segment in heard.segments))
api.CtcDecoder.step = lambda self: {slot: bare(heard) for slot, heard in step(self).items()}
"""


def test_a_family_without_word_times_still_gives_subtitles(run, site, tmp_path):
    with (shutil.copytree(site, tmp_path / "site") / "transcribe_tones/family.py").open("a") as source:
        source.write(WITHOUT_WORD_TIMES)
    assert " ".join(TUNE) in run("-f", "srt", site=tmp_path / "site").stdout
    assert "cannot time words" in run("--word-timestamps", site=tmp_path / "site").stderr


def test_its_short_names_are_listed(cli, site):
    assert "tones" in cli("models", env={"PYTHONPATH": str(site)}).stderr


def test_a_broken_family_is_named_and_affects_no_other(run, cli, site, tmp_path, tiny_file):
    broken = shutil.copytree(site, tmp_path / "site")
    (broken / "transcribe_tones/__init__.py").write_text("import absent")
    assert "The family tones is not available: it failed to import" in run(site=broken).stderr
    assert error_rate(SAMPLE_TEXT, cli(SAMPLE, "-m", tiny_file.path, env={"PYTHONPATH": str(broken)}).stdout) == 0


def test_a_model_says_what_it_can_do(tiny, conformers):
    with transcribe.load(conformers["granite"][0]) as granite:
        assert [(model.abilities.translation, model.abilities.word_times) for model in (tiny, granite)] == [
            (True, True),
            (False, True),
        ]
