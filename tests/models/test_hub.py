"""Downloads, revisions, the user's own hub cache, and converting again."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from huggingface_hub import constants, snapshot_download

import transcribe
from mock_hub import TOKENS, WEIGHTS, Hub, small_whisper, write_folder
from speech_data import SAMPLE
from transcribe import ModelError
from transcribe.diagnosis import doctor
from transcribe.models.cache import cached_models, open_model, remove_model
from transcribe.models.checkpoint import Checkpoint
from transcribe.models.families import convert_checkpoint
from transcribe.models.model_file import write_model

NAME = "someone/tuned"
DUTCH = {"forced_decoder_ids": [[1, TOKENS["nl"]]]}


@pytest.fixture
def hub(monkeypatch, tmp_path, empty_cache):
    with Hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        yield hub
        hub.resumed.set()
        hub.shutdown()


@pytest.fixture
def go_offline(monkeypatch):
    def go_offline():
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    return go_offline


@pytest.fixture
def cache_unversioned(empty_cache, tmp_path):
    """Leaves a model in the cache with no revision, no converter's version, and no language."""

    def cache_unversioned(name=NAME):
        path = empty_cache / "models" / f"{name.replace('/', '--')}.gguf"
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = write_folder(tmp_path / "source", small_whisper())
        write_model(path, convert_checkpoint(Checkpoint(folder)), {"name": name})
        return path

    return cache_unversioned


def marked(number, **settings):
    """A model that can be told from others by what it suppresses."""
    return small_whisper(generation={"suppress_tokens": [number]}, **settings)


def mark_of(name):
    return open_model(name).config["suppressed"][0]


def model_findings():
    return [finding for finding in doctor._cache() if finding.subject == "model"]


@pytest.fixture
def stalled_download(hub, empty_cache):
    """A process that has half of the weights on disk, and waits for more."""
    hub.push(files := small_whisper())
    hub.stall_at = len(files[WEIGHTS]) * 3 // 4
    command = [sys.executable, "-m", "transcribe", "models", "fetch", NAME]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline and process.poll() is None:
            if sum(path.stat().st_size for path in empty_cache.rglob("*safetensors*")) > len(files[WEIGHTS]) // 2:
                break
            time.sleep(0.02)
        yield process
        process.kill()


def test_ctrl_c_stops_a_download_and_the_next_run_goes_on_from_there(hub, stalled_download):
    stalled_download.send_signal(signal.SIGINT)
    assert stalled_download.wait(20) == 130  # while the hub still sends nothing
    assert ["is unfinished" in finding.text for finding in model_findings()] == [True]
    hub.stall_at, hub.sent = None, []
    open_model(NAME).verify()
    ((name, start),) = hub.sent
    assert name == WEIGHTS
    assert start > len(small_whisper()[WEIGHTS]) // 2


def test_doctor_leaves_a_download_alone_until_its_process_is_gone(stalled_download):
    assert [finding.fix for finding in model_findings()] == [None]
    stalled_download.kill()
    stalled_download.wait()
    assert ["is unfinished" in finding.text for finding in model_findings()] == [True]


def test_a_download_that_never_began_is_not_unfinished(hub):
    with pytest.raises(ModelError, match="unknown model"):
        open_model(NAME)
    assert not model_findings()


def test_weights_that_arrive_damaged_are_not_kept(hub):
    hub.push(marked(1))
    hub.damages = True
    with pytest.raises(ModelError, match="arrived damaged"):
        open_model(NAME)
    hub.damages = False
    assert mark_of(NAME) == 1


def test_the_commit_that_was_listed_is_downloaded_and_recorded(hub):
    listed = hub.push(marked(1))
    hub.after_listing = lambda: hub.push(marked(2))
    assert mark_of(NAME) == 1
    assert open_model(NAME).origin["revision"] == listed


def test_a_revision_is_a_model_of_its_own(hub):
    first = hub.push(marked(1))
    hub.push(marked(2))
    hub.push(marked(3), "refs/pr/7")
    marks = {f"{NAME}@{first}": 1, NAME: 2, f"{NAME}@refs/pr/7": 3}
    assert {name: mark_of(name) for name in marks} == marks
    hub.requests = 0
    assert {name: mark_of(name) for name in marks} == marks
    assert (mark_of(f"{NAME}@main"), hub.requests) == (2, 0)
    remove_model(f"{NAME}@refs/pr/7")
    assert set(cached_models().values()) == {NAME, f"{NAME}@{first}"}
    assert open_model(f"tiny@{first}").origin["name"] == f"openai/whisper-tiny@{first}"
    with pytest.raises(ModelError, match='has no revision "v9"'):
        open_model(f"{NAME}@v9")


def test_weights_in_the_users_hub_cache_are_not_downloaded_again(hub, tmp_path):
    hub.push(marked(1))
    snapshot_download(NAME)
    before = sorted((tmp_path / "hub").rglob("*"))
    hub.push(marked(2))  # a newer commit, with the same weights
    hub.sent = []
    assert mark_of(NAME) == 2
    assert hub.sent == [("generation_config.json", 0)]
    assert sorted((tmp_path / "hub").rglob("*")) == before


def test_offline_a_model_comes_from_the_users_hub_cache(hub, go_offline):
    commits = hub.push(marked(1)), hub.push(marked(2), "v2")
    snapshot_download(NAME)
    snapshot_download(NAME, revision="v2")
    go_offline()
    hub.requests = 0
    assert [mark_of(name) for name in (NAME, f"{NAME}@v2")] == [1, 2]
    assert open_model(NAME).origin["revision"] == commits[0]
    with pytest.raises(ModelError, match="HF_HUB_OFFLINE is set"):
        open_model("someone/else")
    assert hub.requests == 0


@pytest.mark.parametrize("name", [NAME, "openai/whisper-tiny"])
def test_a_file_of_format_1_runs_offline(hub, go_offline, empty_cache, name):
    """format-1.gguf is a small Whisper with random weights, as commit f8d9e64 wrote it. It must never be made again."""
    (empty_cache / "models").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("format-1.gguf"), empty_cache / "models" / f"{name.replace('/', '--')}.gguf")
    go_offline()
    open_model(name).verify()
    with transcribe.load(name, device="cpu") as model:
        assert model.transcribe(SAMPLE, language="de", end=1, vad=False).language == "de"
    assert hub.requests == 0


def test_a_fix_to_the_converter_reaches_a_cached_model_once(hub, cache_unversioned):
    cache_unversioned()
    hub.push(small_whisper(generation=DUTCH))
    assert open_model(NAME).config["default_language"] == "nl"
    hub.requests = 0
    assert (open_model(NAME).config["default_language"], hub.requests) == ("nl", 0)


def test_a_later_fix_keeps_the_recorded_revision(hub, monkeypatch):
    from transcribe.models.converter_versions import FIXES

    first = hub.push(marked(1))
    open_model(NAME)
    hub.push(marked(2))
    monkeypatch.setitem(FIXES, 99, lambda _: True)
    assert open_model(NAME).origin == {"name": NAME, "revision": first, "converter": 99}


def test_a_model_that_no_fix_concerns_is_left_as_it_is(hub, cache_unversioned):
    path = cache_unversioned("openai/whisper-tiny")
    before = path.read_bytes()
    open_model("tiny").verify()
    assert (path.read_bytes(), hub.requests) == (before, 0)


@pytest.mark.parametrize("trouble", ["offline", "gone", "damaged", "unconvertible"])
def test_a_failed_refresh_keeps_the_model_and_is_not_tried_at_every_start(hub, cache_unversioned, go_offline, trouble):
    path = cache_unversioned()
    before = path.read_bytes()
    if trouble != "gone":
        hub.push(small_whisper(model_type="bert" if trouble == "unconvertible" else "whisper"))
    if trouble == "offline":
        go_offline()
    hub.damages = trouble == "damaged"
    open_model(NAME).verify()
    hub.requests = 0
    open_model(NAME).verify()
    assert hub.requests == 0
    with pytest.raises(ModelError):
        open_model(NAME, retry=True)
    for finding in model_findings():
        if finding.fix:
            remove_model(finding.fix.split()[-1])
    assert path.read_bytes() == before
    assert [finding.fix for finding in model_findings()] == [None]


def test_a_failed_refresh_is_tried_again_the_next_day(hub, cache_unversioned):
    path = cache_unversioned()
    open_model(NAME)
    hub.push(small_whisper(generation=DUTCH))
    os.utime(path.with_suffix(".failed"), (0, time.time() - 25 * 3600))
    assert open_model(NAME).config["default_language"] == "nl"


def test_a_fix_reaches_the_conversion_of_a_folder(empty_cache, tmp_path):
    folder = write_folder(tmp_path / "tuned", small_whisper(generation=DUTCH))
    made = open_model(folder)
    plain = convert_checkpoint(Checkpoint(write_folder(tmp_path / "plain", small_whisper())))
    write_model(made.path, plain, {key: made.origin[key] for key in ("name", "state")})
    assert open_model(folder).config["default_language"] == "nl"
